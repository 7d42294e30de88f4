#pragma once

#include <cstdint>
#include <span>

#include "arena/arena.h"
#include "format/model_file.h"
#include "runtime/compute/matmul.h"
#include "runtime/compute/pipeline.h"
#include "runtime/layers/batch.h"
#include "runtime/models/decoder/decoder_layer.h"

namespace thimble {

// The forward pass of every text model. It holds one batch's activations, which last until the next
// pass.
class Decoder {
 public:
  Decoder(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens);

  static uint64_t workspace_bytes(const ModelFile& model, const kv::Shape& cache_shape,
                                  uint32_t batch_tokens);

  uint32_t hidden_size() const { return config().hidden_size(); }
  uint64_t matrix_bytes() const { return matrix_bytes_; }  // What every pass reads.
  Pipeline& pipeline() { return pipeline_; }

  // Readies a cache for a step, after which Cache::step_limit_tokens holds.
  void ready(Sequence& sequence);

  // The most tokens from `position` that a step may hold, if logits are wanted from `logits_from`.
  // A layer that shares another's cache finds it as the step left it, which suits only the last
  // page.
  uint64_t step_limit_tokens(uint64_t position, uint64_t logits_from) const;

  // Runs at most batch_tokens in all. The wanted logits come in order, a vocabulary to a row.
  // The caller then commits each sequence's tokens to its state, but for any drafts.
  //
  // Drafts can be accepted later if there is `held`: a row of held_columns() for each token, where
  // the layers leave what they would need for that.
  void forward(std::span<Sequence> sequences, float* logits, Rows held = {});
  uint32_t held_columns() const;

  // Commits drafts of the latest pass, which start at this row and follow the state's position.
  void accept_drafts(SequenceState& state, Rows held, uint32_t first_row, uint32_t tokens);

  // How much of the arena's activations a pass of this many tokens uses, from their start.
  uint64_t used_bytes(uint32_t tokens) const {
    return bytes_before_rows_ + uint64_t{tokens} * rows_.stride * sizeof(float);
  }

 private:
  Decoder(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens,
          const LayerSizes& sizes);

  const schema::Decoder& config() const { return matmul_.model().decoder(); }
  LayerPass pass_of(Matmul& matmul, std::span<Sequence> sequences, uint32_t first_row) const;
  bool takes_pipeline(const Batch& batch, Rows held);
  void run_pipeline(Sequence& whole);
  void run_stateful_layers(const LayerPass& pass, Rows held) const;  // To the last one's mixer.
  void embed_tokens(const LayerPass& pass) const;
  Rows held_by(uint32_t layer, Rows held) const {
    return held.from_column(layer * layer_held_columns_);
  }

  Matmul matmul_;
  Pipeline pipeline_;
  uint32_t layer_held_columns_;
  kv::Kind* kinds_;
  uint64_t bytes_before_rows_;
  uint64_t matrix_bytes_;
  uint32_t mixer_lane_bytes_;

  // A row has the residual stream, any copy of the embedding, the rotations and the scratch.
  uint32_t rotations_column_;
  uint32_t scratch_column_;
  Rows rows_;
};

}  // namespace thimble
