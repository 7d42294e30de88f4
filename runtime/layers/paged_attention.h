#pragma once

#include <cstdint>

#include "runtime/compute/engine.h"
#include "runtime/layers/attention_tile.h"
#include "runtime/state/kv/cache.h"

namespace thimble {

// The rows of a step that attention reads and writes.
struct AttentionRows {
  Rows queries;  // Queries and keys come before RoPE.
  Rows keys;
  Rows values;
  Rows rotations;
  Rows out;
  const kv::Kind* kinds = nullptr;

  AttentionRows from_row(uint32_t token) const {
    return {queries.from_row(token),   keys.from_row(token), values.from_row(token),
            rotations.from_row(token), out.from_row(token),  kinds + token};
  }
};

// Grouped-query attention over a cache, with the cache's maintenance, spread over the threads.
class PagedAttention {
 public:
  PagedAttention(Engine& engine, const kv::Shape& shape) : engine_(engine), shape_(shape) {}

  // For a tiered cache of this shape, and for the rings beside it.
  static uint64_t workspace_bytes(const kv::Shape& shape, uint32_t batch_tokens);
  static uint64_t least_lane_bytes(const kv::Shape& shape);  // For a thread that works alone.

  // Before a step: renews the per-head budgets if that is due. Both return the nanoseconds in
  // maintenance.
  uint64_t ready(kv::Cache& cache);

  // Appends one layer's keys and values for the layer's next tokens, and attends for each. The last
  // so many may be drafts, in the page of the token before them. They leave no trace.
  uint64_t attend(const kv::Cache& cache, uint32_t layer, uint64_t first_position, uint32_t tokens,
                  const AttentionRows& rows, uint32_t drafts = 0);

  // Attends with other queries for the last of the tokens that attend() has just been given, all in
  // one page. It adds no scores, since most tokens of a prompt never come here.
  void attend_again(const kv::Cache& cache, uint32_t layer, uint64_t first_position,
                    uint32_t tokens, const AttentionRows& rows, uint32_t drafts);

  // Gives the cache what attend() would have, had its next tokens not been drafts. rows_of(layer)
  // has all of their rows but `out`. The weights are computed again: holding them
  // would take 4 bytes a slot for each draft.
  template <class RowsOf>
  void accept_drafts(const kv::Cache& cache, uint32_t tokens, const RowsOf& rows_of) const {
    if (shape_.layers == 0) return;
    const Timed timed(engine_.profile, Operation::attention);
    const Tiling tiling = tiling_for(tokens, cache.most_pages());
    engine_.share(shape_.heads, tiling.bytes, [&](uint32_t head, uint8_t* workspace) {
      const uint32_t layer = head / shape_.kv_heads;
      accept({cache, layer * shape_.kv_heads, cache.position(), tokens,
              rows_of(shape_.decoder_layer_of(layer))},
             head % shape_.kv_heads, tiling, workspace);
    });
  }

 private:
  // Some tokens of one layer that fall in one page.
  struct Block {
    const kv::Cache& cache;
    uint32_t first_head;
    uint64_t position;
    uint32_t tokens;
    AttentionRows rows;
    uint32_t drafts = 0;
    bool only_reads = false;

    uint32_t most_pages = 0;  // Of any one head.
    uint32_t effort = 0;      // Of all the heads.

    kv::Head head(uint32_t kv_head) const { return cache.head(first_head + kv_head); }
    bool appends() const { return kLlamaOnly || !only_reads; }
    uint32_t sure_tokens() const { return tokens - drafts; }
    uint32_t scored_tokens() const { return appends() ? sure_tokens() : 0; }
  };

  // The tokens of a tile that one thread takes whole, and its memory.
  struct Tiling {
    uint32_t tokens;
    size_t query_bytes;
    size_t bytes;

    AttentionTile::Memory in(uint8_t* workspace) const {
      return {{workspace, query_bytes}, {workspace + query_bytes, bytes - query_bytes}};
    }
  };
  Tiling tiling_for(uint32_t tokens, uint32_t pages) const;

  template <class Work>
  uint64_t maintain_heads(uint32_t heads, const Work& work);

  void attend_block(Block block);
  void append(const Block& block, uint32_t kv_head) const;
  uint32_t token_sharers(const Block& block) const;
  void attend_many(const Block& block, uint32_t most_tile_tokens) const;
  uint32_t lanes_for_few(const Block& block) const;
  void attend_few(const Block& block, uint32_t lanes) const;
  void accept(const Block& block, uint32_t kv_head, const Tiling& tiling, uint8_t* workspace) const;
  template <class Work>
  void for_own_segments(const Block& block, uint32_t lane, uint32_t lanes, const Work& work) const;
  void count_cost(const Block& block);

  Engine& engine_;
  const kv::Shape& shape_;
};

}  // namespace thimble
