#include "runtime/layers/residual.h"

namespace thimble {

void add_output(Matmul& matmul, Operation operation, const BlockOutput& output, Rows scratch,
                Rows x, uint32_t tokens) {
  const bool normed = !kLlamaOnly && output.norm != nullptr;
  const Rows results = normed ? scratch.from_column(output.result_column()) : x;
  matmul.apply(operation, scratch, tokens,
               {{output.linear, results, normed ? Combine::store : Combine::add}});
  if (!normed) return;

  Engine& engine = matmul.engine();
  const Timed timed(engine.profile, operation);
  const uint32_t size = matmul.model().decoder().hidden_size();
  const float epsilon = matmul.model().decoder().norm_epsilon();
  for_each_token(engine, tokens, [&](uint32_t token) {
    fetch(results[token], size);
    fetch(output.norm, size);
    rms_norm(engine.kernels, results[token], size, epsilon, output.norm);
    engine.kernels.blend(x[token], 1, results[token], 1, size);
  });
}

}  // namespace thimble
