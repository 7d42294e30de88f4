#include "runtime/attention_tile.h"

#include <algorithm>

#include "kernels/rotation.h"

namespace thimble {

using kernels::kPageSlots;
using kernels::kSegmentPages;

AttentionTile::Buffers AttentionTile::carve(uint8_t* memory, uint32_t rows, uint32_t pages,
                                            uint32_t channels) {
  Buffers buffers{};
  const auto take = [&]<class T>(T*& buffer, uint64_t count) {
    if (memory != nullptr) buffer = reinterpret_cast<T*>(memory + buffers.bytes);
    buffers.bytes += round_up(count * sizeof(T), kArenaAlignment);
  };
  for (kernels::Queries* queries : {&buffers.queries, &buffers.pinned_queries}) {
    queries->rows = rows;
    take(queries->floats, uint64_t{rows} * channels);
    take(queries->codes, uint64_t{rows} * channels);
    take(queries->headers, rows);
  }

  // An odd number of cache lines, so that rows do not compete for the same sets of L1.
  buffers.weights = {.rows = rows, .stride = size_t{pages} * kPageSlots + 16};
  take(buffers.weights.values, uint64_t{rows} * buffers.weights.stride);

  const uint64_t segment_rows = uint64_t{divide_up(pages, kSegmentPages)} * rows;
  take(buffers.mixed, segment_rows * channels);
  for (float** buffer : {&buffers.peaks, &buffers.sums, &buffers.shares, &buffers.credits}) {
    take(*buffer, segment_rows);
  }
  return buffers;
}

uint64_t AttentionTile::bytes(uint32_t rows, uint32_t pages, uint32_t channels) {
  return carve(nullptr, rows, pages, channels).bytes;
}

AttentionTile::AttentionTile(const kernels::KernelSet& kernels, const cache::Shape& shape,
                             const cache::Head& head, uint32_t group, uint32_t tokens,
                             uint8_t* memory)
    : kernels_(kernels),
      shape_(shape),
      pages_(head.pages()),
      pinned_pages_(head.pages(cache::pinned).count),
      pinned_shift_(head.state().pinned_shift),
      group_(group),
      rows_(tokens * group),
      segments_(divide_up(pages_.count, kSegmentPages)),
      buffers_(carve(memory, rows_, pages_.count, shape.channels)) {}

kernels::PageRun AttentionTile::segment_pages(uint32_t segment) const {
  const uint32_t first = segment * kSegmentPages;
  return pages_.part(first, std::min(kSegmentPages, pages_.count - first));
}

kernels::Weights AttentionTile::weights_from(uint32_t page) const {
  return {buffers_.weights.values + size_t{page} * kPageSlots, rows_, buffers_.weights.stride};
}

void AttentionTile::load_queries(Rows queries, Rows rotations) const {
  const uint32_t size = shape_.head_size;
  const float scale = kernels::kLog2E / __builtin_sqrtf(static_cast<float>(size));
  std::array<float, kernels::kMaxChannels> turn_back;  // NOLINT(*-member-init): read only if made.
  if (pinned_shift_ != 0) {
    const auto& turns = *shape_.decoder->rope_turns();
    kernels::make_rotation({turns.data(), turns.size()}, 0 - pinned_shift_, turn_back.data());
  }
  for (uint32_t row = 0; row < rows_; ++row) {
    float* query = queries[row / group_] + size_t{row % group_} * size;
    kernels_.rotate(query, rotations[row / group_], size / 2);
    const auto store = [&](const kernels::Queries& form, const float* extra_rotation) {
      float* stored = form.floats + size_t{row} * shape_.channels;
      std::fill(std::copy_n(query, size, stored), stored + shape_.channels, 0.0F);
      if (extra_rotation != nullptr) kernels_.rotate(stored, extra_rotation, size / 2);
      kernels_.hadamard(stored, shape_.channels);
      kernels_.prepare_query(form, row, shape_.channels, scale);
    };
    store(buffers_.queries, nullptr);
    if (pinned_shift_ != 0) store(buffers_.pinned_queries, turn_back.data());
  }
}

void AttentionTile::attend(uint32_t segment, uint32_t first_slot) const {
  const kernels::PageRun run = segment_pages(segment);
  const uint32_t first_page = segment * kSegmentPages;
  const uint32_t shifted_end =
      pinned_shift_ != 0 ? std::max(pinned_pages_, first_page) : first_page;
  const uint32_t shifted = std::min(shifted_end - first_page, run.count);
  const kernels::Weights weights = weights_from(first_page);
  if (shifted > 0) kernels_.match_keys(run.part(0, shifted), buffers_.pinned_queries, weights);
  kernels_.match_keys(run.part(shifted, run.count - shifted), buffers_.queries,
                      weights_from(first_page + shifted));

  const uint32_t columns = run.count * kPageSlots;
  const size_t first_row = size_t{segment} * rows_;
  for (uint32_t row = 0; row < rows_; ++row) {
    float* logits = weights.row(row);
    if (segment + 1 == segments_) {  // A token does not see those after it.
      float* newest = logits + columns - kPageSlots;
      std::fill(newest + first_slot + row / group_ + 1, newest + kPageSlots, kernels::kHiddenLogit);
    }
    buffers_.peaks[first_row + row] = kernels_.maximum(logits, columns);
  }
  for (uint32_t row = 0; row < rows_; ++row) {
    buffers_.sums[first_row + row] =
        kernels_.exponentiate(weights.row(row), columns, buffers_.peaks[first_row + row], 1);
  }
  kernels_.mix_values(run, weights, buffers_.mixed + first_row * shape_.channels);
}

void AttentionTile::weigh_segments() const {
  const size_t end = size_t{segments_} * rows_;
  const float credit_unit = kernels::kScoreUnit / static_cast<float>(group_);
  for (size_t row = 0; row < rows_; ++row) {
    float peak = buffers_.peaks[row];
    for (size_t i = row; i < end; i += rows_) peak = std::max(peak, buffers_.peaks[i]);
    float total = 0;
    for (size_t i = row; i < end; i += rows_) {
      buffers_.shares[i] = kernels::power_of_two(buffers_.peaks[i] - peak);
      total += buffers_.shares[i] * buffers_.sums[i];
    }
    for (size_t i = row; i < end; i += rows_) {
      buffers_.shares[i] *= 1 / total;
      buffers_.credits[i] = buffers_.shares[i] * credit_unit;
    }
  }
}

void AttentionTile::write_output(Rows out) const {
  const uint32_t channels = shape_.channels;
  for (uint32_t row = 0; row < rows_; ++row) {
    float* sum = buffers_.mixed + size_t{row} * channels;
    kernels_.blend(sum, 0, sum, buffers_.shares[row], channels);
    for (size_t i = row + rows_; i < size_t{segments_} * rows_; i += rows_) {
      kernels_.blend(sum, 1, buffers_.mixed + i * channels, buffers_.shares[i], channels);
    }
    kernels_.hadamard(sum, channels);
    std::copy_n(sum, shape_.head_size, out[row / group_] + size_t{row % group_} * shape_.head_size);
  }
}

void AttentionTile::credit(uint32_t segment) const {
  // Pinned pages have no scores, and are never written to.
  const uint32_t first = std::max(segment * kSegmentPages, pinned_pages_);
  const uint32_t end = std::min((segment + 1) * kSegmentPages, pages_.count);
  if (first >= end || !is_scored(shape_.options.policy)) return;
  kernels_.credit_slots(pages_.part(first, end - first), weights_from(first),
                        buffers_.credits + size_t{segment} * rows_, group_,
                        tally_of(shape_.options.policy));
}

}  // namespace thimble
