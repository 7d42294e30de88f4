#pragma once

#include <cstdint>

#include "kernels/kernels.h"
#include "runtime/compute/engine.h"
#include "runtime/state/kv/head.h"

namespace thimble {

// The attention of a few consecutive tokens, all in the newest page, on one KV head.
//
// Each segment of pages has a softmax of its own, and the segments merge in order. So the bits are
// the same whether one thread takes the whole tile or several take a segment each:
//
//   load_queries;  attend each segment;  weigh_segments;  write_output; score each segment
class AttentionTile {
 public:
  // The queries are each thread's own. The rest is shared, if the segments are.
  struct Memory {
    std::span<uint8_t> queries;
    std::span<uint8_t> rest;
  };
  static uint64_t query_bytes(const kv::Shape& shape, uint32_t tokens);
  static uint64_t rest_bytes(const kv::Shape& shape, uint32_t tokens, uint32_t pages);

  AttentionTile(const kernels::KernelSet& kernels, const kv::Shape& shape, const kv::Head& head,
                uint64_t first_position, uint32_t tokens, Memory memory);

  uint32_t segments() const { return segments_; }

  // For pages that this core has not just read. It fetches the first segment to be taken, and each
  // then fetches the next.
  void fetch_pages(uint32_t segment);
  void fetch_segment(uint32_t segment, bool with_values) const;  // That one alone.

  // The queries come before RoPE.
  void load_queries(Rows queries, Rows rotations) const;
  void attend(uint32_t segment) const;
  void weigh_slots(uint32_t segment) const;  // The part of attend() that scores need.
  void weigh_segments() const;
  void write_output(Rows out) const;
  void accumulate_scores(uint32_t segment, uint32_t tokens) const;  // Of its first so many.

 private:
  struct QueryBuffers {
    QueryBuffers(Arena arena, uint32_t rows, uint32_t channels);

    kernels::Queries plain;
    kernels::Queries pinned;  // Rotated back by the head's pinned shift.
    uint64_t bytes = 0;
  };

  struct Buffers {
    Buffers(Arena arena, uint32_t rows, uint32_t pages, uint32_t channels);

    kernels::Weights weights;
    float* mixed = nullptr;          // [segment][row][channel]
    float* peaks = nullptr;          // [segment][row]: the largest logit...
    float* sums = nullptr;           // ...the sum of the weights...
    float* shares = nullptr;         // ...and what turns a weight into a probability,
    float* score_factors = nullptr;  // or into a score.
    uint64_t bytes = 0;
  };

  kernels::PageRun segment_pages(uint32_t segment) const;
  kernels::Weights weights_from(uint32_t page) const;
  void hide_past_window(const kernels::PageRun& run, const kernels::Weights& weights) const;

  const kernels::KernelSet& kernels_;
  const kv::Shape& shape_;
  uint32_t layer_;
  kernels::PageRun pages_;
  uint32_t pinned_pages_;
  uint64_t pinned_shift_;
  bool is_scored_;
  bool fetches_ahead_ = false;
  uint32_t window_tokens_;   // Zero unless some slot may lie beyond it.
  uint32_t first_position_;  // Its low bits, as in a page.
  uint32_t group_;
  uint32_t rows_;
  uint32_t segments_;
  QueryBuffers queries_;
  Buffers buffers_;
};

}  // namespace thimble
