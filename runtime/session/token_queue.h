#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "runtime/text/prompt_reader.h"

namespace thimble {

// Tokens that belong to a stream but have not been computed, and the prompt that they come from.
class TokenQueue {
 public:
  TokenQueue(Arena& arena, const schema::Model& model, uint32_t capacity)
      : reader_(arena, model),
        tokens_(arena.take<uint32_t>(Purpose::sessions, capacity)),
        capacity_(capacity) {}

  // A prompt is either text, started on the reader, or ids.
  PromptReader& reader() { return reader_; }
  void start_ids(std::span<const uint32_t> ids) { ids_ = ids; }
  bool prompt_read() const { return reader_.done() && ids_.empty(); }

  // Takes in what fits of the prompt, and returns how many tokens that was.
  uint32_t fill() {
    const std::span room(tokens_ + count_, capacity_ - count_);
    auto taken = static_cast<uint32_t>(std::min(ids_.size(), room.size()));
    std::copy_n(ids_.begin(), taken, room.begin());
    ids_ = ids_.subspan(taken);
    if (!reader_.done() && !room.empty()) taken = reader_.read(room);
    count_ += taken;
    return taken;
  }

  void push(uint32_t token) { tokens_[count_++] = token; }
  void pop(uint32_t count) {
    std::copy(tokens_ + count, tokens_ + count_, tokens_);
    count_ -= count;
  }

  // Drops the prompt, and all but the first `kept` tokens.
  void abandon(uint32_t kept) {
    reader_.abandon();
    ids_ = {};
    count_ = std::min(count_, kept);
  }

  uint32_t count() const { return count_; }
  std::span<const uint32_t> first(uint32_t count) const { return {tokens_, count}; }

 private:
  PromptReader reader_;
  std::span<const uint32_t> ids_;
  uint32_t* tokens_;
  uint32_t capacity_;
  uint32_t count_ = 0;
};

}  // namespace thimble
