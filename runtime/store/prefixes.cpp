#include "runtime/store/prefixes.h"

#include <utility>

#include "platform/port.h"

namespace thimble::store {
namespace {

using kv::Capacity;
using kv::Head;
using kv::PagePool;
using Mode = ChunkCursor::Mode;

Entry* find_prefix(const Catalog& catalog, uint64_t PrefixClaim::*field, uint64_t value) {
  return catalog.find(Entry::Kind::prefix,
                      [&](const Entry& entry) { return entry.claim.*field == value; });
}

bool is_final(const PagePool& pool, uint32_t id, uint32_t tier) {
  return tier == kv::pinned && pool[id].slots == pool[id].capacity;
}

uint32_t share_or_clone(PagePool& pool, uint32_t id, const Head& head, uint32_t index) {
  return is_final(pool, id, head.tier_of(index)) ? pool.share(id)
                                                 : pool.clone(id, head.state().cursors);
}

// Returns the prefix's serial, or zero if there is no room for it.
uint64_t leave_state(Catalog& catalog, Stream& stream, Capacity uncommitted) {
  PagePool& pool = catalog.pool();
  const kv::Cache& cache = stream.cache();
  ByteCounter counter;
  stream.transfer(counter, cache.position());
  Capacity room = StoredSession::room_for(
      counter.bytes(), StoredSession::count_pages(cache, kv::hot), cache.shape().channels);
  cache.for_each_page([&](const Head& head, uint32_t index) {
    const uint32_t id = head.page_id(index);
    if (!is_final(pool, id, head.tier_of(index))) room = room + pool.footprint_of(id);
  });
  if (!room.fits_in(uncommitted)) return 0;
  catalog.make_room(room);

  Entry& prefix = catalog.add(Entry::Kind::prefix);
  prefix.claim = stream.claim;
  prefix.claim.serial = prefix.use_order;
  prefix.stored.state = ChunkList::take(pool, counter.bytes());
  ChunkCursor out(pool, prefix.stored.state, Mode::write);
  stream.transfer(out, cache.position());
  prefix.stored.list_pages(cache, kv::hot, [&](const Head& head, uint32_t index) {
    return share_or_clone(pool, head.page_id(index), head, index);
  });
  return prefix.claim.serial;
}

// A key is only a hash, and pages must never pass between different prompts.
uint64_t serial_if_same(const Catalog& catalog, const Entry& prefix, Stream& stream) {
  ChunkCursor comparison(catalog.pool(), prefix.stored.state, Mode::compare);
  stream.transfer_history(comparison, stream.position());
  return comparison.ok() ? prefix.claim.serial : 0;
}

void settle(Catalog& catalog, Stream& stream, Capacity uncommitted) {
  PagePool& pool = catalog.pool();
  const kv::Cache& cache = stream.cache();
  const auto find = [&] { return find_prefix(catalog, &PrefixClaim::serial, stream.claim.serial); };
  Entry* prefix = find();
  if (prefix == nullptr) return;
  catalog.touch(*prefix);

  if (prefix->settled.page_count > 0) {
    PageCursor theirs(pool, prefix->settled);
    cache.for_each_page([&](const Head& head, uint32_t index) {
      if (head.tier_of(index) != kv::pinned) return;
      pool.release(std::exchange(head.page_id(index), pool.share(theirs.next().id)),
                   head.state().cursors);
    });
    return;
  }
  const Capacity room = StoredSession::room_for(0, StoredSession::count_pages(cache, kv::pinned),
                                                cache.shape().channels);
  if (!room.fits_in(uncommitted)) return;
  catalog.make_room(room);
  if (find() == nullptr) return;
  prefix->settled.list_pages(cache, kv::pinned, [&](const Head& head, uint32_t index) {
    return pool.share(head.page_id(index));
  });
}

}  // namespace

bool start_from_prefix(Catalog& catalog, Stream& stream, uint64_t key) {
  PagePool& pool = catalog.pool();
  Entry* prefix = find_prefix(catalog, &PrefixClaim::key, key);
  if (prefix == nullptr) return false;
  catalog.touch(*prefix);
  stream.clear();

  Capacity room;
  for (PageCursor cursor(pool, prefix->stored); !cursor.done();) {
    const StoredPage page = cursor.next();
    if (!is_final(pool, page.id, page.tier)) room = room + pool.footprint_of(page.id);
  }
  catalog.make_room(room);
  if (prefix->kind != Entry::Kind::prefix) return true;  // It made way itself; the stream is empty.

  ChunkCursor in(pool, prefix->stored.state, Mode::read);
  stream.transfer(in, 0);
  THIMBLE_ASSERT(in.ok());
  PageCursor pages(pool, prefix->stored);
  stream.cache().for_each_page([&](const Head& head, uint32_t index) {
    head.page_id(index) = share_or_clone(pool, pages.next().id, head, index);
  });
  stream.claim = prefix->claim;
  return true;
}

void advance_claim(Catalog& catalog, Stream& stream, Capacity uncommitted) {
  PrefixClaim& claim = stream.claim;
  const kv::Cache& cache = stream.cache();
  if (claim.tokens == 0 || cache.position() < claim.tokens) return;

  if (claim.serial == 0 && cache.position() == claim.tokens &&
      cache.pins().only_prefix(claim.tokens)) {
    const Entry* prefix = find_prefix(catalog, &PrefixClaim::key, claim.key);
    claim.serial = prefix != nullptr ? serial_if_same(catalog, *prefix, stream)
                                     : leave_state(catalog, stream, uncommitted);
  }
  if (claim.serial == 0 || cache.pins().prefix().end != claim.tokens) {
    claim = {};
  } else if (cache.hot_start() > claim.tokens) {  // From here on no pin can extend the prefix.
    settle(catalog, stream, uncommitted);
    claim = {};
  }
}

}  // namespace thimble::store
