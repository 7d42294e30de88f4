#include "runtime/state/kv/compaction.h"

#include <algorithm>

#include "kernels/rotation.h"
#include "runtime/compute/bisect.h"

namespace thimble::kv {
namespace {

void move_later(const Head& head, Slot slot, uint32_t positions, const float* rotation) {
  const kernels::KernelSet& kernels = head.pool().kernels();
  std::array<float, kernels::kMaxChannels> key;  // NOLINT(*-member-init): written before read.
  kernels.read_key(head.pool().memory(), slot.page, slot.index, key.data());
  kernels.hadamard(key.data(), head.shape().channels);
  kernels.rotate(key.data(), rotation, head.shape().head_size / 2);
  kernels.hadamard(key.data(), head.shape().channels);
  kernels.write_key(head.pool().memory(), slot.page, slot.index, key.data());
  slot.set_tag(slot.tag().moved_later(positions));
  ++head.state().requantized_slots;
}

}  // namespace

void sort_archive(const Head& head, uint64_t now, RankedSlot* ranks) {
  const uint32_t slots = head.archive_slots();
  for (uint32_t i = 0; i < slots; ++i) ranks[i] = {head.archive_slot(i).tag().distance(now), 0, i};
  sort_ranks(ranks, slots);
}

void compact(const Head& head, const Pins& pins, uint64_t now, RankedSlot* ranks) {
  // The gaps run from the oldest slot of the rings, through the archive, to the prefix's last.
  const uint32_t slots = head.archive_slots();
  sort_archive(head, now, ranks);
  const auto whole_span = static_cast<uint32_t>(head.span(pins, now));
  const auto prefix_slots = static_cast<uint32_t>(pins.prefix().end - pins.prefix().first);
  ranks[slots].rank = whole_span - (prefix_slots - 1);
  const uint32_t ring_distance = (head.count(warm) + head.count(hot) - 1) * kPageSlots;
  const auto excess = [&](uint32_t i, uint32_t widest_gap) {
    const uint32_t gap = ranks[i].rank - (i == 0 ? ring_distance : ranks[i - 1].rank);
    return gap - std::min(gap, widest_gap);
  };
  const uint32_t widest_gap = last_passing(1U, whole_span, [&](uint32_t candidate) {
    uint32_t closed = 0;
    for (uint32_t i = 0; i <= slots; ++i) closed += excess(i, candidate);
    return whole_span - closed <= head.shape().compacted_span();
  });

  std::array<float, kernels::kMaxChannels> rotation{};
  uint32_t shift = 0;
  for (uint32_t i = 0; i < slots; ++i) {
    if (const uint32_t closed = excess(i, widest_gap); closed > 0) {
      shift += closed;
      kernels::make_rotation(head.rope_frequencies(), shift, rotation.data());
    }
    if (shift > 0) move_later(head, head.archive_slot(ranks[i].index), shift, rotation.data());
  }

  // Pinned pages are never rewritten. Attention rotates the query back by this much instead.
  head.state().pinned_shift += shift + excess(slots, widest_gap);
  ++head.state().compactions;
}

// Compactions have moved old slots later, perhaps to the target or beyond it. They all move back,
// until the newest is as far behind the target as it truly is, or as it seemed to be behind `now`.
void uncompact_past(const Head& head, const Pins& pins, uint64_t now, uint64_t target) {
  const uint64_t last_pinned = head.pinned_slots() - 1;
  uint64_t distance = head.span(pins, now) - last_pinned;
  uint64_t age = now - pins.prefix().first - last_pinned;
  head.for_each_mutable_slot([&](Slot slot) {
    distance = std::min<uint64_t>(distance, slot.tag().distance(now));
    age = std::min<uint64_t>(age, slot.age(now));
  });
  const uint64_t dropped = now - target;
  const uint64_t back = std::min(age - dropped, distance) + dropped - distance;
  if (back == 0) return;

  std::array<float, kernels::kMaxChannels> rotation{};
  kernels::make_rotation(head.rope_frequencies(), 0 - back, rotation.data());
  head.for_each_mutable_slot(
      [&](Slot slot) { move_later(head, slot, static_cast<uint32_t>(0 - back), rotation.data()); });
  head.state().pinned_shift -= back;
}

}  // namespace thimble::kv
