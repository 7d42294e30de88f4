#include "runtime/layers/paged_attention.h"

#include <algorithm>
#include <bit>

#include "platform/spin_lock.h"

namespace thimble {
namespace {

using kv::kPageSlots;

// Tokens that share one pass over a head's pages, and how many such tiles are sure to fit at once.
// With more threads and long heads, tiles shrink. Where room is left, they grow to kAmpleRows.
constexpr uint32_t kTileTokens = 4;
constexpr uint32_t kAmpleRows = 16;
constexpr uint32_t kPlannedTiles = 2;

// Up to this many tokens, threads may share a tile. With more heads for each thread than this,
// whole tiles keep them evenly busy, and reuse their memory.
constexpr uint32_t kSharedTileTokens = 8;
constexpr uint32_t kFewHeadsPerThread = 4;

// For one token, threads that are sure to find room for their queries.
constexpr uint32_t kPlannedLanes = 8;

// Sharing a head between threads takes a second job, which a shorter head does not repay.
constexpr uint32_t kLongestWholePages = 16;

// What attending to a head costs, in integer pages. Its queries and FP16 pages come to a few more.
constexpr uint32_t kExtraEffort = 4;

uint64_t tile_bytes(const kv::Shape& shape, uint32_t tokens, uint32_t pages) {
  return AttentionTile::query_bytes(shape, tokens) +
         AttentionTile::rest_bytes(shape, tokens, pages);
}

uint64_t one_cache_workspace_bytes(const kv::Shape& shape, uint32_t batch_tokens) {
  if (shape.layers == 0) return 0;
  const uint32_t pages = shape.table_pages();
  const uint64_t one_token = shape.kv_heads * AttentionTile::rest_bytes(shape, 1, pages) +
                             kPlannedLanes * AttentionTile::query_bytes(shape, 1);
  const uint64_t tile = tile_bytes(shape, std::min(kTileTokens, batch_tokens), pages);
  const uint64_t ranks = round_up(kv::rank_bytes(pages), kArenaAlignment);
  return std::max(one_token, kPlannedTiles * std::max(tile, ranks));
}

uint64_t one_cache_lane_bytes(const kv::Shape& shape) {
  return std::max<uint64_t>(tile_bytes(shape, 1, shape.table_pages()),
                            kv::rank_bytes(shape.table_pages()));
}

}  // namespace

uint64_t PagedAttention::workspace_bytes(const kv::Shape& shape, uint32_t batch_tokens) {
  return std::max(one_cache_workspace_bytes(shape, batch_tokens),
                  kLlamaOnly ? 0 : one_cache_workspace_bytes(shape.rings(), batch_tokens));
}

uint64_t PagedAttention::least_lane_bytes(const kv::Shape& shape) {
  return std::max(one_cache_lane_bytes(shape),
                  kLlamaOnly ? 0 : one_cache_lane_bytes(shape.rings()));
}

template <class Work>
uint64_t PagedAttention::maintain_heads(uint32_t heads, const Work& work) {
  const uint64_t start = platform::now_nanoseconds();
  engine_.share(heads, kv::rank_bytes(shape_.head_pages), [&](uint32_t head, uint8_t* workspace) {
    work(head, reinterpret_cast<kv::RankedSlot*>(workspace));
  });
  const uint64_t nanoseconds = platform::now_nanoseconds() - start;
  engine_.profile[Operation::upkeep].nanoseconds += nanoseconds;
  return nanoseconds;
}

uint64_t PagedAttention::ready(kv::Cache& cache) {
  if (!cache.renew_budgets()) return 0;
  return maintain_heads(shape_.heads,
                        [&](uint32_t head, kv::RankedSlot* ranks) { cache.trim(head, ranks); });
}

uint64_t PagedAttention::attend(const kv::Cache& cache, uint32_t layer, uint64_t first_position,
                                uint32_t tokens, const AttentionRows& rows, uint32_t drafts) {
  const uint32_t first_head = shape_.first_head(layer);
  uint64_t maintenance_nanoseconds = 0;
  for (uint32_t done = 0; done < tokens;) {
    const uint64_t position = first_position + done;
    const auto slot = static_cast<uint32_t>(position % kPageSlots);
    if (slot == 0) {
      maintenance_nanoseconds +=
          maintain_heads(shape_.kv_heads, [&](uint32_t head, kv::RankedSlot* ranks) {
            cache.maintain(first_head + head, position, ranks);
          });
    }
    const uint32_t in_page = std::min(tokens - done, kPageSlots - slot);
    attend_block({cache, first_head, position, in_page, rows.from_row(done),
                  done + in_page == tokens ? drafts : 0});
    done += in_page;
  }
  return maintenance_nanoseconds;
}

void PagedAttention::attend_again(const kv::Cache& cache, uint32_t layer, uint64_t first_position,
                                  uint32_t tokens, const AttentionRows& rows, uint32_t drafts) {
  THIMBLE_ASSERT(first_position % kPageSlots + tokens <= kPageSlots);
  const Block block{cache, shape_.first_head(layer), first_position, tokens, rows, drafts, true};
  for (uint32_t kv_head = 0; drafts > 0 && kv_head < shape_.kv_heads; ++kv_head)
    block.head(kv_head).cut_after(first_position + tokens - 1);
  attend_block(block);
}

void PagedAttention::attend_block(Block block) {
  if (engine_.profile.enabled) count_cost(block);
  const Timed timed(engine_.profile, Operation::attention);
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const uint32_t pages = block.head(kv_head).attended_pages().count;
    block.most_pages = std::max(block.most_pages, pages);
    block.effort += pages + kExtraEffort;
  }
  const uint32_t sharers = token_sharers(block);
  const uint32_t lanes = sharers > 1 ? 0 : lanes_for_few(block);
  lanes > 0 ? attend_few(block, lanes) : attend_many(block, divide_up(block.tokens, sharers));
  for (uint32_t kv_head = 0; block.drafts > 0 && kv_head < shape_.kv_heads; ++kv_head)
    block.head(kv_head).cut_after(block.position + block.sure_tokens() - 1);
}

void PagedAttention::append(const Block& block, uint32_t kv_head) const {
  const kv::Head head = block.head(kv_head);
  const Rows keys = block.rows.keys.from_column(kv_head * shape_.head_size);
  const Rows values = block.rows.values.from_column(kv_head * shape_.head_size);
  for (uint32_t token = 0; token < block.tokens; ++token) {
    fetch(keys[token], shape_.head_size);
    fetch(values[token], shape_.head_size);
  }
  for (uint32_t token = 0; token < block.tokens; ++token) {
    const uint64_t position = block.position + token;
    head.write(position, block.rows.rotations[token], keys[token], values[token]);
    if (token < block.sure_tokens())
      head.admit(block.cache.pins(), position, keys[token], values[token], block.rows.kinds[token]);
  }
}

PagedAttention::Tiling PagedAttention::tiling_for(uint32_t tokens, uint32_t pages) const {
  tokens = std::min(std::max(kTileTokens, std::bit_floor(kAmpleRows / shape_.group)), tokens);
  const auto bytes = [&] { return tile_bytes(shape_, tokens, pages); };
  while (tokens > 1 && engine_.lanes_for(bytes()) < engine_.workers->threads())
    tokens = tokens > kTileTokens ? std::bit_floor(tokens - 1) : tokens - 1;
  return {tokens, static_cast<size_t>(AttentionTile::query_bytes(shape_, tokens)),
          static_cast<size_t>(bytes())};
}

// Heads that do not divide among the threads leave one idle, so a few tokens are divided instead.
// That takes a second job, which only so many tokens repay.
uint32_t PagedAttention::token_sharers(const Block& block) const {
  const uint32_t threads = engine_.workers->threads();
  const bool gains = !kLlamaOnly && shape_.kv_heads % threads != 0 &&
                     block.tokens <= kSharedTileTokens && block.tokens > shape_.kv_heads + threads;
  return gains ? threads : 1;
}

// Threads take whole tiles, head by head, so that few heads' pages are in two cores' caches.
void PagedAttention::attend_many(const Block& block, uint32_t most_tile_tokens) const {
  if (block.appends()) {
    engine_.workers->share_evenly(
        shape_.kv_heads, platform::kMaxThreads,
        [&](uint32_t kv_head, uint32_t /*lane*/) { append(block, kv_head); });
  }

  const Tiling tiling = tiling_for(most_tile_tokens, block.most_pages);
  const uint32_t lanes = engine_.lanes_for(tiling.bytes);
  const uint32_t head_tiles = divide_up(block.tokens, tiling.tokens);

  const auto first_tile = [&](uint32_t lane) {
    uint64_t effort = uint64_t{block.effort} * head_tiles * lane / lanes;
    uint32_t tiles = 0;
    for (uint32_t kv_head = 0; kv_head < shape_.kv_heads && tiles == kv_head * head_tiles;
         ++kv_head) {
      const uint32_t tile_effort = block.head(kv_head).attended_pages().count + kExtraEffort;
      const uint64_t taken = std::min<uint64_t>(head_tiles, effort / tile_effort);
      tiles += static_cast<uint32_t>(taken);
      effort -= taken * tile_effort;
    }
    return tiles;
  };

  engine_.workers->share(lanes, first_tile, [&](uint32_t item, uint32_t lane) {
    const uint32_t kv_head = item / head_tiles;
    const uint32_t first = item % head_tiles * tiling.tokens;
    const uint32_t tokens = std::min(tiling.tokens, block.tokens - first);
    const uint32_t columns = shape_.group * shape_.head_size;
    const Rows queries = block.rows.queries.from_row(first).from_column(kv_head * columns);
    const Rows out = block.rows.out.from_row(first).from_column(kv_head * columns);

    const kv::Head head = block.head(kv_head);
    AttentionTile tile(engine_.kernels, shape_, head, block.position + first, tokens,
                       tiling.in(engine_.lane_workspace(lane, tiling.bytes)));
    if (first == 0 || item == first_tile(lane)) tile.fetch_pages(0);
    tile.load_queries(queries, block.rows.rotations.from_row(first));
    for (uint32_t token = 0; token < tokens; ++token) {
      fetch<true>(out[token], columns);
      if (first + tokens + token < block.tokens) fetch(queries[tokens + token], columns);
    }
    for (uint32_t segment = 0; segment < tile.segments(); ++segment) tile.attend(segment);
    tile.weigh_segments();
    tile.write_output(out);

    // Scores are integers, so the order in which tiles take the lock does not matter.
    const uint32_t scored = std::clamp(block.scored_tokens(), first, first + tokens) - first;
    const platform::SpinLock lock(head.state().scores_lock);
    for (uint32_t segment = 0; segment < tile.segments(); ++segment)
      tile.accumulate_scores(segment, scored);
  });
}

// Gives a lane one run of the layer's segments, as work(kv_head, first_segment, end_segment). A
// piece goes to the lane in whose portion its middle falls, or to the earlier, which starts sooner.
template <class Work>
void PagedAttention::for_own_segments(const Block& block, uint32_t lane, uint32_t lanes,
                                      const Work& work) const {
  // Long heads are bound by each core's reading. Short ones had better stay in one core's cache.
  constexpr uint32_t kWhole = platform::Portion::kWhole;
  const platform::Portion portion =
      block.most_pages > kLongestWholePages
          ? engine_.workers->portion(lane)
          : platform::Portion{kWhole * lane / lanes, kWhole * (lane + 1) / lanes};
  uint64_t effort_before = 0;
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const uint32_t pages = block.head(kv_head).attended_pages().count;
    const uint32_t piece_pages = pages > kLongestWholePages ? kernels::kSegmentPages : pages;
    uint32_t first_page = pages;
    uint32_t end_page = 0;
    for (uint32_t page = 0; page < pages; page += piece_pages) {
      const uint32_t end = std::min(pages, page + piece_pages);
      const uint32_t effort = end - page + (end == pages ? kExtraEffort : 0);
      const uint64_t middle = (2 * effort_before + effort) * kWhole - 1;
      effort_before += effort;
      if (middle < uint64_t{2} * block.effort * portion.first ||
          middle >= uint64_t{2} * block.effort * portion.end)
        continue;
      first_page = std::min(first_page, page);
      end_page = end;
    }
    if (end_page > 0)
      work(kv_head, first_page / kernels::kSegmentPages,
           divide_up(end_page, kernels::kSegmentPages));
  }
}

// Zero if attend_few() does not suit the block. It is planned for one token, and has room for more
// while the heads are short.
uint32_t PagedAttention::lanes_for_few(const Block& block) const {
  const uint32_t threads = engine_.workers->threads();
  const uint64_t shared_bytes =
      shape_.kv_heads * AttentionTile::rest_bytes(shape_, block.tokens, block.most_pages);
  const auto lanes = static_cast<uint32_t>(
      std::min<uint64_t>(threads, saturating_subtract(engine_.workspace_bytes, shared_bytes) /
                                      AttentionTile::query_bytes(shape_, block.tokens)));
  const bool gains = block.tokens <= kSharedTileTokens && lanes == threads &&
                     shape_.kv_heads <= kFewHeadsPerThread * threads;
  return block.tokens == 1 || gains ? lanes : 0;
}

// A few tokens make too few tiles to keep the threads evenly busy, so they take segments instead.
void PagedAttention::attend_few(const Block& block, uint32_t lanes) const {
  const auto rest_bytes =
      static_cast<size_t>(AttentionTile::rest_bytes(shape_, block.tokens, block.most_pages));
  const auto query_bytes = static_cast<size_t>(AttentionTile::query_bytes(shape_, block.tokens));
  const size_t shared_bytes = shape_.kv_heads * rest_bytes;
  const uint32_t columns = shape_.group * shape_.head_size;
  const auto tile_of = [=, this](uint32_t kv_head, uint32_t lane) {
    return AttentionTile(engine_.kernels, shape_, block.head(kv_head), block.position, block.tokens,
                         {{engine_.workspace + shared_bytes + lane * query_bytes, query_bytes},
                          {engine_.workspace + kv_head * rest_bytes, rest_bytes}});
  };
  const auto finish = [out = block.rows.out, columns, scored = block.scored_tokens()](
                          const AttentionTile& tile, uint32_t kv_head, uint32_t first,
                          uint32_t end) {
    if (first == 0) tile.write_output(out.from_column(kv_head * columns));
    for (uint32_t segment = first; segment < end; ++segment)
      tile.accumulate_scores(segment, scored);
  };

  engine_.workers->apportion(lanes);
  engine_.workers->run(lanes, [=, this](uint32_t lane) {
    for_own_segments(block, lane, lanes, [&](uint32_t kv_head, uint32_t first, uint32_t end) {
      AttentionTile tile = tile_of(kv_head, lane);
      const Rows queries = block.rows.queries.from_column(kv_head * columns);
      for (uint32_t token = 0; token < block.tokens; ++token) fetch(queries[token], columns);
      tile.fetch_pages(first);
      if (end == tile.segments() && block.appends()) append(block, kv_head);
      tile.load_queries(queries, block.rows.rotations);
      for (uint32_t segment = first; segment < end; ++segment) tile.attend(segment);
      if (end - first < tile.segments()) return;
      tile.weigh_segments();
      finish(tile, kv_head, first, end);
    });
  });

  // The heads that were shared can be finished now that all their segments are in.
  bool any_shared = false;
  for (uint32_t lane = 1; lane < lanes && block.most_pages > kLongestWholePages; ++lane) {
    for_own_segments(block, lane, lanes, [&](uint32_t kv_head, uint32_t first, uint32_t end) {
      const AttentionTile tile = tile_of(kv_head, 0);
      if (first == 0 || end < tile.segments()) return;
      tile.weigh_segments();
      any_shared = true;
    });
  }
  engine_.workers->run(any_shared ? lanes : 0, [=, this](uint32_t lane) {
    for_own_segments(block, lane, lanes, [&](uint32_t kv_head, uint32_t first, uint32_t end) {
      const AttentionTile tile = tile_of(kv_head, lane);
      if (end - first < tile.segments()) finish(tile, kv_head, first, end);
    });
  });
}

void PagedAttention::accept(const Block& block, uint32_t kv_head, const Tiling& tiling,
                            uint8_t* workspace) const {
  const kv::Head head = block.head(kv_head);
  const Rows keys = block.rows.keys.from_column(kv_head * shape_.head_size);
  const Rows values = block.rows.values.from_column(kv_head * shape_.head_size);
  const Rows queries = block.rows.queries.from_column(kv_head * shape_.group * shape_.head_size);
  for (uint32_t token = 0; token < block.tokens; ++token) {
    fetch(keys[token], shape_.head_size);
    fetch(queries[token], shape_.group * shape_.head_size);
  }
  for (uint32_t token = 0; token < block.tokens; ++token) {
    head.admit(block.cache.pins(), block.position + token, keys[token], values[token],
               block.rows.kinds[token]);
  }

  for (uint32_t first = 0; head.is_scored() && first < block.tokens; first += tiling.tokens) {
    const uint32_t tokens = std::min(tiling.tokens, block.tokens - first);
    const AttentionTile tile(engine_.kernels, shape_, head, block.position + first, tokens,
                             tiling.in(workspace));
    if (first == 0) tile.fetch_segment(0, false);
    tile.load_queries(queries.from_row(first), block.rows.rotations.from_row(first));
    for (uint32_t segment = 0; segment < tile.segments(); ++segment) {
      if (first == 0 && segment + 1 < tile.segments()) tile.fetch_segment(segment + 1, false);
      tile.weigh_slots(segment);
    }
    tile.weigh_segments();
    for (uint32_t segment = 0; segment < tile.segments(); ++segment)
      tile.accumulate_scores(segment, tokens);
  }
}

void PagedAttention::count_cost(const Block& block) {
  Cost& cost = engine_.profile[Operation::attention];
  for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
    const kv::Head head = block.head(kv_head);
    cost.bytes += block.cache.pool().bytes(head.footprint());
    // The block's mean token sees half of it.
    const uint64_t unseen = head.is_isolated()
                                ? block.cache.rope_origin()
                                : block.cache.pins().prefix().first + head.state().evicted_slots;
    const uint64_t slots = block.position - unseen + divide_up(block.tokens, 2U);
    cost.multiply_adds += slots * block.tokens * shape_.group * shape_.head_size * 2;
  }
}

}  // namespace thimble
