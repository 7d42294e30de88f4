#include "runtime/layers/layer_pages.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/layers/full_attention.h"
#include "runtime/state/kv/head.h"
#include "runtime/state/kv/page_pool.h"

namespace thimble {

using kernels::kPageSlots;
using kernels::Page;
using kernels::Precision;

kv::PageFormat HeadPages::Shape::format() const {
  return integers ? kv::PageFormat{Precision::int8, Precision::int8} : kv::kFp16Format;
}

uint32_t HeadPages::Shape::page_data_bytes() const {
  return format().chunks() * channels() * kernels::kChunkBytesPerChannel;
}

uint64_t HeadPages::Shape::table_bytes() const {
  return round_up(uint64_t{pages()} * sizeof(uint32_t), kArenaAlignment);
}

uint64_t HeadPages::Shape::bytes() const {
  return table_bytes() + uint64_t{pages()} * (sizeof(Page) + page_data_bytes());
}

HeadPages::HeadPages(const Shape& shape, uint8_t* memory)
    : shape_(shape), ids_(reinterpret_cast<uint32_t*>(memory)) {
  auto* records = reinterpret_cast<Page*>(memory + shape.table_bytes());
  memory_ = {records, reinterpret_cast<uint8_t*>(records + shape.pages()), shape.channels()};
}

void HeadPages::format() const {
  std::iota(ids_, ids_ + shape_.pages(), 0U);
  kv::PageChunks list{.count = shape_.format().chunks()};
  for (uint32_t index = 0; index < shape_.pages(); ++index) {
    Page& page = *new (memory_.pages + index) Page(kv::empty_page(shape_.format()));
    page.slots = kPageSlots;  // A run says where its last page ends.
    std::iota(list.ids.begin(), list.ids.end(), index * list.count);
    kv::assign_chunks(page, list);
  }
}

void HeadPages::write(const kernels::KernelSet& kernels, uint32_t index, const float* key,
                      const float* value) const {
  const kv::Slot place = slot(index);
  std::array<float, kernels::kMaxChannels> stored;  // NOLINT(*-member-init): written before read.
  kv::to_stored_basis(kernels, shape_.head_size, key, {}, stored.data());
  kernels.write_key(memory_, place.page, place.index, stored.data());
  kv::to_stored_basis(kernels, shape_.head_size, value, {}, stored.data());
  kernels.write_value(memory_, place.page, place.index, stored.data());
}

kernels::PageRun HeadPages::first(uint32_t slots) const {
  return {memory_, ids_, divide_up(slots, kPageSlots), 0, (slots - 1) % kPageSlots + 1};
}

// Each is a whole number of lines, so they lie end to end.
uint8_t* LayerPages::take_cache(Arena& arena, const HeadPages::Shape& shape, uint32_t heads) {
  const uint64_t pages = uint64_t{heads} * shape.pages();
  auto* memory = arena.take<uint8_t>(Purpose::cache_data, pages * shape.page_data_bytes());
  arena.take<kernels::Page>(Purpose::cache_slots, pages);
  arena.take<uint8_t>(Purpose::cache_index, heads * shape.table_bytes());
  return memory;
}

uint64_t LayerPages::workspace_bytes() const {
  constexpr uint32_t kPlannedLanes = 8;
  return std::min(heads, kPlannedLanes) * FullAttention::bytes(shape.head_size);
}

void LayerPages::format() const {
  for (uint32_t index = 0; index < heads; ++index) head(index).format();
}

void LayerPages::store(Engine& engine, std::span<const uint32_t> slots, Rows keys,
                       Rows values) const {
  const Timed timed(engine.profile, Operation::patch_attention);
  // Neighbouring slots share words, so threads divide the heads.
  engine.workers->share_evenly(
      heads, platform::kMaxThreads, [&](uint32_t index, uint32_t /*lane*/) {
        const HeadPages pages = head(index);
        const uint32_t column = index * shape.head_size;
        for (uint32_t row = 0; row < slots.size(); ++row) {
          constexpr uint32_t kRowsAhead = 4;
          if (row + kRowsAhead < slots.size()) {
            fetch(keys[row + kRowsAhead] + column, shape.head_size);
            fetch(values[row + kRowsAhead] + column, shape.head_size);
          }
          pages.write(engine.kernels, slots[row], keys[row] + column, values[row] + column);
        }
      });
}

void LayerPages::attend(Engine& engine, Rows queries, uint32_t count, uint32_t slots) const {
  const Timed timed(engine.profile, Operation::patch_attention);
  engine.profile[Operation::patch_attention].multiply_adds +=
      uint64_t{count} * slots * heads * shape.head_size * 2;

  // As in the matmuls around it, threads divide the rows first.
  const uint32_t groups =
      std::clamp(count / FullAttention::kTileRows, 1U, engine.workers->threads());
  const uint64_t bytes = FullAttention::bytes(shape.head_size);
  engine.share(groups * heads, bytes, [&](uint32_t item, uint8_t* workspace) {
    const uint32_t index = item % heads;
    const uint32_t first = count * (item / heads) / groups;
    const uint32_t end = count * (item / heads + 1) / groups;
    const kernels::PageRun pages = head(index).first(slots);
    Arena arena({workspace, static_cast<size_t>(bytes)});
    FullAttention(arena, engine.kernels, shape.head_size)
        .attend({&pages, 1}, queries.from_row(first).from_column(index * shape.head_size),
                end - first);
  });
}

}  // namespace thimble
