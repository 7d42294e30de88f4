#include "runtime/state/kv/merging.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace thimble::kv {
namespace {

using Channels = std::array<float, kernels::kMaxChannels>;

// Keys are alike if their distance is at most this share of the leaving key's length.
constexpr float kFurthestLikeKey = 0.35F;

// Leaving keys that share one pass over the archive.
constexpr uint32_t kSoughtKeys = 4;

constexpr uint32_t kNoMatch = UINT32_MAX;

// In place of the squared length of a slot that must not change, or will not stay.
constexpr float kOutOfReach = 1e30F;

struct Match {
  Kind kind = Kind::text;
  // The squared distance, less the leaving key's squared length.
  float distance = 0;
  uint32_t index = kNoMatch;
};

float read_key(const Head& head, Slot slot, float* key) {
  head.pool().kernels().read_key(head.pool().memory(), slot.page, slot.index, key);
  return head.pool().kernels().dot(key, key, head.shape().channels);
}

// Leaves each slot's squared length in the tie of the rank with its index.
void measure_keys(const Head& head, RankedSlot* ranks, uint32_t leaving) {
  Channels key;  // NOLINT(*-member-init): written before read.
  for (uint32_t index = 0, end = head.archive_slots(); index < end; ++index) {
    const Slot slot = head.archive_slot(index);
    const bool is_fixed = slot.tag().pinned() || slot.tag().kind() == Kind::special;
    ranks[index].tie =
        std::bit_cast<uint32_t>(is_fixed ? kOutOfReach : read_key(head, slot, key.data()));
  }
  for (uint32_t i = 0; i < leaving; ++i)
    ranks[ranks[i].index].tie = std::bit_cast<uint32_t>(kOutOfReach);
}

// The leaving keys stand in for queries, so attention's kernel takes their products.
std::array<Match, kSoughtKeys> find_matches(const Head& head, std::span<const RankedSlot> sought,
                                            const RankedSlot* lengths) {
  const kernels::KernelSet& kernels = head.pool().kernels();
  const uint32_t channels = head.shape().channels;
  const auto rows = static_cast<uint32_t>(sought.size());
  // NOLINTBEGIN(*-member-init): written before read.
  alignas(64) std::array<float, size_t{kSoughtKeys} * kernels::kMaxChannels> floats;
  alignas(64) std::array<int8_t, size_t{kSoughtKeys} * kernels::kMaxChannels> codes;
  alignas(64) std::array<float, size_t{kSoughtKeys} * kPageSlots> logits;
  std::array<kernels::QueryHeader, kSoughtKeys> headers;
  // NOLINTEND(*-member-init)
  const kernels::Queries queries{rows, floats.data(), codes.data(), headers.data()};
  const kernels::Weights products{logits.data(), rows, kPageSlots};

  std::array<Match, kSoughtKeys> matches;
  for (uint32_t row = 0; row < rows; ++row) {
    const Slot slot = head.archive_slot(sought[row].index);
    const float length = read_key(head, slot, &floats[size_t{row} * channels]);
    matches[row] = {slot.tag().kind(), length * (kFurthestLikeKey * kFurthestLikeKey - 1)};
    kernels.prepare_query(queries, row, channels, 2);
  }
  const kernels::PageRun run = head.pages(archive);
  for (uint32_t page = 0; page < run.count; ++page) {
    kernels.qk_product(run.part(page, 1), queries, products);
    for (uint32_t row = 0; row < rows; ++row) {
      Match& match = matches[row];
      for (uint32_t slot = 0, end = run[page].slots; slot < end; ++slot) {
        const uint32_t index = page * kPageSlots + slot;
        const float distance = std::bit_cast<float>(lengths[index].tie) - products.row(row)[slot];
        if (distance < match.distance && Slot{run[page], slot}.tag().kind() == match.kind)
          match = {match.kind, distance, index};
      }
    }
  }
  return matches;
}

// The survivor keeps its key. Its value becomes the mean of both, weighted by their mean attention,
// and it takes over the other's attention.
void merge(const Head& head, uint64_t now, Slot from, Slot into) {
  const auto mean_attention = [now](Slot slot) {
    return (static_cast<float>(slot.page.scores[slot.index]) + 1) / exposure(slot.age(now), now);
  };
  const float given = mean_attention(from);
  const float share = given / (given + mean_attention(into));

  const kernels::KernelSet& kernels = head.pool().kernels();
  const kernels::PageMemory& memory = head.pool().memory();
  Channels value, other;  // NOLINT(*-member-init): written before read.
  kernels.read_value(memory, into.page, into.index, value.data());
  kernels.read_value(memory, from.page, from.index, other.data());
  kernels.blend(value.data(), 1 - share, other.data(), share, memory.channels);
  kernels::scalar_set().write_value(memory, into.page, into.index, value.data());

  if (reduction_of(head.shape().options.policy) != kernels::Reduction::sum) return;
  uint32_t& score = into.page.scores[into.index];
  score = static_cast<uint32_t>(
      std::min(static_cast<float>(score) + given * exposure(into.age(now), now), 0x1p31F));
}

}  // namespace

void merge_leaving(const Head& head, uint64_t now, RankedSlot* ranks, uint32_t leaving) {
  measure_keys(head, ranks, leaving);
  for (uint32_t first = 0; first < leaving; first += kSoughtKeys) {
    const std::span<const RankedSlot> sought(ranks + first, std::min(kSoughtKeys, leaving - first));
    const std::array<Match, kSoughtKeys> matches = find_matches(head, sought, ranks);
    for (size_t row = 0; row < sought.size(); ++row) {
      if (matches[row].index == kNoMatch) continue;
      merge(head, now, head.archive_slot(sought[row].index), head.archive_slot(matches[row].index));
    }
  }
}

}  // namespace thimble::kv
