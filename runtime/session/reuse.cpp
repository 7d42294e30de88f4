#include "runtime/session/reuse.h"

#include <algorithm>

#include "runtime/layers/patch_token.h"

namespace thimble::session {
namespace {

using kv::Rewind;

// A stream's last token is never in the cache while a reply may follow it.
uint64_t most_cached(const Stream& stream, const prompt::Match& match) {
  return std::min(stream.position(), match.history_tokens - (match.prompt_ended ? 1 : 0));
}

// Where the cache will end, if the stream is cut to `tokens` and the cache to at most `edit`.
uint64_t replay_start(const Stream& stream, uint64_t tokens, uint64_t edit, Rewind how) {
  if (edit >= stream.position()) return stream.position();
  if (stream.state().has_fixed_state()) {
    const uint64_t checkpoint = stream.state().latest_checkpoint_by(edit);
    return checkpoint >= std::min(stream.history().first(), tokens) ? checkpoint : 0;
  }
  const uint64_t page_start = edit - edit % kv::kPageSlots;
  if (how == Rewind::exact) return page_start;
  const uint64_t start =
      std::max(kv::rewind_target(stream.cache(), edit), std::min(stream.history().first(), tokens));
  // A run-up is not worth encoding a picture again.
  return stream.history().has_patch(start, page_start) ? page_start : start;
}

// Whether the prompt and its reply will get the logits of a fresh start.
bool stays_exact(Stream& stream, const thimble_prompt& prompt, const Reuse& reuse,
                 uint64_t system_tokens) {
  const bool rewinds = reuse.cached_tokens < stream.position();
  if (stream.fidelity == Fidelity::approximate || (rewinds && !kv::is_lossless(stream.cache())))
    return false;
  if (stream.fidelity == Fidelity::exact && !rewinds) return true;

  // The repetition penalty takes its tokens from the history. A match that ends at a mark is always
  // followed by enough of them.
  const uint64_t first = stream.history().first();
  const uint64_t kept = reuse.match.history_tokens;
  if (first > 0 && first <= kept && kept < first + sampling::RecentTokens::kCapacity) return false;

  kv::Pins pins = reuse.pins;
  prompt::TokenQueue& queue = stream.queue();
  if (!pins.add({0, system_tokens}, 0).ok() || !queue.start_whole(prompt).ok()) return false;
  const uint64_t lossless_end = kv::lossless_end(stream.cache(), pins);
  uint64_t tokens = 0;
  bool has_picture = false;
  for (uint32_t token = queue.skip(); token != kNoToken; token = queue.skip()) {
    if (++tokens > lossless_end) return false;
    has_picture = has_picture || is_patch(token);
  }
  // Either the scores will decide nothing, or there is a way to refresh them in time.
  const bool reply_fits = prompt.reply_tokens > 0 && tokens + prompt.reply_tokens <= lossless_end;
  if (reply_fits) stream.unrefreshed_end = tokens + prompt.reply_tokens;
  return reply_fits || (!has_picture && first == 0 && stream.history_has_room_after(tokens));
}

}  // namespace

Reuse find_reuse(Stream& stream, const thimble_prompt& prompt, uint64_t system_tokens) {
  const prompt::History& history = stream.history();
  Reuse reuse{.pins = stream.cache().pins()};
  if (history.end() == 0) return reuse;
  if (prompt.reuse == THIMBLE_REUSE_OFF) return {};
  const Rewind how = rewind_for(prompt);
  const uint64_t pinned = reuse.pins.prefix().end;
  const uint64_t to_be_pinned = std::max<uint64_t>(system_tokens, kv::kSinkSlots);

  prompt::Match& match = reuse.match;
  for (uint64_t limit = UINT64_MAX;;) {
    if (!stream.queue().start_whole(prompt).ok()) return {};
    const bool replies_as_text = how == Rewind::cheap && prompt::is_chat(prompt);
    match = match_prompt(history, stream.queue(), replies_as_text, limit);
    reuse.cached_tokens =
        replay_start(stream, match.history_tokens, most_cached(stream, match), how);
    if (match.history_tokens > to_be_pinned && match.history_tokens < pinned) {
      limit = to_be_pinned;  // What follows a shorter system prompt must not inherit its pin.
    } else if (history.has_patch(reuse.cached_tokens, match.history_tokens)) {
      limit = reuse.cached_tokens;  // Only the prompt has the pixels to compute a picture again.
    } else {
      break;
    }
  }
  if (match.history_tokens < history.end()) reuse.pins.drop_from(match.history_tokens);

  if (stream.state().has_fixed_state() && reuse.cached_tokens < stream.position()) {
    stream.last_edit = most_cached(stream, match);
    if (reuse.cached_tokens == 0) return {.pins = reuse.pins};
  }

  // The pinned prefix cannot grow over slots that have aged.
  const bool outgrown = system_tokens > pinned && match.history_tokens > pinned;
  // The history may not reach far enough back to fill a sliding window again.
  const bool usable = how == Rewind::cheap
                          ? window_lost_by_rewind(stream.cache(), most_cached(stream, match)) == 0
                          : stays_exact(stream, prompt, reuse, system_tokens);
  return usable && !outgrown ? reuse : Reuse{.pins = reuse.pins};
}

Result<Cut> find_undo(const Stream& stream, uint64_t tokens) {
  const uint64_t edit = tokens == 0 ? 0 : std::min(stream.position(), tokens - 1);
  const uint64_t page_start = replay_start(stream, tokens, edit, Rewind::exact);
  if (page_start < std::min(stream.history().first(), tokens))
    return Status{Code::not_found, "no checkpoint is close enough before the last turn to undo it"};
  if (stream.fidelity != Fidelity::approximate && kv::is_lossless(stream.cache()) &&
      !stream.history().has_patch(page_start, tokens))
    return Cut{tokens, page_start, Rewind::exact};
  if (edit < stream.position() && stream.can_replay(tokens)) return Cut{tokens, 0, Rewind::exact};
  const uint64_t cheap_start = replay_start(stream, tokens, edit, Rewind::cheap);
  if (!stream.history().has_patch(cheap_start, tokens))
    return Cut{tokens, cheap_start, Rewind::cheap};
  return Status{Code::not_found, "the last turn follows a picture too closely to be undone"};
}

}  // namespace thimble::session
