#include "runtime/state/kv/head.h"

#include <algorithm>

#include "platform/port.h"
#include "runtime/compute/bisect.h"
#include "runtime/state/kv/importance.h"

namespace thimble::kv {

using kernels::Page;

void to_stored_basis(const kernels::KernelSet& kernels, uint32_t head_size, const float* vector,
                     std::initializer_list<const float*> rotations, float* stored) {
  const uint32_t channels = round_up(head_size, 16U);
  std::fill(std::copy_n(vector, head_size, stored), stored + channels, 0.0F);
  for (const float* rotation : rotations) {
    if (rotation != nullptr) kernels.rotate(stored, rotation, head_size / 2);
  }
  kernels.hadamard(stored, channels);
}

void Head::write(uint64_t position, const float* rotation, const float* key,
                 const float* value) const {
  const kernels::KernelSet& kernels = pool_.kernels();
  Page& page = last_page(hot);
  const uint32_t slot = position % kPageSlots;
  page.slots = static_cast<uint8_t>(slot + 1);
  page.scores[slot] = 0;
  page.positions[slot] = static_cast<uint32_t>(position);

  std::array<float, kernels::kMaxChannels> stored;  // NOLINT(*-member-init): written before read.
  to_stored_basis(kernels, shape_.head_size, key, {rotation}, stored.data());
  kernels.write_key(pool_.memory(), page, slot, stored.data());
  to_stored_basis(kernels, shape_.head_size, value, {}, stored.data());
  kernels.write_value(pool_.memory(), page, slot, stored.data());
}

void Head::admit(const Pins& pins, uint64_t position, const float* key, const float* value,
                 Kind kind) const {
  float novelty = weighs_novelty() && !is_forked()
                      ? measure_novelty(pool_.kernels(), key, {mean_key_, shape_.head_size},
                                        position - pins.prefix().first)
                      : 1.0F;
  if (const schema::Importance* fit = importance(); fit != nullptr && !is_forked())
    novelty = importance_root(pool_.kernels(), *fit, key, value, novelty);
  Page& page = last_page(hot);
  const uint32_t slot = position % kPageSlots;
  page.slots = static_cast<uint8_t>(slot + 1);
  page.tags[slot] = Tag(position, novelty, kind, !shape_.is_ring && pins.contains(position)).bits();
}

void Head::release() const {
  for (const uint32_t id : listed_pages()) {
    if (id != kNoPage) pool_.release(id, state_.cursors);
  }
  new (&state_) HeadState;
}

void Head::transfer(Transfer& transfer, const Pins& pins, uint64_t now) const {
  constexpr uint32_t kMostSavedHotPages = 2;  // In format 1.
  std::array<uint16_t, kTierCount> tier_pages = state_.tier_pages;
  transfer(tier_pages, state_.pinned_shift, state_.requantized_slots, state_.evicted_slots,
           state_.expired_slots, state_.compactions);
  if (weighs_novelty() && now > 0) transfer.array(mean_key_, shape_.head_size);
  if (!transfer.reading()) return;

  transfer.check(tier_pages[pinned] <= 1 + pins.prefix_pages() &&
                 tier_pages[warm] <= kMostWarmPages && tier_pages[hot] <= kMostSavedHotPages);
  transfer.check((tier_pages[hot] > 0 || now % kPageSlots == 0) && state_.evicted_slots <= now &&
                 state_.expired_slots <= state_.evicted_slots);
  if (!transfer.check(state_.pinned_shift <= now && span(pins, now) <= shape_.context_tokens))
    return;
  state_.tier_pages = tier_pages;
  std::ranges::fill(listed_pages(), kNoPage);
}

void Head::push_page(Tier tier, PageFormat format) const {
  THIMBLE_ASSERT(pages().count < shape_.table_pages());
  uint32_t* place = table_ + start_of(tier) + count(tier);
  uint32_t* end = table_ + pages().count;
  std::copy_backward(place, end, end + 1);
  *place = pool_.take(format, state_.cursors);
  ++state_.tier_pages[tier];
}

void Head::copy_slot(Slot from, Slot to) const {
  state_.requantized_slots += kv::copy_slot(pool_.kernels(), pool_.memory(), from, to) ? 1 : 0;
}

void Head::move_to_end(Slot from, Page& page) const { copy_slot(from, {page, page.slots++}); }

void Head::pop_page(Tier tier) const {
  uint32_t* place = &last_page_id(tier);
  pool_.release(*place, state_.cursors);
  std::copy(place + 1, table_ + pages().count, place);
  --state_.tier_pages[tier];
}

void Head::pop_slot(Tier tier) const {
  if (--last_page(tier).slots == 0) pop_page(tier);
}

void Head::remove_archive_slot(uint32_t index) const {
  const uint32_t last = archive_slots() - 1;
  if (index != last) copy_slot(archive_slot(last), archive_slot(index));
  pop_slot(archive);
}

Capacity Head::footprint() const {
  const kernels::PageRun old = pages(archive);
  const auto are_int4 = [&](uint32_t first) {
    return old[first - 1].value_precision == Precision::int4;
  };
  // Mostly none is, and each look is a miss in the CPU's cache.
  const uint32_t int4 = old.count > 0 && are_int4(1) ? last_passing(1U, old.count, are_int4) : 0;
  const uint32_t sinks = std::min(count(pinned), 1U);
  const uint32_t int8 = pages().count - sinks - int4 - count(hot);
  return shape_.sink_format(layer_).footprint() * sinks +
         shape_.int4_format(layer_).footprint() * int4 +
         shape_.int8_format(layer_).footprint() * int8 +
         shape_.hot_format(layer_).footprint() * count(hot);
}

uint32_t Head::pinned_slots() const {
  if (count(pinned) == 0) return 0;
  return last_page(pinned).slots +
         (count(pinned) == 1 ? 0 : kSinkSlots + (count(pinned) - 2) * kPageSlots);
}

uint32_t Head::archive_slots() const {
  return count(archive) == 0 ? 0 : (count(archive) - 1) * kPageSlots + last_page(archive).slots;
}

}  // namespace thimble::kv
