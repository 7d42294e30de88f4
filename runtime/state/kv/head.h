#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "format/transfer.h"
#include "runtime/state/kv/page_pool.h"
#include "runtime/state/kv/pins.h"
#include "runtime/state/kv/shape.h"
#include "runtime/state/kv/slot.h"

namespace thimble::kv {

// In the order of a head's page table, oldest first. The public header repeats these values.
enum Tier : uint8_t { pinned, archive, warm, hot };
constexpr uint32_t kTierCount = 4;

// What the tokens of a temporary fork attend to, beside each other: see fork.h.
enum class ForkView : uint8_t { no_fork, sequence, isolated };

// A cache line each, since different threads write to neighbours.
struct alignas(64) HeadState {
  std::array<uint16_t, kTierCount> tier_pages{};  // No span is long enough to need more.
  uint64_t pinned_shift = 0;  // How far compactions have moved the pinned pages, but not keys.
  uint64_t requantized_slots = 0;
  uint64_t evicted_slots = 0;
  uint64_t expired_slots = 0;  // Those of the evicted that left with the window.
  uint64_t compactions = 0;
  std::atomic<uint32_t> scores_lock{0};
  PagePool::Cursors cursors;
};
static_assert(sizeof(HeadState) == 64);

// One KV head of one layer: a view of its state and its table of pages.
//
// The archive is dense but not sorted. A hole takes the last slot, so an eviction moves one slot
// and not thousands; order lives in the slots' positions, which attention sees through RoPE.
class Head {
 public:
  Head(const Shape& shape, PagePool& pool, uint32_t index, HeadState& state, uint32_t* table,
       float* mean_key, ForkView fork_view)
      : shape_(shape),
        pool_(pool),
        index_(index),
        layer_(index / shape.kv_heads),
        state_(state),
        table_(table),
        mean_key_(mean_key),
        fork_view_(fork_view) {}

  const Shape& shape() const { return shape_; }
  PagePool& pool() const { return pool_; }
  uint32_t layer() const { return layer_; }
  HeadState& state() const { return state_; }
  uint32_t window_tokens() const { return shape_.layer(layer_).window_tokens; }
  std::span<const uint64_t> rope_frequencies() const { return shape_.rope_frequencies(layer_); }
  bool weighs_novelty() const { return mean_key_ != nullptr; }
  const schema::Importance* importance() const {  // Null if it has none, or does not use it.
    return weighs_novelty() ? shape_.importance(index_) : nullptr;
  }
  // Then nothing that it held before may change.
  bool is_forked() const { return fork_view_ != ForkView::no_fork; }
  bool is_isolated() const { return !kLlamaOnly && fork_view_ == ForkView::isolated; }
  bool is_scored() const { return kv::is_scored(shape_.options.policy) && !is_forked(); }

  // How far back the oldest slot seems to be, through RoPE.
  uint64_t span(const Pins& pins, uint64_t now) const {
    return now - pins.prefix().first - state_.pinned_shift;
  }

  // A token is written, and then admitted. The key comes before RoPE. A draft is written so that it
  // can be attended to, and then cut off again. It changes nothing else until it is admitted.
  void write(uint64_t position, const float* rotation, const float* key, const float* value) const;
  void admit(const Pins& pins, uint64_t position, const float* key, const float* value,
             Kind kind) const;
  void cut_after(uint64_t position) const { last_page(hot).slots = position % kPageSlots + 1; }

  void release() const;

  // All but its pages. Reading needs an empty head, and leaves kNoPage in its table.
  void transfer(Transfer& transfer, const Pins& pins, uint64_t now) const;

  // ---- Pages ----

  kernels::PageRun pages() const { return {pool_.memory(), table_, start_of(hot) + count(hot)}; }
  kernels::PageRun pages(Tier tier) const { return pages().part(start_of(tier), count(tier)); }
  kernels::PageRun attended_pages() const {
    return is_isolated() ? pages(hot).part(kHotPages, count(hot) - kHotPages) : pages();
  }
  uint32_t count(Tier tier) const { return state_.tier_pages[tier]; }
  uint32_t start_of(Tier tier) const {
    uint32_t start = 0;
    for (uint32_t older = 0; older < tier; ++older) start += state_.tier_pages[older];
    return start;
  }
  Tier tier_of(uint32_t index) const {
    for (const Tier tier : {pinned, archive, warm}) {
      if (index < start_of(tier) + count(tier)) return tier;
    }
    return hot;
  }
  uint32_t& page_id(uint32_t index) const { return table_[index]; }
  uint32_t& last_page_id(Tier tier) const { return table_[start_of(tier) + count(tier) - 1]; }
  kernels::Page& last_page(Tier tier) const { return pool_[last_page_id(tier)]; }

  void push_page(Tier tier, PageFormat format) const;
  void push_hot_page() const { push_page(hot, shape_.hot_format(layer_)); }
  void pop_page(Tier tier) const;

  // What its pages take. It reads few of them, so a profile can ask without disturbing the caches.
  Capacity footprint() const;

  // ---- Slots ----

  uint32_t pinned_slots() const;
  uint32_t archive_slots() const;
  Slot archive_slot(uint32_t index) const {
    return {pool_[table_[count(pinned) + index / kPageSlots]], index % kPageSlots};
  }

  // Calls visit(slot) for each slot that is not in the pinned pages.
  template <class Visit>
  void for_each_mutable_slot(const Visit& visit) const {
    const kernels::PageRun all = pages();
    for (uint32_t index = count(pinned); index < all.count; ++index) {
      for (uint32_t slot = 0; slot < all[index].slots; ++slot) visit(Slot{all[index], slot});
    }
  }

  void move_to_end(Slot from, kernels::Page& page) const;
  void pop_slot(Tier tier) const;
  void remove_archive_slot(uint32_t index) const;

 private:
  // While a larger cache's snapshot is read, more pages may be counted than the table has room for.
  std::span<uint32_t> listed_pages() const {
    return {table_, std::min(pages().count, shape_.table_pages())};
  }

  void copy_slot(Slot from, Slot to) const;

  const Shape& shape_;
  PagePool& pool_;
  uint32_t index_;
  uint32_t layer_;
  HeadState& state_;
  uint32_t* table_;
  float* mean_key_;  // The running mean of unit-length keys before RoPE, if novelty is weighed.
  ForkView fork_view_;
};

// Pads a head's vector to the stored channels, applies each rotation, and then the Hadamard
// transform.
void to_stored_basis(const kernels::KernelSet& kernels, uint32_t head_size, const float* vector,
                     std::initializer_list<const float*> rotations, float* stored);

}  // namespace thimble::kv
