#pragma once

#include <cstdint>

#include "runtime/state/checkpoints.h"
#include "runtime/state/fixed_state.h"
#include "runtime/state/kv/cache.h"
#include "runtime/state/kv/rewind.h"

namespace thimble {

// All that the model remembers of one sequence: how far it has come, its tiered KV cache, and any
// FixedState. Whatever moves the position goes through here, so that every kind of state moves with
// it. Layers have the decoder's numbers.
class SequenceState {
 public:
  SequenceState(Arena& arena, const kv::Shape& shape, kv::PagePool& pool, uint32_t checkpoints = 0);
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;

  static bool needs_fixed_state(const kv::Shape& shape) {
    return !kLlamaOnly && FixedState::most_transfer_bytes(shape) > 0;
  }
  bool has_fixed_state() const { return !kLlamaOnly && fixed_ != nullptr; }

  uint64_t position() const { return position_; }
  kv::Cache& cache() { return cache_; }
  const kv::Cache& cache() const { return cache_; }

  // The tiered cache or the rings: whichever has this layer's keys and values, if either does.
  const kv::Cache& cache_of(uint32_t layer) const {
    return has_fixed_state() && !cache_.shape().has_layer(layer) ? fixed_->state.rings() : cache_;
  }
  template <class Visit>
  void for_each_cache(const Visit& visit) const {
    visit(cache_);
    if (has_fixed_state()) visit(fixed_->state.rings());
  }

  // A recurrent layer's floats, which start as zeros. They are aligned as the arena is.
  float* recurrent(uint32_t layer) const { return fixed_->state.recurrent().of_layer(layer); }

  // Returns every page. A sequence may start at any multiple of 32.
  void reset(uint64_t first_position = 0);

  // Accepts the tokens that a forward pass has just computed.
  void commit(uint32_t tokens) { position_ += tokens; }

  // These two need a FixedState. Position zero always counts as a checkpoint. A new one needs a
  // position that is a multiple of 32, and that some were planned.
  uint64_t latest_checkpoint_by(uint64_t position) const {
    return fixed_->checkpoints.latest_by(position);
  }
  void leave_checkpoint();

  // Drops the tokens from `target` on. That is before the position, and a multiple of 32; for a
  // cheap rewind it may be in the hot page. With a FixedState it is a checkpoint. An exact one
  // needs a lossless cache. In a shared prefix either needs room for a page in each head.
  void rewind(uint64_t target, kv::Rewind how = kv::Rewind::cheap);

  // The tokens of a temporary fork see the sequence, and leave no trace on it when the fork ends.
  void begin_fork(kv::ForkView view = kv::ForkView::sequence);
  // Keeps so many pages of an isolated fork that has more, and at most kKeptIsolatedPages. Only a
  // model with a vision encoder does, and none of those has a FixedState.
  void rewind_fork(uint32_t pages) { position_ = cache_.rewind_fork(pages); }
  void end_fork();
  bool is_forked() const { return cache_.is_forked(); }

  // All but the tiered cache's pages and the checkpoints, in the order of the snapshot format; and
  // then the checkpoints. Reading needs a reset first. The bound is for both.
  void transfer(Transfer& transfer);
  void transfer_checkpoints(Transfer& transfer);
  static uint64_t most_transfer_bytes(const kv::Shape& shape, uint32_t checkpoints);

  // Reads the pins alone, from where transfer() starts.
  static kv::Pins peek_pins(Transfer& transfer);

 private:
  // Apart, so that a model which has none is charged nothing.
  struct Fixed {
    static constexpr uint64_t kChargedBytes = 1152;

    Fixed(Arena& arena, const kv::Cache& tiered, const uint64_t& position, uint32_t planned)
        : state(arena, tiered.shape(), tiered.pool().kernels(), position),
          checkpoints(arena, tiered.shape(), planned) {}

    FixedState state;
    Checkpoints checkpoints;
  };

  uint64_t position_ = 0;
  kv::Cache cache_;
  Fixed* fixed_ = nullptr;
};

}  // namespace thimble
