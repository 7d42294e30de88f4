// A runtime on a tiny model, driven through the C API. A call that fails throws.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format/model_generated.h"
#include "tests/support/tiny_model.h"
#include "thimble/thimble.hpp"

namespace thimble::testing {

using Tokens = std::vector<uint32_t>;
using Logits = std::vector<float>;

void must(const thimble_status& status);

// Of the default tiny vocabulary, and never control tokens.
Tokens random_tokens(size_t count, uint32_t seed = 1);
std::string random_words(size_t bytes, uint32_t seed = 1);

// The default tiny model, converted once.
const TinyModel& usual_model();

// The same with learned importance, and so with no FP16 page in a tiered cache.
const TinyModel& learned_model();

// The usual one with the default tiny encoder, in int8.
const TinyModel& usual_vision_model();

// The same weights under other metadata.
TinyModel edited(const TinyModel& model, const std::function<void(schema::ModelT&)>& edit);

// These two set struct_size. The config also defaults to one thread, whatever the machine has.
thimble_config sized(thimble_config config);
thimble_sampling sized_sampling(thimble_sampling sampling);

thimble_plan plan_of(const TinyModel& model, const thimble_config& config);

// The least cache that runs, with the rest of this config.
thimble_config smallest(const TinyModel& model, thimble_config config = {});

bool same_bits(std::span<const float> a, std::span<const float> b);

// What the events of some steps add up to.
struct Reply {
  Tokens tokens;
  std::string text;
  int32_t finish = THIMBLE_FINISH_NONE;
  uint64_t evicted_slots = 0;

  void add(const thimble_event& event);
  bool operator==(const Reply&) const = default;
};

enum class Fill : uint8_t { zeros, ones, noise };

class Runner {
 public:
  // The arena has exactly the planned bytes, and without a store every planned session is open.
  explicit Runner(const TinyModel& model, const thimble_config& config = {},
                  Fill fill = Fill::noise);
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  bool took_pipeline() const;  // It never rests here, so that no test depends on the clock.
  thimble_runtime* runtime() const { return runtime_; }
  thimble_session* session(size_t index = 0) const { return sessions_.at(index); }
  const thimble_plan& plan() const { return plan_; }
  bool stayed_in_arena() const;

  // These work on the first session unless they name another.
  Logits evaluate(std::span<const uint32_t> tokens, size_t index = 0) const;
  Tokens tokenize(const std::string& text) const;
  thimble_event step() const;
  Reply finish() const;
  Reply reply(const thimble_sampling& sampling) const;
  Reply reply_to(std::span<const uint32_t> prompt, const thimble_sampling& sampling) const;
  Reply chat(const std::vector<thimble_message>& messages, const thimble_sampling& sampling) const;

  thimble_session_stats statistics(size_t index = 0) const;
  thimble_cache_stats cache(uint32_t layer = THIMBLE_ALL_LAYERS) const;
  std::vector<thimble_slot> slots(uint32_t layer, uint32_t kv_head) const;

 private:
  thimble_plan plan_;
  convert::Bytes memory_;  // The arena, between two guards.
  uint32_t vocabulary_ = 0;
  thimble_runtime* runtime_ = nullptr;
  std::vector<thimble_session*> sessions_;
};

// The text is borrowed.
inline thimble_message user_says(std::string_view text) {
  return {THIMBLE_ROLE_USER, api::text(text)};
}
inline thimble_message system_says(std::string_view text) {
  return {THIMBLE_ROLE_SYSTEM, api::text(text)};
}

// Greedy, and exactly this long.
inline thimble_sampling exactly(uint32_t tokens) {
  return sized_sampling({.max_tokens = tokens, .ignore_stop_tokens = true});
}

}  // namespace thimble::testing
