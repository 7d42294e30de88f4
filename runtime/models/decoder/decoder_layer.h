// One layer of a decoder, whatever its parts. format/layers.h has its arithmetic.
#pragma once

#include <cstdint>

#include "format/layers.h"
#include "runtime/compute/matmul.h"
#include "runtime/compute/pipeline.h"
#include "runtime/layers/batch.h"

namespace thimble {

// The most that any layer needs, and what they all multiply by.
struct LayerSizes {
  LayerSizes(const ModelFile& model, uint32_t batch_tokens);

  MatmulLimits matmul;        // With the LM head.
  uint64_t matrix_bytes = 0;  // Likewise.
  bool multiplies_by_embedding = false;
  uint32_t scratch_columns = 0;
  uint32_t held_columns = 0;      // Of a mixer's projections.
  uint32_t mixer_lane_bytes = 0;  // Of the workspace, for a thread of a recurrent mixer...
  uint32_t mixer_lanes = 0;       // ...and how many of those are worth their bytes.

 private:
  void add(const ModelFile& model, const Linear& linear, uint32_t batch_tokens);
};

// A batch on its way through the layers.
struct LayerPass {
  Matmul& matmul;
  Batch batch;
  Rows x;           // The residual stream.
  Rows embeddings;  // What it started as, if there are per-layer inputs.
  Rows scratch;     // The blocks take turns in it.
  Pipeline::Lane* lane = nullptr;

  // Leaves the mixer's result at the start of the scratch, and its projections in any `held`.
  void run_mixer(uint32_t index, Rows held = {}) const;

  // All that follows the mixer, where each token is on its own.
  void finish_layer(uint32_t index) const;
};

uint32_t mixed_columns(const schema::Decoder& decoder, uint32_t index);  // Of run_mixer's result.

// Moves a recurrent layer's state on by the drafts whose projections were held.
void accept_recurrent(Engine& engine, const schema::Decoder& decoder, uint32_t index,
                      const SequenceState& state, Rows held, uint32_t tokens);

}  // namespace thimble
