// How the cache stores 32 slots of one KV head, and so how attention reads them.
//
// A page is a record and some chunks. A chunk has 16 bytes for each channel, whatever it holds:
//
//   fp16 keys     8 slots   [channel][slot]
//   int8 keys    16 slots   [channel / 4][slot][channel % 4], stored plus 128
//   fp16 values   8 slots   [slot][channel]
//   int8 values  16 slots   [slot / 4][channel][slot % 4]
//   int4 values  32 slots   [slot / 8][channel][slot % 4], the first four slots in the low nibbles
//
// So a 32-bit lane is always one output: a slot for keys, a channel for values. Keys and values are
// stored after the Hadamard transform in every format, and padded to a multiple of 16 channels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "format/llama_only.h"
#include "kernels/numerics.h"

namespace thimble::kernels {

constexpr uint32_t kPageSlots = 32;
constexpr uint32_t kMaxLlamaChannels = 256;
constexpr uint32_t kMaxChannels = kLlamaOnly ? kMaxLlamaChannels : 512;
constexpr uint32_t kChunkBytesPerChannel = 16;

// Attention takes a softmax over each run of this many pages, and merges the runs in order.
constexpr uint32_t kSegmentPages = 8;

enum class Precision : uint8_t { fp16, int8, int4 };

constexpr uint32_t slots_per_chunk(Precision precision) {
  return 8U << static_cast<uint32_t>(precision);
}

// What an int4 value's nibble stands for, as an int8 code. After the Hadamard transform values are
// close to normal, and these are the Lloyd-Max levels for 64 of them over their largest.
constexpr std::array<int8_t, 16> kInt4Levels = {-122, -96, -77, -60, -45, -31, -18, -6,
                                                6,    18,  31,  45,  60,  77,  96,  122};

struct alignas(64) Page {
  // Entries past the last chunk that the page has repeat the first.
  std::array<uint32_t, 4> key_chunks;
  std::array<uint32_t, 4> value_chunks;
  Precision key_precision;
  Precision value_precision;
  uint8_t capacity;       // In slots.
  uint8_t slots;          // The first so many are live.
  uint32_t sharers;       // Holders beyond the first.
  uint32_t packed_bytes;  // Unless zero, its first chunks hold an LZ4 block, and it has no others.

  alignas(64) std::array<Half, kPageSlots> key_scales;
  std::array<Half, kPageSlots> value_scales;
  std::array<uint32_t, kPageSlots> scores;

  // The cache's own, which no kernel reads.
  std::array<uint32_t, kPageSlots> positions;
  std::array<uint32_t, kPageSlots> tags;
};
static_assert(sizeof(Page) == 576);

// Where pages live.
struct PageMemory {
  Page* pages = nullptr;
  uint8_t* chunks = nullptr;
  uint32_t channels = 0;

  uint32_t chunk_bytes() const { return channels * kChunkBytesPerChannel; }
  uint8_t* chunk(uint32_t id) const { return chunks + size_t{id} * chunk_bytes(); }

  // A slot's first channel. The comment on each gives the step to the next.
  Half* fp16_key(const Page& page, uint32_t slot) const {  // 8 halves
    return reinterpret_cast<Half*>(chunk(page.key_chunks[slot / 8])) + slot % 8;
  }
  uint8_t* int8_key(const Page& page, uint32_t slot) const {  // 64 bytes for each four channels
    return chunk(page.key_chunks[slot / 16]) + slot % 16 * 4;
  }
  Half* fp16_value(const Page& page, uint32_t slot) const {  // 1 half
    return reinterpret_cast<Half*>(chunk(page.value_chunks[slot / 8])) + slot % 8 * channels;
  }

  // Integer values are a word for each channel, which the slot shares with its neighbours.
  uint8_t* value_words(const Page& page, uint32_t slot) const {
    if (page.value_precision == Precision::int4) {
      return chunk(page.value_chunks[0]) + slot / 8 * channels * 4;
    }
    return chunk(page.value_chunks[slot / 16]) + slot % 16 / 4 * channels * 4;
  }
  static uint32_t value_shift(const Page& page, uint32_t slot) {
    return slot % 4 * 8 + (page.value_precision == Precision::int4 ? slot & 4U : 0);
  }
};

// Some of a head's pages, in the order that attention reads them.
struct PageRun {
  PageMemory memory;
  const uint32_t* ids = nullptr;
  uint32_t count = 0;
  uint32_t following = 0;            // Further ids past `count`, which a kernel may prefetch.
  uint32_t last_slots = kPageSlots;  // Slots of the last page past this many count as empty.

  Page& operator[](uint32_t index) const { return memory.pages[ids[index]]; }
  PageRun part(uint32_t first, uint32_t pages) const {
    return {memory, ids + first, pages, count + following - first - pages,
            first + pages == count ? last_slots : kPageSlots};
  }
  uint32_t live_slots(uint32_t index) const {
    const uint32_t slots = (*this)[index].slots;
    return index + 1 == count && last_slots < slots ? last_slots : slots;
  }
};

}  // namespace thimble::kernels
