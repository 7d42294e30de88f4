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

void report_text(std::span<const char> text, thimble_event& event) {
  event.text = text.data();
  event.text_bytes = text.size();
}

}  // namespace

Status Generation::start(const thimble_sampling& settings, bool opens_turn) {
  if ((settings.stop_strings == nullptr && settings.stop_string_count > 0) ||
      (settings.shown_tokens == nullptr && settings.shown_token_count > 0))
    return {Code::invalid_argument, "the stop strings or the shown tokens are null"};
  const uint32_t* trigger = filter_ != nullptr ? settings.schema_trigger : nullptr;
  if (trigger != nullptr && *trigger >= model_.decoder()->vocabulary())
    return {Code::invalid_argument, "a token id is outside the vocabulary"};
  if (filter_ != nullptr && settings.stop_string_count > 0)
    return {Code::invalid_argument, "a stop string could cut the JSON, so a schema allows none"};
  THIMBLE_TRY(sampler_.start(settings, model_.decoder()->vocabulary()));
  THIMBLE_TRY(
      reply_.start({settings.stop_strings, settings.stop_string_count},
                   opens_turn && reply_starts_with_space(*model_.chat()),
                   {settings.shown_tokens, static_cast<size_t>(settings.shown_token_count)}));
  trigger_ = trigger != nullptr ? *trigger : kNoToken;
  tokens_left_ = reply_limit_tokens(settings);
  ignore_stop_tokens_ = settings.ignore_stop_tokens && filter_ == nullptr;
  if (filter_ != nullptr) filter_->restart();
  return {};
}

Status Generation::sample(std::span<float> logits, const RecentTokens& recent,
                          const kernels::KernelSet& kernels, thimble_event& event) {
  TokenFilter* const filter = this->filter();
  uint32_t token = sampler_.pick(logits, recent, kernels, filter);
  if (token == kNoToken)
    return {Code::unsupported, "the model has no token for what the schema needs next"};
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
  const bool complete = filter != nullptr && filter->take(token);
  const ReplyStream::Piece piece = reply_.push(token, --tokens_left_ == 0 || complete);
  report_text(piece.text, event);
  if (piece.stopped || complete) tokens_left_ = 0;
  if (!active()) {
    event.finish = complete        ? THIMBLE_FINISH_STOP_TOKEN
                   : piece.stopped ? THIMBLE_FINISH_STOP_STRING
                                   : THIMBLE_FINISH_LENGTH;
  }
  return {};
}

void Generation::end(thimble_finish finish, thimble_event& event) {
  if (std::exchange(tokens_left_, 0) > 0) report_text(reply_.finish(), event);
  event.finish = finish;
}

}  // namespace thimble::sampling
