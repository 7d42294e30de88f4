#include "runtime/session/prompt.h"

#include <algorithm>
#include <array>
#include <utility>

#include "format/checksum.h"
#include "runtime/layers/embedding.h"
#include "runtime/session/reuse.h"

namespace thimble::session {
namespace {

using prompt::PromptPlace;
using prompt::TokenQueue;

// Readies the reader for a prompt, unless that has images that the runtime cannot take.
Status admit_images(Stream& stream, std::span<const thimble_message> messages,
                    std::span<const thimble_prompt_part> parts = {}) {
  const Context& context = stream.context();
  stream.queue().reader().enable_images(context.image_calls);
  return context.admit_images(messages, parts);
}

// Of the chat that the reader has just started.
PrefixClaim system_prompt(const prompt::PromptReader& reader, uint64_t scope) {
  const std::array key = {reader.system_hash(), scope};
  return {checksum(key.data(), sizeof key), reader.system_tokens()};
}

}  // namespace

Status Prompt::append_chat(std::span<const thimble_message> messages) {
  const uint64_t end = stream_.history().end();
  const auto in_memory = [](const thimble_message& one) { return one.text.read == nullptr; };
  // Its system prompt may have been computed already.
  if (end == 0 && !messages.empty() && std::ranges::all_of(messages, in_memory))
    return replace({.messages = messages.data(), .message_count = messages.size()}).status();

  THIMBLE_TRY(admit_images(stream_, messages));
  const bool only_system = end > kv::kSinkSlots && end == stream_.cache().pins().prefix().end;
  const PromptPlace place = end == 0         ? PromptPlace::stream_start
                            : turns_.in_turn ? PromptPlace::inside_turn
                            : only_system    ? PromptPlace::after_system_turn
                                             : PromptPlace::after_closed_turn;
  THIMBLE_TRY(stream_.queue().reader().start_chat(messages, place));
  return open_turn();
}

Status Prompt::append_parts(std::span<const thimble_prompt_part> parts) {
  const bool opens_stream = stream_.history().end() == 0;
  const auto in_memory = [](const thimble_prompt_part& part) { return part.text.read == nullptr; };
  if (opens_stream && !parts.empty() && std::ranges::all_of(parts, in_memory))
    return replace({.part_count = parts.size(), .parts = parts.data()}).status();

  THIMBLE_TRY(admit_images(stream_, {}, parts));
  THIMBLE_TRY(stream_.queue().reader().start_parts(parts, opens_stream));
  return open_turn(parts);
}

// With the chat that the reader has just started.
Status Prompt::open_turn(std::span<const thimble_prompt_part> parts) {
  THIMBLE_TRY(pin_system_prompt(system_prompt(stream_.queue().reader(), 0)));
  stream_.queue().resume(0);
  enter_turn(parts);
  return {};
}

// Parts that end in text leave a message to be continued.
void Prompt::enter_turn(std::span<const thimble_prompt_part> parts) {
  turns_.in_turn = true;
  turns_.at_reply_opening = !prompt::kTakesParts || parts.empty() ||
                            (parts.back().kind == THIMBLE_PART_TEMPLATE &&
                             stream_.context().model.model().chat() != nullptr);
}

Status Prompt::pin_system_prompt(const PrefixClaim& system) {
  const uint64_t pinned_before = stream_.cache().pins().prefix().end;
  if (system.tokens <= pinned_before) return {};
  if (const Status pinned = stream_.pin(0, system.tokens); !pinned.ok()) {
    stream_.queue().drop_prompt();
    return pinned;
  }
  turns_.system_pin = {pinned_before, system.tokens};
  if (stream_.position() == 0 && stream_.context().store->shares_prefixes()) stream_.claim = system;
  return {};
}

void Prompt::append_text(const thimble_text& text) {
  using enum prompt::TextPlace;
  stream_.queue().reader().start_text(text,
                                      stream_.history().end() == 0 ? stream_start : continuation);
  stream_.queue().resume(0);
  turns_.at_reply_opening = false;
}

Status Prompt::append_tokens(std::span<const uint32_t> tokens, bool starts_turn) {
  THIMBLE_TRY(check_tokens(stream_.context().model, tokens));
  stream_.queue().start_ids(tokens);
  stream_.queue().resume(starts_turn ? 0 : TokenQueue::kNoTurn);
  turns_.at_reply_opening = false;
  return {};
}

void Prompt::ask(const thimble_text& question) {
  stream_.begin_fork();
  stream_.queue().reader().start_question(question);
  turns_.at_reply_opening = true;
}

void Prompt::ask_of_frame(const thimble_text& question) {
  stream_.begin_fork(kv::ForkView::isolated);
  // The shorter form leaves more of the fork to the answer.
  stream_.queue().reader().start_frame_question(question, prompt::FrameForm::picture,
                                                vision::VisionState::kFrameKey);
  turns_.at_reply_opening = true;
}

Status Prompt::ask(std::span<const uint32_t> tokens, kv::ForkView view) {
  if (stream_.cache().shape().fork_pages() == 0)
    return {Code::unsupported, "the config has no question_tokens"};
  if (tokens.empty()) return {Code::invalid_argument, "the question is empty"};
  THIMBLE_TRY(check_tokens(stream_.context().model, tokens));
  if (stream_.position() == 0) return {Code::wrong_state, "the session has computed nothing yet"};
  stream_.begin_fork(view);
  stream_.queue().start_ids(tokens);
  turns_.at_reply_opening = stream_.context().model.model().chat() != nullptr;
  return {};
}

Result<uint64_t> Prompt::replace(const thimble_prompt& prompt) {
  const Context& context = stream_.context();
  TokenQueue& queue = stream_.queue();
  const std::span messages(prompt.messages, prompt.message_count);
  const std::span parts = prompt::parts_of(prompt);
  const bool is_chat = prompt::is_chat(prompt);
  THIMBLE_TRY(check_tokens(context.model, {prompt.tokens, prompt.token_count}));
  THIMBLE_TRY(admit_images(stream_, messages, parts));
  THIMBLE_TRY(queue.start_whole(prompt));
  const bool pins = is_chat && !prompt.unpinned;
  const PrefixClaim system = pins ? system_prompt(queue.reader(), prompt.scope) : PrefixClaim{};
  queue.drop_prompt();
  THIMBLE_TRY(stream_.check_fit(stream_.cache().checked(kv::Pins(), {0, system.tokens}, 0)));

  const kv::Rewind how = rewind_for(prompt);
  stream_.unrefreshed_end = how == kv::Rewind::cheap ? UINT64_MAX : 0;
  Reuse reuse = find_reuse(stream_, prompt, system.tokens);
  const prompt::Match& match = reuse.match;
  const uint64_t kept = how == kv::Rewind::exact ? reuse.cached_tokens : match.history_tokens;
  // A shared system prompt would replace any pins of the caller's.
  if (kept < system.tokens && prompt.reuse != THIMBLE_REUSE_OFF &&
      reuse.pins.marked_below(UINT64_MAX) == 0 &&
      reuse.pins.prefix().end <= std::max<uint64_t>(system.tokens, kv::kSinkSlots) &&
      context.store->start_from_prefix(stream_, system.key)) {
    reset();
    reuse = find_reuse(stream_, prompt, system.tokens);
  }
  queue.drop_prompt();
  const uint64_t turn_start =
      is_chat ? queue.reader().last_turn_start(prompt) : match.prompt_tokens;
  truncate({match.history_tokens, reuse.cached_tokens, how});
  if (match.history_tokens == 0) stream_.cache().set_pins(reuse.pins);

  THIMBLE_TRY(queue.start_whole(prompt));
  for (uint64_t i = 0; i < match.prompt_tokens; ++i) queue.skip();
  THIMBLE_TRY(pin_system_prompt(system));
  queue.resume(turn_start >= match.prompt_tokens ? turn_start - match.prompt_tokens
                                                 : TokenQueue::kNoTurn);
  turns_.undo_floor = turn_start > match.prompt_tokens
                          ? match.history_tokens + turn_start - match.prompt_tokens
                          : std::min(turns_.undo_floor, match.history_tokens);
  turns_.in_turn = turns_.at_reply_opening = false;
  if (is_chat) enter_turn(parts);
  stream_.stats.prompt_tokens += match.history_tokens;
  stream_.stats.reused_tokens += stream_.position();
  return stream_.position();
}

Status Prompt::undo() {
  const prompt::History& history = stream_.history();
  for (uint64_t start = history.end(); start-- > std::max(history.first(), turns_.undo_floor);) {
    // Something must be left in the ring to be the stream's last token.
    if (start > 0 &&
        (!history[start].is(prompt::TaggedToken::prompt_start) || start == history.first()))
      continue;
    stream_.unrefreshed_end = 0;
    const Result<Cut> cut = find_undo(stream_, start);
    THIMBLE_TRY(cut.status());
    truncate(*cut);
    turns_.at_reply_opening = false;
    return {};
  }
  if (turns_.undo_floor > history.first())
    return {Code::not_found,
            "the earlier turns came in one prompt, and cannot be undone one by one"};
  return {Code::not_found, history.first() == 0
                               ? "there is no turn to undo"
                               : "the last turn started too long ago to be undone"};
}

void Prompt::truncate(const Cut& cut) {
  stream_.truncate(cut);
  turns_.system_pin = {};
  if (cut.tokens == 0) reset();
}

void Prompt::abandon() {
  if (stream_.cache().is_forked()) return stream_.end_fork();
  const uint64_t before = stream_.history().end();
  stream_.queue().abandon(stream_.position());
  const uint64_t end = stream_.history().end();
  stream_.stats.prompt_tokens -= std::min(stream_.stats.prompt_tokens, before - end);
  // The rest of a system prompt will never come, and what follows must not inherit its pin.
  if (std::exchange(turns_.system_pin.end, 0) == stream_.cache().pins().prefix().end)
    stream_.cache().shorten_prefix(std::max(end, turns_.system_pin.first));
  if (end == stream_.claim.tokens && end > 0) turns_.in_turn = false;  // Just the system turn.
  if (stream_.position() < stream_.claim.tokens) stream_.claim = {};
}

// The format has the stream's fidelity among these.
void Prompt::transfer(Transfer& transfer) {
  uint32_t in_turn = turns_.in_turn ? 1 : 0;
  uint32_t at_opening = turns_.at_reply_opening ? 1 : 0;
  transfer(in_turn, at_opening, stream_.fidelity, turns_.undo_floor);
  transfer.check(stream_.fidelity <= Fidelity::stale_scores);
  turns_.in_turn = in_turn != 0;
  turns_.at_reply_opening = at_opening != 0 && stream_.context().model.model().chat() != nullptr;
}

}  // namespace thimble::session
