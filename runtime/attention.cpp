#include "runtime/attention.h"

#include <algorithm>

#include "platform/spin_lock.h"
#include "runtime/attention_tile.h"

namespace thimble {
namespace {

using cache::kPageSlots;

// Tokens that share one pass over a head's pages, and how many such tiles are sure to fit at once.
// With more threads and long heads, tiles shrink.
constexpr uint32_t kTileTokens = 4;
constexpr uint32_t kPlannedTiles = 2;

uint32_t group_of(const cache::Shape& shape) {
  return shape.decoder->query_heads() / shape.kv_heads;
}

}  // namespace

Attention::Attention(Engine& engine, const cache::Shape& shape)
    : engine_(engine), shape_(shape), group_(group_of(shape)) {}

uint64_t Attention::workspace_bytes(const cache::Shape& shape, uint32_t batch_tokens) {
  const auto tile_bytes = [&](uint32_t tokens) {
    return AttentionTile::bytes(tokens * group_of(shape), shape.head_pages, shape.channels);
  };
  const uint64_t rank_bytes = round_up(cache::Cache::rank_bytes(shape.head_pages), kArenaAlignment);
  return std::max({shape.kv_heads * tile_bytes(1),
                   kPlannedTiles * tile_bytes(std::min(kTileTokens, batch_tokens)),
                   kPlannedTiles * rank_bytes});
}

template <class Work>
uint64_t Attention::upkeep(uint32_t heads, const Work& work) {
  const uint64_t start = platform::now_nanoseconds();
  engine_.share(heads, cache::Cache::rank_bytes(shape_.head_pages),
                [&](uint32_t head, uint8_t* workspace) {
                  work(head, reinterpret_cast<cache::RankedSlot*>(workspace));
                });
  const uint64_t nanoseconds = platform::now_nanoseconds() - start;
  engine_.profile[Operation::upkeep].nanoseconds += nanoseconds;
  return nanoseconds;
}

uint64_t Attention::ready(cache::Cache& cache) {
  if (!cache.divide()) return 0;
  return upkeep(shape_.heads,
                [&](uint32_t head, cache::RankedSlot* ranks) { cache.trim(head, ranks); });
}

uint64_t Attention::attend(const cache::Cache& cache, uint32_t layer, uint32_t tokens,
                           const AttentionRows& rows) {
  const uint32_t first_head = layer * shape_.kv_heads;
  uint64_t upkeep_nanoseconds = 0;
  for (uint32_t done = 0; done < tokens;) {
    const uint64_t position = cache.position() + done;
    const auto slot = static_cast<uint32_t>(position % kPageSlots);
    if (slot == 0) {
      upkeep_nanoseconds += upkeep(shape_.kv_heads, [&](uint32_t head, cache::RankedSlot* ranks) {
        cache.keep_up(first_head + head, position, ranks);
      });
    }
    const uint32_t in_page = std::min(tokens - done, kPageSlots - slot);
    attend_block({cache, first_head, position, in_page, rows.from_row(done)});
    done += in_page;
  }
  return upkeep_nanoseconds;
}

void Attention::attend_block(const Block& block) {
  if (engine_.profile.enabled) count_cost(block);
  const Timed timed(engine_.profile, Operation::attention);
  uint32_t most_pages = 0;
  uint32_t all_pages = 0;
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const uint32_t pages = block.head(kv_head).pages().count;
    most_pages = std::max(most_pages, pages);
    all_pages += pages;
  }
  // One token makes too few tiles to keep the threads evenly busy, if its heads are long.
  if (block.tokens == 1 && most_pages > kernels::kSegmentPages && engine_.workers->threads() > 1) {
    attend_by_segments(block, most_pages, all_pages);
  } else {
    attend_by_tiles(block, most_pages);
  }
}

void Attention::append(const Block& block, uint32_t kv_head) const {
  const cache::Head head = block.head(kv_head);
  const size_t column = size_t{kv_head} * shape_.head_size;
  for (uint32_t token = 0; token < block.tokens; ++token) {
    head.append(block.cache.pins(), block.position + token, block.rows.rotations[token],
                block.rows.keys[token] + column, block.rows.values[token] + column);
  }
}

void Attention::attend_by_tiles(const Block& block, uint32_t most_pages) const {
  const auto tile_bytes = [&](uint32_t tokens) {
    return AttentionTile::bytes(tokens * group_, most_pages, shape_.channels);
  };
  uint32_t tile_tokens = std::min(kTileTokens, block.tokens);
  while (tile_tokens > 1 &&
         engine_.lanes_for(tile_bytes(tile_tokens)) < engine_.workers->threads()) {
    --tile_tokens;
  }
  const uint32_t head_tiles = divide_up(block.tokens, tile_tokens);
  if (head_tiles > 1) {
    engine_.workers->share(shape_.kv_heads, platform::kMaxThreads,
                           [&](uint32_t kv_head, uint32_t /*lane*/) { append(block, kv_head); });
  }

  const auto attend_tile = [&](uint32_t item, uint8_t* workspace) {
    const uint32_t kv_head = item % shape_.kv_heads;
    const uint32_t first = item / shape_.kv_heads * tile_tokens;
    const uint32_t column = kv_head * group_ * shape_.head_size;
    if (head_tiles == 1) append(block, kv_head);

    const cache::Head head = block.head(kv_head);
    const AttentionRows rows = block.rows.from_row(first);
    const AttentionTile tile(engine_.kernels, shape_, head, group_,
                             std::min(tile_tokens, block.tokens - first), workspace);
    const auto first_slot = static_cast<uint32_t>((block.position + first) % kPageSlots);
    tile.load_queries(rows.queries.from_column(column), rows.rotations);
    for (uint32_t segment = 0; segment < tile.segments(); ++segment)
      tile.attend(segment, first_slot);
    tile.weigh_segments();
    tile.write_output(rows.out.from_column(column));

    // Credits are integers, so the order in which tiles take the lock does not matter.
    const platform::SpinLock lock(head.state().scores_lock);
    for (uint32_t segment = 0; segment < tile.segments(); ++segment) tile.credit(segment);
  };
  engine_.share(head_tiles * shape_.kv_heads, tile_bytes(tile_tokens), attend_tile);
}

void Attention::attend_by_segments(const Block& block, uint32_t most_pages,
                                   uint32_t all_pages) const {
  const uint64_t tile_bytes = AttentionTile::bytes(group_, most_pages, shape_.channels);
  const auto tile_of = [&](uint32_t kv_head) {
    return AttentionTile(engine_.kernels, shape_, block.head(kv_head), group_, 1,
                         engine_.lane_workspace(kv_head, tile_bytes));
  };
  const auto column_of = [&](uint32_t kv_head) { return kv_head * group_ * shape_.head_size; };

  // A lane has one run of the layer's segments, so that it streams its pages in order, and finds
  // its own weights in its own core's cache when it comes to credit them.
  const uint32_t lanes = engine_.workers->threads();
  const auto on_own_segments = [&](const auto& work) {
    engine_.workers->run(lanes, [&](uint32_t lane) {
      uint32_t pages_before = 0;
      for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
        const AttentionTile tile = tile_of(kv_head);
        for (uint32_t segment = 0; segment < tile.segments(); ++segment) {
          const uint32_t pages = tile.segment_pages(segment).count;
          if ((pages_before + pages / 2) * lanes / all_pages == lane) work(tile, kv_head, segment);
          pages_before += pages;
        }
      }
    });
  };

  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    append(block, kv_head);
    tile_of(kv_head).load_queries(block.rows.queries.from_column(column_of(kv_head)),
                                  block.rows.rotations);
  }
  const auto slot = static_cast<uint32_t>(block.position % kPageSlots);
  on_own_segments([&](const AttentionTile& tile, uint32_t /*kv_head*/, uint32_t segment) {
    tile.attend(segment, slot);
  });
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head)
    tile_of(kv_head).weigh_segments();
  on_own_segments([&](const AttentionTile& tile, uint32_t kv_head, uint32_t segment) {
    if (segment == 0) tile.write_output(block.rows.out.from_column(column_of(kv_head)));
    tile.credit(segment);
  });
}

void Attention::count_cost(const Block& block) {
  Cost& cost = engine_.profile[Operation::attention];
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const kernels::PageRun pages = block.head(kv_head).pages();
    uint64_t slots = divide_up(block.tokens, 2U);  // The block's own, as its mean token sees them.
    for (uint32_t index = 0; index < pages.count; ++index) {
      slots += pages[index].slots;
      cost.bytes += block.cache.pool().bytes(cache::format_of(pages[index]));
    }
    cost.multiply_adds += slots * block.tokens * group_ * shape_.head_size * 2;
  }
}

}  // namespace thimble
