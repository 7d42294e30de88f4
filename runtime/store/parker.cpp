#include "runtime/store/parker.h"

#include <algorithm>

#include "platform/port.h"

namespace thimble::store {
namespace {

using kernels::Precision;
using kv::LoosePage;
using kv::PageFormat;
using kv::PagePool;

// What a page that is left alone counts for, towards a step's bytes.
constexpr uint64_t kLookBytes = sizeof(kernels::Page);

// Adds its lifetime to a total and a maximum.
class StepTimer {
 public:
  StepTimer(uint64_t& total, uint64_t& longest) : total_(total), longest_(longest) {}
  ~StepTimer() {
    const uint64_t nanoseconds = platform::now_nanoseconds() - start_;
    total_ += nanoseconds;
    longest_ = std::max(longest_, nanoseconds);
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;

 private:
  uint64_t& total_;
  uint64_t& longest_;
  uint64_t start_ = platform::now_nanoseconds();
};

// The sinks draw too much attention to lose any precision, and the rings too much to lose more.
PageFormat parked_format(const kv::Shape& shape, const StoredPage& page, PageFormat now) {
  if (now.slots == kv::kSinkSlots) return now;
  return shape.quantized_format(page.layer,
                                page.tier == kv::archive ? Precision::int4 : Precision::int8);
}

PageFormat working_format(const kv::Shape& shape, uint32_t layer, kv::Tier tier, PageFormat now) {
  if (!shape.options.tiered) return {.slots = now.slots};
  return tier == kv::hot ? shape.hot_format(layer) : now;
}

}  // namespace

Idleness Parker::idleness(const Entry& entry) const {
  return {(platform::now_nanoseconds() - entry.used_nanoseconds) / 1'000'000, entry.uses,
          entry.bytes};
}

void Parker::count_use(Entry& entry) {
  entry.uses = std::min(recent_uses(parking_, idleness(entry)), UINT32_MAX - 1) + 1;
  entry.used_nanoseconds = platform::now_nanoseconds();
}

Status Parker::ask(Entry& entry, int32_t level) {
  if (entry.open_in != nullptr) {
    ++totals_.parking_failures;
    return {Code::wrong_state, "the session is open"};
  }
  if (level == THIMBLE_PARK_AUTO) level = level_by_age_and_size(parking_, idleness(entry));
  entry.asked_level |= static_cast<uint8_t>(level);
  return {};
}

void Parker::start_job() {
  for (Entry& entry : catalog_.entries()) {
    if (entry.kind != Entry::Kind::session || entry.open_in != nullptr) continue;
    const auto level = static_cast<uint8_t>(entry.parked_level | entry.asked_level |
                                            level_due(parking_, idleness(entry)));
    if (level == entry.parked_level || (job_ && job_->use_order < entry.use_order)) continue;
    job_.emplace(Job{&entry, entry.use_order, level, 0, PageCursor(catalog_.pool(), entry.stored)});
  }
  if (!job_) return;
  Entry& entry = *job_->entry;
  job_->bytes_before = catalog_.pool().bytes(entry.stored.own_footprint(catalog_.pool()));
  entry.altered = true;
  if ((job_->level & THIMBLE_PARK_PRECISION) == 0) return;
  entry.requantized = true;
  entry.claim = {};
}

void Parker::end_job() {
  job_->entry->parked_level = job_->level;
  ++totals_.parkings;
  totals_.bytes_before_parking += job_->bytes_before;
  totals_.bytes_after_parking +=
      catalog_.pool().bytes(job_->entry->stored.own_footprint(catalog_.pool()));
  job_.reset();
}

bool Parker::park_step() {
  const StepTimer timer(totals_.parking_nanoseconds, totals_.longest_parking_step_nanoseconds);
  if (job_ && job_->entry->use_order != job_->use_order) {
    ++totals_.parking_failures;
    job_.reset();
  }
  if (!job_) start_job();
  if (!job_) return false;
  for (uint64_t bytes = 0; bytes < parking_.step_bytes && !job_->pages.done();)
    bytes += park_page(job_->pages.next());
  if (job_->pages.done()) end_job();
  return true;
}

LoosePage Parker::fetch(uint32_t id) const {
  const PagePool& pool = catalog_.pool();
  LoosePage loose(pool, block() + LoosePage::most_data_bytes(shape_.channels));
  loose.fetch(id);
  if (pool[id].packed_bytes > 0) {
    pool.read(id, block());
    const bool intact = lz4_expand({block(), pool[id].packed_bytes}, loose.data());
    THIMBLE_ASSERT(intact);
  }
  return loose;
}

// Returns the bytes that it worked on.
uint64_t Parker::park_page(const StoredPage& page) {
  PagePool& pool = catalog_.pool();
  const bool packed = pool[page.id].packed_bytes > 0;
  const bool packing = packed || (job_->level & THIMBLE_PARK_LOSSLESS) != 0;
  const PageFormat before = kv::format_of(pool[page.id]);
  const PageFormat after =
      (job_->level & THIMBLE_PARK_PRECISION) != 0 ? parked_format(shape_, page, before) : before;
  if (pool[page.id].sharers > 0 || (after == before && packed == packing)) return kLookBytes;

  LoosePage loose = fetch(page.id);
  loose.convert(after);
  std::span<const uint8_t> data = loose.data();
  const auto chunks_for = [&](size_t bytes) {
    return divide_up(bytes, pool.memory().chunk_bytes());
  };
  if (packing) {
    const uint32_t block_bytes = lz4_compress(data, block(), scratch_);
    totals_.bytes_before_lz4 += data.size();
    totals_.bytes_after_lz4 += block_bytes > 0 ? block_bytes : data.size();
    if (block_bytes > 0 && chunks_for(block_bytes) < after.chunks()) data = {block(), block_bytes};
  }
  if (chunks_for(data.size()) <= pool.footprint_of(page.id).chunks) {
    pool.rewrite(page.id, loose.record(), data, cursors_);
  } else {
    // It packed better than it would now. INT4 pages must come first, so the rest stay as they
    // are too.
    job_->pages.skip_rest();
    ++totals_.parking_failures;
  }
  return pool.bytes(before.footprint());
}

bool Parker::unpark_step(Stream& stream) {
  const StepTimer timer(totals_.unparking_nanoseconds, totals_.longest_unparking_step_nanoseconds);
  PagePool& pool = catalog_.pool();
  session::ParkedPages& left = stream.parked;
  kv::Capacity free = catalog_.free_capacity();
  for (uint64_t bytes = 0; left.head < shape_.heads; ++left.head, left.index = 0) {
    const kv::Head head = stream.cache().head(left.head);
    for (; left.index < head.pages().count; ++left.index, bytes += kLookBytes) {
      if (bytes >= parking_.step_bytes) return false;
      const uint32_t id = head.page_id(left.index);
      const PageFormat format =
          working_format(shape_, head.layer(), head.tier_of(left.index), kv::format_of(pool[id]));
      const kv::Capacity growth = format.footprint().less(pool.footprint_of(id));
      if (growth.chunks == 0) continue;
      if (!growth.fits_in(free)) {
        catalog_.make_room(growth);
        free = catalog_.free_capacity();
      }
      free = free.less(growth);
      LoosePage loose = fetch(id);
      loose.convert(format);
      pool.rewrite(id, loose.record(), loose.data(), head.state().cursors);
      bytes += pool.bytes(format.footprint());
    }
  }
  ++totals_.unparkings;
  return true;
}

}  // namespace thimble::store
