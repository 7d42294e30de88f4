// Changing the end of a stream, and keeping the rest.
#include <algorithm>

#include "runtime/runtime.h"
#include "runtime/session/matcher.h"
#include "runtime/session/session.h"

namespace thimble {

Status Session::start_reading(const thimble_prompt& prompt) {
  queue_.drop_prompt();
  if (prompt.message_count > 0) {
    return queue_.reader().start_chat({prompt.messages, prompt.message_count},
                                      PromptPlace::stream_start);
  }
  if (prompt.text != nullptr) queue_.reader().start_text(*prompt.text, TextPlace::stream_start);
  queue_.start_ids({prompt.tokens, prompt.token_count});
  return {};
}

// A stream's last token is never in the cache while a reply may follow it.
uint64_t Session::most_cached(const Match& match) const {
  return std::min(cache_.position(), match.history_tokens - (match.prompt_ended ? 1 : 0));
}

// Where the cache will end, if the stream is cut to `tokens` and the cache to at most
// `most_cached`.
uint64_t Session::replay_start(uint64_t tokens, uint64_t most_cached) const {
  if (most_cached >= cache_.position()) return cache_.position();
  const uint64_t start =
      std::max(cache_.rewind_target(most_cached), std::min(history_.first(), tokens));
  // A run-up is not worth encoding a picture again.
  const uint64_t page_start = most_cached - most_cached % cache::kPageSlots;
  return history_.has_patch(start, page_start) ? page_start : start;
}

Match Session::find_match(const thimble_prompt& prompt, uint64_t system_tokens) {
  if (prompt.reuse == THIMBLE_REUSE_OFF) return {};

  // Only the prompt has a picture's pixels, so the match must end before any that is computed
  // again.
  Match match;
  uint64_t limit = UINT64_MAX;
  do {
    if (!start_reading(prompt).ok()) return {};
    match = match_prompt(history_, queue_, prompt.message_count > 0, limit);
    limit = replay_start(match.history_tokens, most_cached(match));
  } while (history_.has_patch(limit, match.history_tokens));

  // The history may not reach far enough back to fill a sliding window again.
  if (cache_.window_lost_by_rewind(most_cached(match)) > 0) return {};

  const bool inexact = approximate_ || most_cached(match) < cache_.position();
  // The pinned prefix cannot grow over slots that have aged.
  const uint64_t pinned = cache_.pins().prefix().end;
  const bool outgrown = system_tokens > pinned && match.history_tokens > pinned;
  return outgrown || (inexact && prompt.reuse == THIMBLE_REUSE_EXACT) ? Match{} : match;
}

uint64_t Session::count_tokens(std::span<const thimble_message> messages, PromptPlace place) {
  uint64_t count = 0;
  if (!queue_.reader().start_chat(messages, place).ok()) return 0;
  while (queue_.skip() != kNoToken) ++count;
  return count;
}

// The index in the prompt of what an undo would take back: all after a chat's last reply.
uint64_t Session::last_turn_start(const thimble_prompt& prompt, const Match& match) {
  if (prompt.message_count == 0) return match.prompt_tokens;
  const std::span messages(prompt.messages, prompt.message_count);
  size_t first = messages.size() - 1;
  while (first > 0 && messages[first - 1].role != THIMBLE_ROLE_ASSISTANT) --first;
  if (first == 0) return 0;
  return count_tokens(messages, PromptPlace::stream_start) -
         count_tokens(messages.subspan(first), PromptPlace::inside_turn);
}

Result<uint64_t> Session::prompt_whole(const thimble_prompt& prompt) {
  THIMBLE_TRY(check_ready_for_prompt());
  THIMBLE_TRY(check_tokens(runtime_.model(), {prompt.tokens, prompt.token_count}));
  THIMBLE_TRY(check_images({prompt.messages, prompt.message_count}));
  THIMBLE_TRY(start_reading(prompt));
  const PrefixClaim system = prompt.message_count > 0 ? system_prompt() : PrefixClaim{};
  queue_.drop_prompt();
  THIMBLE_TRY(check_fit(cache_.checked(cache::Pins(), {0, system.tokens}, 0)));

  Match match = find_match(prompt, system.tokens);
  const bool pinned_ahead = history_.end() == 0 && !cache_.pins().only_prefix(cache::kSinkSlots);
  if (match.history_tokens < system.tokens && prompt.reuse != THIMBLE_REUSE_OFF && !pinned_ahead &&
      runtime_.keeper().start_from_prefix(*this, system.key)) {
    match = find_match(prompt, system.tokens);
  }
  const uint64_t turn_start = last_turn_start(prompt, match);
  cut_stream(match.history_tokens, most_cached(match));

  THIMBLE_TRY(start_reading(prompt));
  for (uint64_t i = 0; i < match.prompt_tokens; ++i) queue_.skip();
  THIMBLE_TRY(pin_system_prompt(system));
  queue_.wake(turn_start >= match.prompt_tokens ? turn_start - match.prompt_tokens
                                                : TokenQueue::kNoTurn);
  undo_floor_ = turn_start > match.prompt_tokens ? history_.end() + turn_start - match.prompt_tokens
                                                 : std::min(undo_floor_, history_.end());
  in_turn_ = at_reply_opening_ = prompt.message_count > 0;
  stats_.prompt_tokens += match.history_tokens;
  stats_.reused_tokens += cache_.position();
  return cache_.position();
}

Status Session::undo() {
  THIMBLE_TRY(check_ready_for_prompt());
  for (uint64_t start = history_.end(); start-- > std::max(history_.first(), undo_floor_);) {
    // Something must be left in the ring to be the stream's last token.
    if (start > 0 && (!history_[start].is(Consumed::prompt_start) || start == history_.first()))
      continue;
    const uint64_t cached = start == 0 ? 0 : std::min(cache_.position(), start - 1);
    if (history_.has_patch(replay_start(start, cached), start))
      return {Code::not_found, "the last turn follows a picture too closely to be undone"};
    cut_stream(start, cached);
    at_reply_opening_ = false;
    return {};
  }
  if (undo_floor_ > history_.first())
    return {Code::not_found,
            "the earlier turns came in one prompt, and cannot be undone one by one"};
  return {Code::not_found, history_.first() == 0
                               ? "there is no turn to undo"
                               : "the last turn started too long ago to be undone"};
}

// Keeps `tokens` of the stream, and at most `most_cached` in the cache. The rest will be replayed.
void Session::cut_stream(uint64_t tokens, uint64_t most_cached) {
  if (tokens == 0 && history_.end() > 0) return forget_stream();
  const bool shortened = tokens < history_.end();
  history_.truncate(tokens);
  if (most_cached < cache_.position()) {
    unpark();
    const uint64_t target = replay_start(tokens, most_cached);
    if (target <= cache_.pins().prefix().end) runtime_.keeper().make_room(cache_.shape().wide_row);
    cache_.rewind(target);
    approximate_ = target > 0;
    if (target < claim_.tokens) claim_ = {};
  }
  if (shortened) cache_.unpin_from(tokens);
  resume_stream();
}

}  // namespace thimble
