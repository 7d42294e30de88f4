#include "tests/fuzz/inspector.h"

#include <algorithm>

#include "runtime/state/kv/validation.h"
#include "runtime/store/store.h"
#include "tests/fuzz/expect.h"

namespace thimble::testing {
namespace {

struct SlotCounts {
  const kv::Pins& pins;
  uint64_t end = 0;
  uint64_t slots = 0;
  uint64_t pinned_slots = 0;
  uint64_t protected_slots = 0;

  void add(const thimble_slot& slot) {
    expect(slot.position >= end, "a head's slots are distinct, and in order");
    end = slot.position + 1;
    ++slots;
    pinned_slots += pins.contains(slot.position) ? 1 : 0;
    const bool special = slot.kind == THIMBLE_KIND_SPECIAL;
    protected_slots += special && slot.position >= pins.frames().protected_start ? 1 : 0;
  }
};

}  // namespace

Inspector::Inspector(thimble_runtime* runtime)
    : runtime_(unwrap(runtime)),
      holders_(runtime_.context().pool.capacity().pages),
      claimed_chunks_(runtime_.context().pool.capacity().chunks) {}

void Inspector::check_pool(std::span<thimble_session* const> sessions) {
  const kv::PagePool& pool = runtime_.context().pool;
  std::ranges::fill(holders_, 0);
  std::ranges::fill(claimed_chunks_, 0);
  for (const thimble_session* session : sessions) {
    if (session == nullptr) continue;
    const kv::Cache& cache = session::unwrap(session).cache();
    kv::Capacity own;
    cache.for_each_page([&](const kv::Head& head, uint32_t index) {
      ++holders_.at(head.page_id(index));
      own = own + pool.footprint_of(head.page_id(index));
    });
    const kv::Capacity fork = cache.is_forked() ? cache.shape().fork_footprint() : kv::Capacity{};
    expect(own.fits_in(cache.shape().quota + fork), "a session keeps to its quota");
  }

  kv::Capacity held;
  count_store(held);
  for (uint32_t id = 0; id < holders_.size(); ++id) {
    if (holders_[id] == 0) continue;
    expect(holders_[id] == pool[id].sharers + 1, "a page counts its holders");
    held = held + claim_chunks(id);
  }
  expect(held.fits_in(pool.taken()) && pool.taken().fits_in(held), "no page or chunk has leaked");
}

void Inspector::count_store(kv::Capacity& room) {
  const store::Store* store = runtime_.store_memory().store;
  if (store == nullptr) return;
  for (const store::Entry& entry : store->entries()) {
    for (const store::StoredSession* stored : {&entry.stored, &entry.settled}) {
      room.chunks += stored->state.chunks + stored->pages.chunks;
      for (store::PageCursor pages(runtime_.context().pool, *stored); !pages.done();)
        ++holders_.at(pages.next().id);
    }
  }
}

kv::Capacity Inspector::claim_chunks(uint32_t page_id) {
  const kernels::Page& page = runtime_.context().pool[page_id];
  const kv::Capacity room = runtime_.context().pool.footprint_of(page_id);
  const uint32_t keys = kv::format_of(page).key_chunks();
  for (uint32_t i = 0; i < room.chunks; ++i) {
    const uint32_t chunk = i < keys ? page.key_chunks[i] : page.value_chunks[i - keys];
    expect(claimed_chunks_.at(chunk)++ == 0, "a chunk belongs to one page");
  }
  return room;
}

void Inspector::check_indices(thimble_session* session, const thimble_model_info& model) {
  struct Ends {
    uint64_t frames;
    uint32_t tile_tokens;
  } ends = {session::unwrap(session).frames().statistics().frames, model.tile_tokens};
  if (ends.frames == 0) return;
  const auto visit = [](void* context, const thimble_slot* slot) {
    const Ends& end = *static_cast<Ends*>(context);
    expect(slot->kind < THIMBLE_KIND_COUNT && slot->tile_token < end.tile_tokens &&
               (slot->frame < end.frames || slot->frame == THIMBLE_NO_FRAME),
           "a slot's kind, frame and tile token exist");
  };
  expect_ok(thimble_list_slots(session, 0, 0, visit, &ends));
}

void Inspector::check_stream(thimble_session* session) {
  // Asking makes the cache take in the drafts that have been accepted.
  thimble_cache_stats stats{.struct_size = sizeof stats};
  expect_ok(thimble_cache_statistics(session, 0, &stats));
  const kv::Cache& cache = session::unwrap(session).cache();
  if (cache.is_forked()) return;  // It drops its own pages without counting them.
  const kv::Shape& shape = cache.shape();
  const kv::Pins& pins = cache.pins();
  const uint64_t now = cache.position();
  const bool is_whole = !session::unwrap(session).stream().parked.any;
  expect(now <= session::unwrap(session).statistics().position,
         "the cache is not ahead of the stream");
  expect(!is_whole || is_valid(cache), "a snapshot of it would be accepted");

  for (uint32_t index = 0; index < shape.heads; ++index) {
    SlotCounts counts{pins};
    expect_ok(thimble_list_slots(
        session, shape.decoder_layer_of(index / shape.kv_heads), index % shape.kv_heads,
        [](void* context, const thimble_slot* slot) {
          static_cast<SlotCounts*>(context)->add(*slot);
        },
        &counts));
    const kv::Head head = cache.head(index);
    expect(counts.end <= now, "no slot lies ahead");
    expect(counts.slots + head.state().evicted_slots == now, "each slot is held or was evicted");
    expect(counts.pinned_slots == std::min(pins.prefix().end, now) + pins.marked_below(now),
           "no pinned slot has left");
    expect(counts.protected_slots >= pins.frames().protected_slots, "no protected slot has left");
    expect(head.span(pins, now) <= shape.context_tokens, "a head's span is within the context");
  }
}

}  // namespace thimble::testing
