#include "runtime/state/sequence_state.h"

#include <utility>

namespace thimble {

SequenceState::SequenceState(Arena& arena, const kv::Shape& shape, kv::PagePool& pool,
                             uint32_t checkpoints)
    : cache_(arena, shape, pool, position_) {
  if (!needs_fixed_state(shape)) return;
  fixed_ = arena.reserve<Fixed, Fixed::kChargedBytes>(Purpose::sessions);
  arena.construct(fixed_, cache_, position_, checkpoints);
}

void SequenceState::reset(uint64_t first_position) {
  position_ = first_position;
  cache_.reset();
  if (!has_fixed_state()) return;
  fixed_->checkpoints.drop_after(0);
  fixed_->state.reset();
}

void SequenceState::leave_checkpoint() {
  if (latest_checkpoint_by(position_) < position_)
    fixed_->checkpoints.take(fixed_->state, position_, cache_.pins().prefix().end);
}

void SequenceState::rewind(uint64_t target, kv::Rewind how) {
  for (uint32_t index = 0; index < cache_.shape().heads; ++index)
    kv::rewind(cache_.head(index), cache_.pins(), position_, target, how);
  const uint64_t from = std::exchange(position_, target);
  cache_.note_rewind(from, how == kv::Rewind::exact);
  if (!has_fixed_state()) return;
  fixed_->checkpoints.drop_after(target);
  target == 0 ? fixed_->state.reset() : fixed_->checkpoints.restore(fixed_->state, target);
}

void SequenceState::begin_fork(kv::ForkView view) {
  if (has_fixed_state()) fixed_->checkpoints.set_aside(fixed_->state);
  position_ = cache_.begin_fork(view);
  if (has_fixed_state() && cache_.is_isolated()) fixed_->state.reset();
}

void SequenceState::end_fork() {
  if (!is_forked()) return;
  position_ = cache_.end_fork();
  if (has_fixed_state()) fixed_->checkpoints.take_back(fixed_->state);
}

void SequenceState::transfer(Transfer& transfer) {
  uint64_t position = position_;
  transfer(position);
  if (transfer.reading() && transfer.check(position <= INT64_MAX)) position_ = position;
  cache_.transfer_index(transfer);
  if (has_fixed_state()) fixed_->state.transfer(transfer);
}

void SequenceState::transfer_checkpoints(Transfer& transfer) {
  if (has_fixed_state())
    fixed_->checkpoints.transfer(transfer, position_, cache_.pins().prefix().end);
}

uint64_t SequenceState::most_transfer_bytes(const kv::Shape& shape, uint32_t checkpoints) {
  const uint64_t bytes = sizeof(position_) + kv::Cache::most_index_bytes(shape);
  if (!needs_fixed_state(shape)) return bytes;
  return bytes + FixedState::most_transfer_bytes(shape) +
         Checkpoints::most_transfer_bytes(shape, checkpoints);
}

kv::Pins SequenceState::peek_pins(Transfer& transfer) {
  uint64_t position = 0;
  transfer(position);
  return kv::Cache::peek_pins(transfer);
}

}  // namespace thimble
