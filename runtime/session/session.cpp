// What a session is asked to do. session_step.cpp does it.
#include "runtime/session/session.h"

#include <algorithm>

#include "runtime/plan.h"
#include "runtime/runtime.h"

namespace thimble {
namespace {

constexpr uint32_t kDefaultReplyTokens = 512;

constexpr Status kBusy{Code::wrong_state,
                       "the session has work left: step until it is done, or cancel"};

}  // namespace

Session::Session(Arena& arena, Runtime& runtime, const cache::Shape& shape, cache::PagePool& pool)
    : runtime_(runtime),
      cache_(arena, shape, pool),
      queue_(arena, runtime.model().model(), runtime.plan().settings.batch_tokens + 1),
      sampler_(arena),
      reply_(arena, *runtime.model().model().tokenizer()) {}

bool Session::open() { return !std::exchange(open_, true); }

void Session::close() {
  reset();
  open_ = false;
}

void Session::reset() {
  cache_.reset();
  queue_.abandon(0);
  sampler_.forget();
  stats_ = {};
  reported_evictions_ = 0;
  system_pin_ = {};
  reply_tokens_left_ = 0;
  cancelled_ = 0;
  in_turn_ = false;
}

thimble_state Session::state() const {
  if (!queue_.prompt_read() || queue_.count() > 1) return THIMBLE_STATE_READING;
  return reply_tokens_left_ > 0 ? THIMBLE_STATE_REPLYING : THIMBLE_STATE_IDLE;
}

Status Session::check_ready_for_prompt() {
  if (state() != THIMBLE_STATE_IDLE) return kBusy;
  cancelled_ = 0;  // It came too late for the work that it was meant for.
  return {};
}

Status Session::prompt_chat(std::span<const thimble_message> messages) {
  THIMBLE_TRY(check_ready_for_prompt());
  const PromptPlace later = in_turn_ ? PromptPlace::inside_turn : PromptPlace::after_closed_turn;
  THIMBLE_TRY(
      queue_.reader().start_chat(messages, position() == 0 ? PromptPlace::stream_start : later));
  const uint64_t pinned_before = cache_.pins().prefix().end;
  if (const Status pinned = pin(0, queue_.reader().system_tokens()); !pinned.ok()) {
    queue_.reader().abandon();
    return pinned;
  }
  system_pin_ = {pinned_before, queue_.reader().system_tokens()};
  in_turn_ = true;
  return {};
}

Status Session::prompt_text(const thimble_text& text) {
  THIMBLE_TRY(check_ready_for_prompt());
  queue_.reader().start_text(text, position() == 0);
  return {};
}

Status Session::prompt_tokens(std::span<const uint32_t> tokens) {
  THIMBLE_TRY(check_ready_for_prompt());
  THIMBLE_TRY(check_tokens(runtime_.model(), tokens));
  queue_.start_ids(tokens);
  return {};
}

Status Session::generate(const thimble_sampling& sampling) {
  if (reply_tokens_left_ > 0) return kBusy;
  if (state() == THIMBLE_STATE_IDLE) {
    if (queue_.count() == 0) return {Code::wrong_state, "there is no prompt to reply to"};
    cancelled_ = 0;
  }
  if (sampling.stop_strings == nullptr && sampling.stop_string_count > 0) {
    return {Code::invalid_argument, "the stop strings are null"};
  }
  THIMBLE_TRY(sampler_.start(sampling));
  THIMBLE_TRY(reply_.start({sampling.stop_strings, sampling.stop_string_count}));
  reply_tokens_left_ = sampling.max_tokens > 0 ? sampling.max_tokens : kDefaultReplyTokens;
  ignore_stop_tokens_ = sampling.ignore_stop_tokens;
  return {};
}

Status Session::pin(uint64_t first_position, uint64_t tokens) {
  if (!fits(first_position, tokens, INT64_MAX)) {
    return {Code::invalid_argument, "no stream reaches that position"};
  }
  if (tokens == 0) return {};
  const cache::Range range{first_position, first_position + tokens};
  Status status = cache_.pin(range);
  if (status.code == Code::budget) {
    const Plan& plan = runtime_.plan();
    status.needed =
        cache_bytes_for(*cache_.pins_with(range), cache_.shape(), plan.settings.sessions);
    status.available = plan.ledger.cache_bytes();
  }
  return status;
}

Status Session::tokenize(const thimble_text& text,
                         void (*visit)(void* context, const uint32_t* tokens, size_t count),
                         void* context) {
  if (!queue_.prompt_read()) return kBusy;
  std::array<uint32_t, 64> tokens{};
  PromptReader& reader = queue_.reader();
  for (reader.start_text(text, false); !reader.done();) {
    if (const uint32_t count = reader.read(tokens); count > 0) visit(context, tokens.data(), count);
  }
  return {};
}

thimble_session_stats Session::statistics() const {
  thimble_session_stats stats = stats_;
  stats.position = position();
  return stats;
}

}  // namespace thimble
