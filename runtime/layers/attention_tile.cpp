#include "runtime/layers/attention_tile.h"

#include <algorithm>

#include "kernels/rotation.h"

namespace thimble {

using kernels::kPageSlots;
using kernels::kSegmentPages;

AttentionTile::QueryBuffers::QueryBuffers(Arena arena, uint32_t rows, uint32_t channels)
    : plain{rows}, pinned{rows} {
  for (kernels::Queries* queries : {&plain, &pinned}) {
    queries->floats = arena.take<float>(Purpose::workspace, uint64_t{rows} * channels);
    queries->codes = arena.take<int8_t>(Purpose::workspace, uint64_t{rows} * channels);
    queries->headers = arena.take<kernels::QueryHeader>(Purpose::workspace, rows);
  }
  bytes = arena.ledger().total_bytes();
}

// Rows of weights are an odd number of cache lines apart, so they do not compete for sets of L1.
AttentionTile::Buffers::Buffers(Arena arena, uint32_t rows, uint32_t pages, uint32_t channels)
    : weights{.rows = rows, .stride = size_t{pages} * kPageSlots + 16} {
  const uint64_t segment_rows = uint64_t{divide_up(pages, kSegmentPages)} * rows;
  weights.values = arena.take<float>(Purpose::workspace, uint64_t{rows} * weights.stride);
  mixed = arena.take<float>(Purpose::workspace, segment_rows * channels);
  for (float** buffer : {&peaks, &sums, &shares, &score_factors})
    *buffer = arena.take<float>(Purpose::workspace, segment_rows);
  bytes = arena.ledger().total_bytes();
}

uint64_t AttentionTile::query_bytes(const kv::Shape& shape, uint32_t tokens) {
  return QueryBuffers({}, tokens * shape.group, shape.channels).bytes;
}

uint64_t AttentionTile::rest_bytes(const kv::Shape& shape, uint32_t tokens, uint32_t pages) {
  return Buffers({}, tokens * shape.group, pages, shape.channels).bytes;
}

AttentionTile::AttentionTile(const kernels::KernelSet& kernels, const kv::Shape& shape,
                             const kv::Head& head, uint64_t first_position, uint32_t tokens,
                             Memory memory)
    : kernels_(kernels),
      shape_(shape),
      layer_(head.layer()),
      pages_(head.attended_pages()),
      pinned_pages_(head.pages(kv::pinned).count),
      pinned_shift_(head.is_isolated() ? 0 : head.state().pinned_shift),
      is_scored_(head.is_scored()),
      window_tokens_(first_position + tokens > head.window_tokens() ? head.window_tokens() : 0),
      first_position_(static_cast<uint32_t>(first_position)),
      group_(shape.group),
      rows_(tokens * group_),
      segments_(divide_up(pages_.count, kSegmentPages)),
      queries_(Arena(memory.queries), rows_, shape.channels),
      buffers_(Arena(memory.rest), rows_, pages_.count, shape.channels) {
  pages_.last_slots = first_position_ % kPageSlots + tokens;
}

void AttentionTile::fetch_pages(uint32_t segment) {
  fetches_ahead_ = true;
  fetch_segment(segment, true);
}

void AttentionTile::fetch_segment(uint32_t segment, bool with_values) const {
  const kernels::PageRun run = segment_pages(segment);
  const uint32_t records = std::min(2 * kSegmentPages, run.count + run.following);
  for (uint32_t index = 0; index < records; ++index) {
    fetch(reinterpret_cast<const char*>(&run[index]), offsetof(kernels::Page, positions));
  }
  for (uint32_t index = 0; index < run.count; ++index) {
    kv::PageFormat format = kv::format_of(run[index]);
    if (segment + 1 == segments_ && index + 1 == run.count) format.slots = run.last_slots;
    for (uint32_t chunk = 0; chunk < format.key_chunks(); ++chunk) {
      touch(run.memory.chunk(run[index].key_chunks[chunk]), run.memory.chunk_bytes());
    }
    for (uint32_t chunk = 0; with_values && chunk < format.value_chunks(); ++chunk) {
      touch(run.memory.chunk(run[index].value_chunks[chunk]), run.memory.chunk_bytes());
    }
  }
}

kernels::PageRun AttentionTile::segment_pages(uint32_t segment) const {
  const uint32_t first = segment * kSegmentPages;
  kernels::PageRun run = pages_.part(first, std::min(kSegmentPages, pages_.count - first));
  if (!fetches_ahead_) run.following = 0;
  return run;
}

kernels::Weights AttentionTile::weights_from(uint32_t page) const {
  return {buffers_.weights.values + size_t{page} * kPageSlots, rows_, buffers_.weights.stride};
}

void AttentionTile::load_queries(Rows queries, Rows rotations) const {
  const uint32_t size = shape_.head_size;
  const float scale =
      kernels::kLog2E / __builtin_sqrtf(static_cast<float>(size)) * shape_.attention_scale;
  // NOLINTNEXTLINE(*-member-init): read only if made.
  std::array<float, kernels::kMaxChannels> rotation_back;
  if (pinned_shift_ != 0)
    kernels::make_rotation(shape_.rope_frequencies(layer_), 0 - pinned_shift_,
                           rotation_back.data());
  // A stage is one long chain for each row. It takes all the rows, so that their chains overlap.
  const auto load = [&](const kernels::Queries& form, const float* further_rotation) {
    for (uint32_t row = 0; row < rows_; ++row) {
      const uint32_t token = row / group_;
      kv::to_stored_basis(kernels_, shape_.head_size, queries[token] + size_t{row % group_} * size,
                          {rotations[token], further_rotation},
                          form.floats + size_t{row} * shape_.channels);
    }
    for (uint32_t row = 0; row < rows_; ++row)
      kernels_.prepare_query(form, row, shape_.channels, scale);
  };
  load(queries_.plain, nullptr);
  if (pinned_shift_ != 0) load(queries_.pinned, rotation_back.data());
}

void AttentionTile::attend(uint32_t segment) const {
  weigh_slots(segment);
  kernels_.pv_product(segment_pages(segment), weights_from(segment * kSegmentPages),
                      buffers_.mixed + size_t{segment} * rows_ * shape_.channels);
}

void AttentionTile::weigh_slots(uint32_t segment) const {
  const kernels::PageRun run = segment_pages(segment);
  const uint32_t first_page = segment * kSegmentPages;
  const uint32_t shifted_end =
      pinned_shift_ != 0 ? std::max(pinned_pages_, first_page) : first_page;
  const uint32_t shifted = std::min(shifted_end - first_page, run.count);
  const kernels::Weights weights = weights_from(first_page);
  if (shifted > 0) kernels_.qk_product(run.part(0, shifted), queries_.pinned, weights);
  kernels_.qk_product(run.part(shifted, run.count - shifted), queries_.plain,
                      weights_from(first_page + shifted));
  if (window_tokens_ != 0) hide_past_window(run, weights);

  for (uint32_t row = 0; row + group_ < rows_ && segment + 1 == segments_; ++row) {
    float* newest = weights.row(row) + size_t{run.count - 1} * kPageSlots;
    // A token does not see those after it.
    std::fill(newest + first_position_ % kPageSlots + row / group_ + 1, newest + run.last_slots,
              kernels::kHiddenLogit);
  }

  const size_t first_row = size_t{segment} * rows_;
  std::fill_n(buffers_.peaks + first_row, rows_, kernels::kHiddenLogit);
  kernels_.exponentiate_logits(run, weights, buffers_.peaks + first_row, buffers_.sums + first_row);
}

// Slots leave only where a page starts, and pinned ones never do.
void AttentionTile::hide_past_window(const kernels::PageRun& run,
                                     const kernels::Weights& weights) const {
  const uint32_t tokens = rows_ / group_;
  for (uint32_t column = 0; column < run.count * kPageSlots; ++column) {
    // For the tile's last token. Whatever an empty slot holds, hiding it again does no harm.
    const uint32_t age =
        first_position_ + tokens - 1 - run[column / kPageSlots].positions[column % kPageSlots];
    if (age < window_tokens_) continue;
    const uint32_t blind_tokens = std::min(tokens - 1, age - window_tokens_) + 1;
    for (uint32_t row = (tokens - blind_tokens) * group_; row < rows_; ++row) {
      weights.row(row)[column] = kernels::kHiddenLogit;
    }
  }
}

void AttentionTile::weigh_segments() const {
  const size_t end = size_t{segments_} * rows_;
  const float score_unit = kernels::kScoreUnit / static_cast<float>(group_);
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
      buffers_.score_factors[i] = buffers_.shares[i] * score_unit;
    }
  }
}

void AttentionTile::write_output(Rows out) const {
  const uint32_t channels = shape_.channels;
  const Rows mixed{buffers_.mixed, channels};
  for (uint32_t row = 0; row < rows_; ++row)
    kernels_.blend(mixed[row], 0, mixed[row], buffers_.shares[row], channels);
  for (uint32_t first = rows_; first < segments_ * rows_; first += rows_) {
    for (uint32_t row = 0; row < rows_; ++row)
      kernels_.blend(mixed[row], 1, mixed[first + row], buffers_.shares[first + row], channels);
  }
  for (uint32_t row = 0; row < rows_; ++row) kernels_.hadamard(mixed[row], channels);
  for (uint32_t row = 0, token = 0; row < rows_; ++token) {
    for (size_t head = 0; head < group_; ++head, ++row)
      std::copy_n(mixed[row], shape_.head_size, out[token] + head * shape_.head_size);
  }
}

void AttentionTile::accumulate_scores(uint32_t segment, uint32_t tokens) const {
  // Pinned pages have no scores, and are never written to.
  const uint32_t first = std::max(segment * kSegmentPages, pinned_pages_);
  const uint32_t end = std::min((segment + 1) * kSegmentPages, pages_.count);
  if (first >= end || !is_scored_ || tokens == 0) return;
  kernels::Weights weights = weights_from(first);
  weights.rows = tokens * group_;
  kernels_.accumulate_scores(pages_.part(first, end - first), weights,
                             buffers_.score_factors + size_t{segment} * rows_, group_,
                             reduction_of(shape_.options.policy));
}

}  // namespace thimble
