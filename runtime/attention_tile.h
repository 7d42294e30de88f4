#pragma once

#include <cstdint>

#include "kernels/kernels.h"
#include "runtime/cache/head.h"
#include "runtime/engine.h"

namespace thimble {

// The attention of a few consecutive tokens, all in the newest page, on one KV head.
//
// Each segment of pages has a softmax of its own, and the segments merge in order. So the bits are
// the same whether one thread takes the whole tile or several take a segment each:
//
//   load_queries;  attend each segment;  weigh_segments;  write_output and credit each segment
class AttentionTile {
 public:
  // `group` is the query heads to a KV head, and `memory` has bytes() of room.
  AttentionTile(const kernels::KernelSet& kernels, const cache::Shape& shape,
                const cache::Head& head, uint32_t group, uint32_t tokens, uint8_t* memory);

  static uint64_t bytes(uint32_t rows, uint32_t pages, uint32_t channels);

  // The queries come before RoPE, and are left rotated.
  void load_queries(Rows queries, Rows rotations) const;

  uint32_t segments() const { return segments_; }
  kernels::PageRun segment_pages(uint32_t segment) const;

  // `first_slot` is the first token's own slot in the newest page.
  void attend(uint32_t segment, uint32_t first_slot) const;
  void weigh_segments() const;
  void write_output(Rows out) const;
  void credit(uint32_t segment) const;

 private:
  struct Buffers {
    kernels::Queries queries;
    kernels::Queries pinned_queries;  // Turned back by the head's pinned shift.
    kernels::Weights weights;
    float* mixed;    // [segment][row][channel]
    float* peaks;    // [segment][row]: the largest logit...
    float* sums;     // ...the sum of the weights...
    float* shares;   // ...and what turns a weight into a probability,
    float* credits;  // or into a credit.
    uint64_t bytes;
  };

  // With null memory it only measures.
  static Buffers carve(uint8_t* memory, uint32_t rows, uint32_t pages, uint32_t channels);

  kernels::Weights weights_from(uint32_t page) const;

  const kernels::KernelSet& kernels_;
  const cache::Shape& shape_;
  kernels::PageRun pages_;
  uint32_t pinned_pages_;
  uint64_t pinned_shift_;
  uint32_t group_;
  uint32_t rows_;
  uint32_t segments_;
  Buffers buffers_;
};

}  // namespace thimble
