#include "runtime/vision/patch_pages.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "format/vision_tables.h"
#include "runtime/cache/page_pool.h"

namespace thimble::vision {
namespace {

using kernels::kPageSlots;
using kernels::kSegmentPages;
using kernels::Page;
using kernels::Precision;

// Queries that share a pass over a head's pages. Their weights for a segment stay in L1.
constexpr uint32_t kTileRows = 16;
constexpr uint32_t kWeightStride = kSegmentPages * kPageSlots + 16;
constexpr uint32_t kPlannedLanes = 8;

cache::PageFormat page_format(const ModelFile& model) {
  const auto& layers = *model.model().vision()->encoder()->layers();
  const bool integers = std::all_of(layers.begin(), layers.end(), [&](const auto* layer) {
    return is_integer(model.matrix(layer->key()->matrix()).type);
  });
  return integers ? cache::PageFormat{Precision::int8, Precision::int8} : cache::kHotFormat;
}

}  // namespace

struct PatchPages::Buffers {
  Buffers(Arena& arena, uint32_t rows, uint32_t channels)
      : queries{rows, arena.take<float>(Purpose::workspace, uint64_t{kTileRows} * channels),
                arena.take<int8_t>(Purpose::workspace, uint64_t{kTileRows} * channels),
                arena.take<kernels::QueryHeader>(Purpose::workspace, kTileRows)},
        weights{arena.take<float>(Purpose::workspace, uint64_t{kTileRows} * kWeightStride), rows,
                kWeightStride},
        mixed(arena.take<float>(Purpose::workspace, uint64_t{kTileRows} * channels)),
        totals(arena.take<float>(Purpose::workspace, uint64_t{kTileRows} * channels)) {}

  static uint64_t bytes(uint32_t channels) {
    Arena arena;
    const Buffers measured(arena, kTileRows, channels);
    return arena.ledger().total_bytes();
  }

  kernels::Queries queries;
  kernels::Weights weights;
  float* mixed;   // [row][channel], of one segment...
  float* totals;  // ...and of all so far.
};

PatchPages::PatchPages(const ModelFile& model, uint8_t* memory)
    : memory_(memory),
      patches_(TileShape(model.encoder()).patches()),
      heads_(model.encoder().heads()),
      head_size_(model.encoder().width() / heads_),
      channels_(round_up(head_size_, 16U)),
      head_pages_(divide_up(patches_, kPageSlots)),
      format_(page_format(model)) {}

uint64_t PatchPages::table_bytes() const {
  return round_up(uint64_t{head_pages_} * sizeof(uint32_t), kArenaAlignment);
}

uint64_t PatchPages::bytes() const {
  const uint32_t data_bytes = format_.chunks() * channels_ * kernels::kChunkBytesPerChannel;
  return table_bytes() + uint64_t{heads_} * head_pages_ * (sizeof(Page) + data_bytes);
}

uint64_t PatchPages::workspace_bytes() const {
  return std::min(heads_, kPlannedLanes) * Buffers::bytes(channels_);
}

kernels::PageRun PatchPages::pages_of(uint32_t head) const {
  auto* records = reinterpret_cast<Page*>(memory_ + table_bytes());
  auto* chunks = reinterpret_cast<uint8_t*>(records + size_t{heads_} * head_pages_);
  return {{records + size_t{head} * head_pages_, chunks, channels_},
          reinterpret_cast<const uint32_t*>(memory_),
          head_pages_};
}

void PatchPages::format() const {
  auto* ids = reinterpret_cast<uint32_t*>(memory_);
  std::iota(ids, ids + head_pages_, 0U);
  cache::ChunkList list{.count = format_.chunks()};
  for (uint32_t index = 0; index < heads_ * head_pages_; ++index) {
    Page& page = *new (pages_of(0).memory.pages + index) Page(cache::empty_page(format_));
    page.slots =
        static_cast<uint8_t>(std::min(kPageSlots, patches_ - index % head_pages_ * kPageSlots));
    std::iota(list.ids.begin(), list.ids.end(), index * list.count);
    cache::assign_chunks(page, list);
  }
}

void PatchPages::to_stored_basis(const kernels::KernelSet& kernels, const float* vector,
                                 float* stored) const {
  std::fill(std::copy_n(vector, head_size_, stored), stored + channels_, 0.0F);
  kernels.hadamard(stored, channels_);
}

void PatchPages::store(Engine& engine, std::span<const uint32_t> patches, Rows keys,
                       Rows values) const {
  const Timed timed(engine.profile, Operation::patch_attention);
  const kernels::KernelSet& kernels = engine.kernels;
  // Neighbouring slots share words, so threads divide the heads.
  engine.share(heads_, channels_ * sizeof(float), [&](uint32_t head, uint8_t* workspace) {
    const kernels::PageRun pages = pages_of(head);
    auto* stored = reinterpret_cast<float*>(workspace);
    const uint32_t column = head * head_size_;
    for (uint32_t row = 0; row < patches.size(); ++row) {
      constexpr uint32_t kRowsAhead = 4;
      if (row + kRowsAhead < patches.size()) {
        fetch(keys[row + kRowsAhead] + column, head_size_);
        fetch(values[row + kRowsAhead] + column, head_size_);
      }
      Page& page = pages[patches[row] / kPageSlots];
      to_stored_basis(kernels, keys[row] + column, stored);
      kernels.write_key(pages.memory, page, patches[row] % kPageSlots, stored);
      to_stored_basis(kernels, values[row] + column, stored);
      kernels.write_value(pages.memory, page, patches[row] % kPageSlots, stored);
    }
  });
}

void PatchPages::attend(Engine& engine, Rows queries, uint32_t count) const {
  const Timed timed(engine.profile, Operation::patch_attention);
  engine.profile[Operation::patch_attention].multiply_adds +=
      uint64_t{count} * patches_ * heads_ * head_size_ * 2;

  // As in the products around it, threads divide the rows first.
  const uint32_t groups = std::clamp(count / kTileRows, 1U, engine.workers->threads());
  const uint64_t lane_bytes = Buffers::bytes(channels_);
  engine.share(groups * heads_, lane_bytes, [&](uint32_t item, uint8_t* workspace) {
    const uint32_t head = item % heads_;
    const uint32_t end = count * (item / heads_ + 1) / groups;
    for (uint32_t first = count * (item / heads_) / groups; first < end; first += kTileRows) {
      Arena arena({workspace, static_cast<size_t>(lane_bytes)});
      attend_tile(engine.kernels, head, queries.from_row(first).from_column(head * head_size_),
                  Buffers(arena, std::min(kTileRows, end - first), channels_));
    }
  });
}

// A running softmax: when a segment raises a row's peak, what came before is scaled down to match.
void PatchPages::attend_tile(const kernels::KernelSet& kernels, uint32_t head, Rows queries,
                             const Buffers& buffers) const {
  const uint32_t rows = buffers.queries.rows;
  const Rows mixed{buffers.mixed, channels_};
  const Rows totals{buffers.totals, channels_};
  const float scale = kernels::kLog2E / __builtin_sqrtf(static_cast<float>(head_size_));
  for (uint32_t row = 0; row < rows; ++row) {
    to_stored_basis(kernels, queries[row], buffers.queries.floats + size_t{row} * channels_);
    kernels.prepare_query(buffers.queries, row, channels_, scale);
  }

  std::array<float, kTileRows> peaks{};
  std::array<float, kTileRows> sums{};
  std::array<float, kTileRows> kept{};
  peaks.fill(kernels::kHiddenLogit);
  std::fill_n(totals[0], rows * channels_, 0.0F);
  for (uint32_t first = 0; first < head_pages_; first += kSegmentPages) {
    const kernels::PageRun segment =
        pages_of(head).part(first, std::min(kSegmentPages, head_pages_ - first));
    const uint32_t columns = segment.count * kPageSlots;
    kernels.match_keys(segment, buffers.queries, buffers.weights);
    for (uint32_t row = 0; row < rows; ++row) {
      const float peak = std::max(peaks[row], kernels.maximum(buffers.weights.row(row), columns));
      kept[row] = kernels::power_of_two(std::exchange(peaks[row], peak) - peak);
    }
    for (uint32_t row = 0; row < rows; ++row) {
      sums[row] = sums[row] * kept[row] +
                  kernels.exponentiate(buffers.weights.row(row), columns, peaks[row], 1);
    }
    kernels.mix_values(segment, buffers.weights, buffers.mixed);
    for (uint32_t row = 0; row < rows; ++row)
      kernels.blend(totals[row], kept[row], mixed[row], 1, channels_);
  }

  for (uint32_t row = 0; row < rows; ++row) {
    kernels.blend(totals[row], 0, totals[row], 1 / sums[row], channels_);
    kernels.hadamard(totals[row], channels_);
    std::copy_n(totals[row], head_size_, queries[row]);
  }
}

}  // namespace thimble::vision
