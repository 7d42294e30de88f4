#include "runtime/layers/short_convolution.h"

#include <algorithm>

#include "runtime/layers/convolution.h"
#include "runtime/layers/residual.h"

namespace thimble {

void project(Matmul& matmul, const ShortConvolutionLayer& layer, Rows x, uint32_t tokens,
             const MixerRows& rows) {
  matmul.apply(Operation::qkv, x, tokens,
               {{layer.before, rows.projections},
                {layer.value, rows.projections, Combine::multiply},
                {layer.after, rows.out}});
}

void mix(Engine& engine, const ShortConvolutionLayer& layer, const Batch& batch,
         const MixerRows& rows) {
  const Timed timed(engine.profile, Operation::attention);
  const uint32_t channels = layer.convolution.channels;
  batch.for_each_sequence([&](const Sequence& sequence, uint32_t first_row, uint32_t tokens) {
    float* past = sequence.state->recurrent(rows.layer);
    const Rows inputs = rows.projections.from_row(first_row);
    for_each_token(engine, tokens, [&](uint32_t token) {
      constexpr uint32_t kPieceChannels = 256;
      std::array<float, kPieceChannels> piece;  // NOLINT(*-member-init): written before read.
      float* gates = rows.out[first_row + token];
      for (uint32_t first = 0; first < channels; first += kPieceChannels) {
        const uint32_t count = std::min(kPieceChannels, channels - first);
        fetch<true>(gates + first, count);
        ConvolutionWindow(layer.convolution, past, inputs, first, count)
            .convolve(engine.kernels, token, piece.data());
        engine.kernels.combine(Combine::multiply, gates + first, piece.data(), gates + first,
                               count);
      }
    });
    accept(layer, past, inputs, tokens - sequence.drafts);
  });
}

void accept(const ShortConvolutionLayer& layer, float* state, Rows projections, uint32_t tokens) {
  ConvolutionWindow(layer.convolution, state, projections, 0, layer.convolution.channels)
      .advance(tokens);
}

}  // namespace thimble
