#include "runtime/state/checkpoints.h"

#include <algorithm>
#include <span>
#include <utility>

namespace thimble {
namespace {

// To or from memory that is large enough.
class MemoryTransfer final : public Transfer {
 public:
  MemoryTransfer(Direction direction, uint8_t* memory) : Transfer(direction), next_(memory) {}

 private:
  Status move(std::span<uint8_t> bytes) override {
    const std::span stored(next_, bytes.size());
    reading() ? std::ranges::copy(stored, bytes.begin()) : std::ranges::copy(bytes, stored.begin());
    next_ += bytes.size();
    return {};
  }

  uint8_t* next_;
};

void skip_bytes(Transfer& in, uint64_t bytes) {
  for (std::array<uint8_t, 256> some{}; in.ok() && bytes > 0;) {
    const auto count = static_cast<size_t>(std::min<uint64_t>(bytes, some.size()));
    in.array(some.data(), count);
    bytes -= count;
  }
}

}  // namespace

Checkpoints::Checkpoints(Arena& arena, const kv::Shape& tiered, uint32_t capacity)
    : tiered_(tiered),
      capacity_(capacity),
      stride_bytes_(round_up(FixedState::most_transfer_bytes(tiered), kArenaAlignment)),
      bytes_(arena.take<uint8_t>(Purpose::checkpoints,
                                 stride_bytes_ * (capacity + (tiered.fork_pages() > 0 ? 1 : 0)))) {}

uint64_t Checkpoints::latest_by(uint64_t position) const {
  uint64_t latest = 0;
  for (const uint64_t one : positions_) latest = one <= position ? std::max(latest, one) : latest;
  return latest;
}

uint8_t* Checkpoints::bytes_of(uint64_t position) const {
  const auto place = std::ranges::find(positions_, position) - positions_.begin();
  THIMBLE_ASSERT(std::cmp_less(place, capacity_));
  return bytes_ + static_cast<size_t>(place * stride_bytes_);
}

uint8_t* Checkpoints::add(uint64_t position, uint64_t pinned_end) {
  const uint64_t spared = latest_by(pinned_end);
  *std::ranges::min_element(std::span(positions_).first(capacity_), {}, [spared](uint64_t one) {
    return one == spared && one > 0 ? UINT64_MAX : one;
  }) = position;
  return bytes_of(position);
}

void Checkpoints::take(FixedState& state, uint64_t position, uint64_t pinned_end) {
  MemoryTransfer out(Transfer::Direction::write, add(position, pinned_end));
  state.transfer(out);
}

void Checkpoints::restore(FixedState& state, uint64_t position) const {
  MemoryTransfer in(Transfer::Direction::read, bytes_of(position));
  state.transfer(in);
}

void Checkpoints::set_aside(FixedState& state) const {
  MemoryTransfer out(Transfer::Direction::write, aside_bytes());
  state.transfer(out);
}

void Checkpoints::take_back(FixedState& state) const {
  MemoryTransfer in(Transfer::Direction::read, aside_bytes());
  state.transfer(in);
}

void Checkpoints::drop_after(uint64_t position) {
  std::ranges::replace_if(
      positions_, [position](uint64_t one) { return one > position; }, 0);
}

// The positions rise, so that the bytes do not depend on which place each took.
void Checkpoints::transfer(Transfer& transfer, uint64_t position, uint64_t pinned_end) {
  std::array<uint64_t, kMostCheckpoints> listed = positions_;
  std::ranges::sort(listed);
  transfer(listed);
  uint64_t previous = 0;
  for (const uint64_t one : listed) {
    if (one == 0 && previous == 0) continue;
    if (!transfer.check(previous < one && one <= position && one % kv::kPageSlots == 0)) return;
    previous = one;
    const uint64_t bytes = FixedState::transfer_bytes(tiered_, one);
    if (capacity_ == 0) {
      skip_bytes(transfer, bytes);
    } else {
      transfer.array(transfer.reading() ? add(one, pinned_end) : bytes_of(one),
                     static_cast<size_t>(bytes));
    }
  }
}

uint64_t Checkpoints::most_transfer_bytes(const kv::Shape& tiered, uint32_t capacity) {
  return sizeof(positions_) + FixedState::most_transfer_bytes(tiered) * capacity;
}

}  // namespace thimble
