#include "tools/convert/calibrate/divergence.h"

#include <algorithm>
#include <cmath>

#include "kernels/numerics.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kMostLogits = 1U << 24U;  // At once, of each model.

struct Softmax {
  explicit Softmax(std::span<const float> logits) : weights(logits.begin(), logits.end()) {
    const auto count = static_cast<uint32_t>(logits.size());
    const float largest = fastest_kernels().maximum(logits.data(), count);
    fastest_kernels().exponentiate(weights.data(), count, largest, kernels::kLog2E);
    for (const float weight : weights) total += weight;
    log_total = largest + std::log(total);
  }

  std::vector<float> weights;
  double total = 0;
  double log_total = 0;
};

double divergence(std::span<const float> exact, std::span<const float> other) {
  const Softmax softmax(exact);
  double sum = 0;
  for (size_t token = 0; token < exact.size(); ++token)
    sum += double{softmax.weights[token]} * (exact[token] - other[token]);
  return sum / softmax.total + Softmax(other).log_total - softmax.log_total;
}

}  // namespace

FloatMatrix exact_logits(const Context& context, const std::string& head,
                         const FloatMatrix& inputs) {
  FloatMatrix logits(inputs.rows, context.checkpoint.config().vocabulary);
  for_each_piece(context.checkpoint.tensors(), head, [&](uint32_t first, const FloatMatrix& rows) {
    // This way round, it is the few inputs that are copied into strips, and not the head.
    const FloatMatrix some = multiply(rows, inputs, context.threads);
    transpose(some.values.data(), some.columns, some.rows, some.columns, &logits[0][first],
              logits.columns);
  });
  return logits;
}

Divergence measure_divergence(const Context& context, const std::vector<ExactSample>& held_out,
                              ModelBuilder& builder) {
  const Config& config = context.checkpoint.config();
  const std::string head = builder.select({Role::vocabulary}).back()->name();
  const LoadedModel model(builder.seal(), 1, held_out.front().head_inputs.rows, context.threads);
  thimble_session* session = model.sessions().front();

  Divergence sum;
  const uint32_t batch_tokens = divide_up(kMostLogits, config.vocabulary);
  uint64_t done = 0;
  for (const auto& [sample, head_inputs] : held_out) {
    thimble_session_reset(session);
    for (uint32_t first = 0; first < head_inputs.rows; first += batch_tokens) {
      FloatMatrix inputs(std::min(batch_tokens, head_inputs.rows - first), head_inputs.columns);
      std::copy_n(head_inputs[first].data(), inputs.values.size(), inputs.values.data());
      FloatMatrix exact = exact_logits(context, head, inputs);
      if (const float cap = config.logit_cap; cap != 0) {
        for (float& logit : exact.values) logit = cap * std::tanh(logit / cap);
      }
      FloatMatrix own(exact.rows, exact.columns);
      check(thimble_evaluate(session, &sample.tokens[first], own.rows, own.values.data()));
      for (uint32_t row = 0; row < own.rows; ++row) sum.nats += divergence(exact[row], own[row]);
    }
    sum.tokens += head_inputs.rows;
    context.progress.update(Stage::measuring, ++done, held_out.size());
  }
  return {std::max(0.0, sum.nats / sum.tokens), sum.tokens};
}

}  // namespace thimble::convert
