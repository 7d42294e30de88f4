#include "runtime/state/kv/window_ring.h"

#include <algorithm>
#include <array>

#include "runtime/state/kv/ageing.h"

namespace thimble::kv {
namespace {

using kernels::Page;

uint32_t warm_pages_at(uint64_t now, uint32_t window_tokens) {
  return static_cast<uint32_t>(
      std::min<uint64_t>((now - 1) / kPageSlots, ring_warm_pages(window_tokens)));
}

// Takes the pages, and fills in all but their keys and values.
void lay_out_ring(const Head& head, uint64_t now) {
  for (uint32_t left = warm_pages_at(now, head.window_tokens()); left > 0; --left)
    head.push_page(warm, head.shape().int8_format(head.layer()));
  head.push_hot_page();

  const kernels::PageRun run = head.pages();
  const uint64_t first = round_up(now, kPageSlots) - uint64_t{run.count} * kPageSlots;
  head.state().evicted_slots = first;
  for (uint64_t position = first; position < now; ++position) {
    Page& page = run[static_cast<uint32_t>((position - first) / kPageSlots)];
    page.positions[page.slots] = static_cast<uint32_t>(position);
    page.tags[page.slots++] = Tag(position, 1, Kind::text, false).bits();
  }
}

// They hold whatever the chunk held before, which may be a draft or another session's.
void clear_empty_slots(const Head& head, Page& page) {
  const std::array<float, kernels::kMaxChannels> zeros{};
  for (uint32_t slot = page.slots; slot < kPageSlots; ++slot) {
    head.pool().kernels().write_key(head.pool().memory(), page, slot, zeros.data());
    head.pool().kernels().write_value(head.pool().memory(), page, slot, zeros.data());
  }
}

uint64_t page_transfer_bytes(const Shape& shape, PageFormat format) {
  return sizeof(Page::key_scales) + sizeof(Page::value_scales) +
         uint64_t{format.chunks()} * shape.channels * kernels::kChunkBytesPerChannel;
}

}  // namespace

void slide(const Head& head) {
  if (head.count(hot) == 0) return head.push_hot_page();
  if (head.count(warm) == ring_warm_pages(head.window_tokens())) {
    uint32_t* oldest = &head.page_id(0);
    std::rotate(oldest, oldest + 1, oldest + head.count(warm));
    head.pop_page(warm);
    head.state().evicted_slots += kPageSlots;
  }
  cool_into_warm_page(head, 0);
  head.last_page(hot).slots = 0;
}

void transfer_ring(const Head& head, Transfer& transfer, uint64_t now) {
  if (now == 0) return;
  transfer.reading() ? lay_out_ring(head, now) : clear_empty_slots(head, head.last_page(hot));
  const kernels::PageRun run = head.pages();
  for (uint32_t index = 0; index < run.count; ++index) {
    Page& page = run[index];
    transfer(page.key_scales, page.value_scales);
    const PageChunks chunks = head.pool().chunks_of(page);
    for (uint32_t chunk = 0; chunk < chunks.count; ++chunk)
      transfer.array(run.memory.chunk(chunks.ids[chunk]), run.memory.chunk_bytes());
  }
}

uint64_t ring_transfer_bytes(const Shape& shape, uint64_t now) {
  uint64_t bytes = 0;
  for (uint32_t layer = 0; now > 0 && layer < shape.layers; ++layer) {
    bytes += page_transfer_bytes(shape, shape.hot_format(layer)) +
             page_transfer_bytes(shape, shape.int8_format(layer)) *
                 warm_pages_at(now, shape.layer(layer).window_tokens);
  }
  return bytes * shape.kv_heads;
}

}  // namespace thimble::kv
