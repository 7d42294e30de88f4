#include "runtime/sampling/generation.h"

#include <algorithm>
#include <utility>

#include "format/text_tables.h"

namespace thimble::sampling {
namespace {

// Some formats leave it to the model to write the space between the assistant's name and its text.
bool reply_starts_with_space(const schema::ChatFormat& chat) {
  const auto opening = values_of(chat.assistant()->opening());
  return opening.size() == chat.reply_opening()->size() + 1 && opening.back() == ' ';
}

}  // namespace

Status Generation::start(const thimble_sampling& settings, bool opens_turn) {
  if ((settings.stop_strings == nullptr && settings.stop_string_count > 0) ||
      (settings.shown_tokens == nullptr && settings.shown_token_count > 0))
    return {Code::invalid_argument, "the stop strings or the shown tokens are null"};
  const uint32_t* trigger = filter_ != nullptr ? settings.schema_trigger : nullptr;
  const uint32_t* opening = trigger != nullptr ? settings.trigger_opening : nullptr;
  for (const uint32_t* token : {trigger, opening}) {
    if (token != nullptr && *token >= model_.decoder()->vocabulary())
      return {Code::invalid_argument, "a token id is outside the vocabulary"};
  }
  THIMBLE_TRY(sampler_.start(settings, model_.decoder()->vocabulary()));
  THIMBLE_TRY(
      reply_.start({settings.stop_strings, settings.stop_string_count},
                   opens_turn && reply_starts_with_space(*model_.chat()),
                   {settings.shown_tokens, static_cast<size_t>(settings.shown_token_count)}));
  for (uint32_t i = 0; filter_ != nullptr && i < settings.stop_string_count; ++i)
    THIMBLE_TRY(filter_->check_stop_string(settings.stop_strings[i]));
  trigger_ = trigger != nullptr ? *trigger : kNoToken;
  opening_ = opening != nullptr ? *opening : kNoToken;
  tokens_left_ = reply_limit_tokens(settings);
  ignore_stop_tokens_ = settings.ignore_stop_tokens && filter_ == nullptr;
  if (filter_ != nullptr) filter_->restart();
  return {};
}

Status Generation::sample(std::span<float> logits, const RecentTokens& recent,
                          const kernels::KernelSet& kernels, thimble_event& event) {
  TokenFilter* filter = this->filter();
  uint32_t token = sampler_.pick(logits, recent, kernels, filter,
                                 filter == nullptr || filter->allows_penalties());
  if (token == kNoToken)
    return {Code::unsupported, "the model has no token for what the schema needs next"};
  if (opening_ != kNoToken) {
    if (token != std::exchange(opening_, kNoToken)) trigger_ = kNoToken;
    filter = this->filter();
  }
  const auto stop_tokens = values_of(model_.stop_tokens());
  if (!ignore_stop_tokens_ && std::ranges::find(stop_tokens, token) != stop_tokens.end()) {
    token = trigger_;  // The schema's value is still owed, if there is one.
    if (token == kNoToken) {
      end(THIMBLE_FINISH_STOP_TOKEN, event);
      return {};
    }
  }
  if (token == trigger_) trigger_ = kNoToken;

  event.token = token;
  sampler_.take(token);
  report(token, filter, THIMBLE_FINISH_LENGTH, event);
  return {};
}

void Generation::end(thimble_finish finish, thimble_event& event) {
  event.finish = finish;
  if (active()) report(kNoToken, filter(), finish, event);
}

void Generation::report(uint32_t token, TokenFilter* filter, thimble_finish finish,
                        thimble_event& event) {
  const bool last = token == kNoToken || tokens_left_ == 1;
  Reading reading{reply_.text_of(token), last};
  if (filter != nullptr) reading = filter->read(token, reading.text, last, event);
  const ReplyStream::Piece piece = reply_.push(reading.text, reading.ends_text);
  event.text = piece.text.data();
  event.text_bytes = piece.text.size();
  tokens_left_ = last || reading.complete || piece.stopped ? 0 : tokens_left_ - 1;
  if (active()) return;
  event.finish = reading.complete                     ? THIMBLE_FINISH_STOP_TOKEN
                 : piece.stopped && token != kNoToken ? THIMBLE_FINISH_STOP_STRING
                                                      : finish;
  if (filter != nullptr) filter->close(event);
}

}  // namespace thimble::sampling
