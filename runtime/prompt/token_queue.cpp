#include "runtime/prompt/token_queue.h"

#include <algorithm>

#include "runtime/layers/patch_token.h"

namespace thimble::prompt {

Status TokenQueue::start_whole(const thimble_prompt& prompt) {
  drop_prompt();
  start_ids({prompt.tokens, prompt.token_count});
  return reader_.start_whole(prompt);
}

uint32_t TokenQueue::read_prompt(std::span<uint32_t> room, bool new_tile) {
  if (!reader_.done()) return reader_.read(room, new_tile);
  const size_t taken = std::min(ids_.size(), room.size());
  std::copy_n(ids_.begin(), taken, room.begin());
  ids_ = ids_.subspan(taken);
  return static_cast<uint32_t>(taken);
}

uint32_t TokenQueue::skip() {
  for (uint32_t token = kNoToken; !reader_.done() || !ids_.empty();) {
    if (read_prompt({&token, 1}, true) > 0) return token;
  }
  return kNoToken;
}

uint64_t TokenQueue::skip_all() {
  uint64_t count = 0;
  while (skip() != kNoToken) ++count;
  return count;
}

void TokenQueue::pause(uint64_t cached_tokens) {
  drop_prompt();
  count_ = 0;
  replay_tokens_ = static_cast<uint32_t>(history_.end() - cached_tokens);
  paused_ = true;
  forked_ = false;
}

void TokenQueue::resume(uint64_t turn_index) {
  paused_ = false;
  resumed_position_ = history_.end();
  turn_position_ = saturating_add(resumed_position_, turn_index);
}

void TokenQueue::replay_all() {
  count_ = 0;
  replay_tokens_ = static_cast<uint32_t>(history_.end());
  resumed_position_ = history_.end();  // A cancel gives none of it up.
}

void TokenQueue::resume_in_fork() {
  resume();
  forked_ = true;
}

uint32_t TokenQueue::patches() const {
  return static_cast<uint32_t>(std::ranges::count_if(first(count_), is_patch));
}

uint32_t TokenQueue::fill() {
  if (paused_) return 0;
  while (replay_tokens_ > 0 && count_ < capacity_)
    tokens_[count_++] = history_[history_.end() - replay_tokens_--].token();
  const std::span room(tokens_ + count_, capacity_ - count_);
  const uint32_t taken = read_prompt(room, patches() == 0);
  for (const uint32_t token : room.first(taken))
    record({token,
            history_.end() == turn_position_ ? TaggedToken::prompt_start : TaggedToken::prompt});
  count_ += taken;
  return taken;
}

void TokenQueue::push_reply(uint32_t token) {
  tokens_[count_++] = token;
  record({token, TaggedToken::reply});
}

void TokenQueue::pop(uint32_t count) {
  std::copy(tokens_ + count, tokens_ + count_, tokens_);
  count_ -= count;
}

void TokenQueue::drop_prompt() {
  reader_.abandon();
  ids_ = {};
}

void TokenQueue::abandon(uint64_t cached_tokens) {
  uint64_t end = std::min(history_.end(), cached_tokens + 1);
  if (history_.has_patch(cached_tokens, end)) end = cached_tokens;
  history_.truncate(std::max(resumed_position_, end));
  pause(cached_tokens);
}

}  // namespace thimble::prompt
