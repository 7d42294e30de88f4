#include "runtime/state/kv/loose_page.h"

#include <algorithm>
#include <new>

namespace thimble::kv {

using kernels::Page;

LoosePage::LoosePage(const PagePool& pool, uint8_t* scratch)
    : pool_(pool),
      memory_{reinterpret_cast<Page*>(scratch), scratch + 2 * sizeof(Page),
              pool.memory().channels} {}

void LoosePage::number_chunks() {
  PageChunks list{.count = format_of(record()).chunks()};
  for (uint32_t i = 0; i < list.count; ++i) list.ids[i] = side_ * kFp16Format.chunks() + i;
  assign_chunks(record(), list);
}

void LoosePage::start(PageFormat format) {
  new (&record()) Page(empty_page(format));
  number_chunks();
  std::ranges::fill(data(), 0);
}

void LoosePage::fetch(uint32_t id) {
  new (&record()) Page(pool_[id]);
  number_chunks();
  if (pool_[id].packed_bytes == 0) pool_.read(id, data().data());
}

void LoosePage::convert(PageFormat format) {
  const PageFormat from = format_of(record());
  if (from == format && record().slots == kPageSlots) return;
  if (from.values == Precision::fp16 && format.values == Precision::int4) {
    copy_to_other_side({format.keys, Precision::int8, format.slots});
  }
  copy_to_other_side(format);
}

void LoosePage::copy_to_other_side(PageFormat format) {
  Page& from = record();
  side_ = 1 - side_;
  start(format);
  for (Page& to = record(); to.slots < from.slots; ++to.slots) {
    copy_slot(pool_.kernels(), memory_, {from, to.slots}, {to, to.slots});
  }
}

}  // namespace thimble::kv
