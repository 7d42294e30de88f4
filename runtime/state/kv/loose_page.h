#pragma once

#include <cstdint>
#include <span>

#include "runtime/state/kv/page_pool.h"

namespace thimble::kv {

// A page outside the pool, whose chunks lie side by side: the keys, and then the values.
class LoosePage {
 public:
  static constexpr uint32_t most_data_bytes(uint32_t channels) {
    return kFp16Format.chunks() * channels * kernels::kChunkBytesPerChannel;
  }
  static constexpr uint32_t scratch_bytes(uint32_t channels) {
    return 2 * (uint32_t{sizeof(kernels::Page)} + most_data_bytes(channels));
  }

  LoosePage(const PagePool& pool, uint8_t* scratch);

  // Becomes an empty page of zeros.
  void start(PageFormat format);

  // Becomes a copy of a page. If that is packed, the data is for the caller to fill in.
  void fetch(uint32_t id);

  // Requantizes, up or down, and clears the empty slots: they hold whatever the chunk held before,
  // which would compress badly and may be another session's.
  void convert(PageFormat format);

  kernels::Page& record() const { return memory_.pages[side_]; }
  std::span<uint8_t> data() const {
    return {memory_.chunk(record().key_chunks[0]),
            size_t{format_of(record()).chunks()} * memory_.chunk_bytes()};
  }

 private:
  void number_chunks();
  void copy_to_other_side(PageFormat format);

  const PagePool& pool_;
  kernels::PageMemory memory_;  // Two pages: this one, and room to convert it into.
  uint32_t side_ = 0;
};

}  // namespace thimble::kv
