#include "runtime/session/snapshot.h"

#include "format/checksum.h"
#include "runtime/runtime.h"

namespace thimble {
namespace {

using cache::PageFormat;
using cache::Room;
using kernels::kPageSlots;

SnapshotHead describe(const Session& session) {
  const cache::Shape& shape = session.cache().shape();
  return {.model_identity = session.runtime().model().identity(),
          .cache_type = uint32_t{shape.options.tiered ? THIMBLE_CACHE_TIERED : THIMBLE_CACHE_FP16},
          .policy = static_cast<uint32_t>(shape.options.policy),
          .evict_ratio = shape.options.evict_ratio,
          .shares_hash =
              checksum(session.cache().shares().data(), session.cache().shares().size_bytes()),
          .cache_chunks = shape.quota.chunks,
          .window_frames = session.runtime().plan().settings.window_frames};
}

Status check_match(const SnapshotHead& saved, const Session& session) {
  const SnapshotHead ours = describe(session);
  const auto differs = [](const char* reason) { return Status{Code::mismatch, reason}; };
  if (saved.model_identity != ours.model_identity)
    return differs("the session was saved with another model");
  if (saved.cache_type != ours.cache_type) {
    return differs(saved.cache_type == THIMBLE_CACHE_FP16
                       ? "the session was saved with another cache type: fp16"
                       : "the session was saved with another cache type: tiered");
  }
  if (saved.policy != ours.policy)
    return differs("the session was saved with another eviction policy");
  if (saved.evict_ratio != ours.evict_ratio)
    return differs("the session was saved with another eviction ratio");
  if (saved.shares_hash != ours.shares_hash)
    return differs("the session was saved with other layer shares");
  if (saved.window_frames != ours.window_frames) {
    return differs(saved.window_frames == 0
                       ? "the session was saved with no window of frames"
                       : "the session was saved with another window of frames");
  }
  if (saved.cache_chunks == ours.cache_chunks) return {};
  Status status = differs("the session was saved with a cache of another size");
  const cache::Shape& shape = session.cache().shape();
  const Settings& settings = session.runtime().plan().settings;
  if (settings.stored_sessions == 0 && saved.cache_chunks >= shape.least_chunks &&
      saved.cache_chunks <= shape.most_useful_chunks()) {
    status.needed = cache_bytes_of(shape.with_chunks(static_cast<uint32_t>(saved.cache_chunks)),
                                   settings.sessions);
    status.available = cache_bytes_of(shape, settings.sessions);
  }
  return status;
}

// Whether a page could be at this place in a head's table.
bool belongs(const kernels::Page& page, const cache::Cache& cache, const cache::Head& head,
             uint32_t index) {
  const cache::Tier tier = head.tier_of(index);
  const bool last = index + 1 == head.pages().count || head.tier_of(index + 1) != tier;
  const PageFormat format = cache::format_of(page);
  const PageFormat wide = cache.shape().wide_format(head.layer());
  const bool filled =
      page.slots == page.capacity || (last && page.slots > 0 && page.slots < page.capacity);
  switch (tier) {
    case cache::pinned: return filled && format == (index == 0 ? cache::kSinkFormat : wide);
    case cache::archive:
      return filled && (format == wide || format == cache.shape().narrow_format(head.layer()));
    case cache::warm: return format == wide && page.slots > 0 && page.slots <= kPageSlots;
    case cache::hot: break;
  }
  return format == cache::kHotFormat &&
         page.slots == (last ? (cache.position() - 1) % kPageSlots + 1 : kPageSlots);
}

void transfer_format(Transfer& transfer, kernels::Page& page) {
  transfer(page.key_precision, page.value_precision, page.capacity, page.slots);
}

void transfer_slots(Transfer& transfer, const cache::LoosePage& loose) {
  kernels::Page& page = loose.record();
  transfer(page.key_scales, page.value_scales, page.scores, page.positions, page.tags);
  transfer.array(loose.data().data(), loose.data().size());
}

cache::LoosePage loose_page_for(const Session& session) {
  return {session.cache().pool(), session.runtime().engine().workspace + sizeof(SnapshotScratch)};
}

void write_pages(Transfer& out, const Session& session) {
  Room room = session.cache().room();
  out(room);
  cache::LoosePage loose = loose_page_for(session);
  session.cache().for_each_page([&](const cache::Head& head, uint32_t index) {
    if (!out.ok()) return;
    loose.fetch(head.page_id(index));
    loose.convert(cache::format_of(loose.record()));
    transfer_format(out, loose.record());
    transfer_slots(out, loose);
  });
}

void read_pages(Transfer& in, Session& session) {
  const cache::Cache& cache = session.cache();
  Room room_left;
  in(room_left);
  if (!in.check(room_left.fits_in(cache.shape().quota))) return;
  session.runtime().keeper().make_room(room_left);

  cache::LoosePage loose = loose_page_for(session);
  cache.for_each_page([&](const cache::Head& head, uint32_t index) {
    kernels::Page& page = loose.record();
    transfer_format(in, page);
    const PageFormat format = cache::format_of(page);
    if (!in.check(belongs(page, cache, head, index) && format.room().fits_in(room_left))) return;
    room_left = room_left.less(format.room());

    const uint8_t slots = page.slots;
    loose.start(format);
    page.slots = slots;
    transfer_slots(in, loose);
    head.page_id(index) = cache.pool().take(format, head.state().cursors);
    cache.pool().rewrite(head.page_id(index), page, loose.data(), head.state().cursors);
  });
  in.check(in.ok() && cache.is_sound());
}

}  // namespace

SnapshotScratch& SnapshotScratch::of(const Session& session) {
  return *reinterpret_cast<SnapshotScratch*>(session.runtime().engine().workspace);
}

Status save_session(Session& session, platform::Storage& storage) {
  THIMBLE_TRY(session.check_idle());
  session.end_aside();
  session.unpark();
  StoredSnapshot snapshot{.head = describe(session)};
  const Result<StoredSnapshot> latest = find_snapshot(storage);
  if (latest.ok()) {
    snapshot.bank = 1 - latest->bank;
    snapshot.head.sequence = latest->head.sequence + 1;
  } else if (latest.status().code == Code::unsupported) {
    return latest.status();
  }

  THIMBLE_TRY(storage.erase(snapshot.bank));
  FrameWriter body(storage, snapshot, SnapshotScratch::of(session).frames);
  session.transfer(body);
  write_pages(body, session);
  THIMBLE_TRY(body.finish());
  THIMBLE_TRY(write_snapshot_head(storage, snapshot));
  THIMBLE_TRY(storage.commit(snapshot.bank));
  // The count has started again, so a head that failed only for a moment would outrank this one.
  return latest.ok() ? Status{} : clear_bank(storage, 1 - snapshot.bank);
}

Status load_session(Session& session, platform::Storage& storage) {
  THIMBLE_TRY(session.check_idle());
  const Result<StoredSnapshot> snapshot = find_snapshot(storage);
  THIMBLE_TRY(snapshot.status());
  THIMBLE_TRY(check_match(snapshot->head, session));

  // The body is read twice, so that damage is found before anything is given up for it.
  FrameBuffers& buffers = SnapshotScratch::of(session).frames;
  THIMBLE_TRY(FrameReader(storage, *snapshot, buffers).verify());
  session.reset();
  FrameReader body(storage, *snapshot, buffers);
  session.transfer(body);
  read_pages(body, session);
  if (!body.check(body.at_end())) session.reset();
  return body.status();
}

}  // namespace thimble
