#include "runtime/cache/page_pool.h"

#include <array>
#include <cstring>

namespace thimble::cache {

using kernels::Page;

PagePool::PagePool(Arena& arena, const Shape& shape, uint32_t sessions,
                   const kernels::KernelSet& kernels)
    : kernels_(kernels),
      memory_{
          arena.take<Page>(Purpose::cache_slots, shape.quota.pages * sessions),
          arena.take<uint8_t>(Purpose::cache_data, shape.quota.chunks * sessions * shape.channels *
                                                       kernels::kChunkBytesPerChannel),
          shape.channels},
      records_(arena, Purpose::cache_index, static_cast<uint32_t>(shape.quota.pages * sessions)),
      chunks_(arena, Purpose::cache_index, static_cast<uint32_t>(shape.quota.chunks * sessions)) {}

uint32_t PagePool::take(PageFormat format, Cursors& cursors) {
  const auto take_chunks = [this](std::array<uint32_t, 4>& ids, uint32_t count,
                                  IndexPool::Cursor& cursor) {
    for (uint32_t i = 0; i < ids.size(); ++i) ids[i] = i < count ? chunks_.take(cursor) : ids[0];
  };
  const uint32_t id = records_.take(cursors.records);
  Page& page = *new (&memory_.pages[id]) Page{};
  take_chunks(page.key_chunks, format.key_chunks(), cursors.keys);
  take_chunks(page.value_chunks, format.value_chunks(), cursors.values);
  page.key_precision = format.keys;
  page.value_precision = format.values;
  page.capacity = static_cast<uint8_t>(format.slots);
  return id;
}

void PagePool::release(uint32_t id, Cursors& cursors) {
  const Page& page = memory_.pages[id];
  const PageFormat format = format_of(page);
  for (uint32_t i = 0; i < format.key_chunks(); ++i)
    chunks_.release(page.key_chunks[i], cursors.keys);
  for (uint32_t i = 0; i < format.value_chunks(); ++i)
    chunks_.release(page.value_chunks[i], cursors.values);
  records_.release(id, cursors.records);
}

void PagePool::narrow(uint32_t id, Cursors& cursors) {
  Page& page = memory_.pages[id];
  const Page wide = page;
  page.value_precision = Precision::int4;
  page.value_chunks.fill(wide.value_chunks[0]);
  // In this order, each nibble lands in a byte that has already been read.
  for (uint32_t slot = 0; slot < page.slots; ++slot) {
    kernels_.copy_value(memory_, wide, slot, page, slot);
  }
  chunks_.release(wide.value_chunks[1], cursors.values);
}

bool PagePool::copy(Slot from, Slot to) const {
  std::array<float, kernels::kMaxChannels> floats;  // NOLINT(*-member-init): written before read.
  const bool same_keys = from.page.key_precision == to.page.key_precision;
  if (same_keys && from.page.key_precision == Precision::int8) {
    const uint8_t* source = memory_.int8_key(from.page, from.index);
    uint8_t* target = memory_.int8_key(to.page, to.index);
    for (size_t offset = 0, end = memory_.chunk_bytes(); offset < end; offset += kTileBytes) {
      std::memcpy(target + offset, source + offset, 4);
    }
    to.page.key_scales[to.index] = from.page.key_scales[from.index];
  } else {
    kernels_.read_key(memory_, from.page, from.index, floats.data());
    kernels_.write_key(memory_, to.page, to.index, floats.data());
  }

  if (from.page.value_precision == Precision::fp16) {
    kernels_.read_value(memory_, from.page, from.index, floats.data());
    kernels_.write_value(memory_, to.page, to.index, floats.data());
  } else {
    kernels_.copy_value(memory_, from.page, from.index, to.page, to.index);
  }

  to.page.scores[to.index] = from.page.scores[from.index];
  to.page.positions[to.index] = from.page.positions[from.index];
  to.page.tags[to.index] = from.page.tags[from.index];
  return !same_keys || from.page.value_precision != to.page.value_precision;
}

uint64_t PagePool::bytes(PageFormat format) const {
  return sizeof(Page) + uint64_t{format.chunks()} * memory_.chunk_bytes();
}

}  // namespace thimble::cache
