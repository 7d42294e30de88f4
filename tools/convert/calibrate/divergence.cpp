#include "tools/convert/calibrate/divergence.h"

#include <algorithm>
#include <cmath>

#include "kernels/numerics.h"
#include "tools/convert/calibrate/layer_runner.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

// The first tokens are not scored, since calibration may have started from the same prompt.
constexpr uint32_t kScoredTokens = 128;
constexpr uint32_t kUnscoredTokens = kHeldOut.tokens - kScoredTokens;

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

// What the checkpoint's head is given for each sample's scored tokens.
std::vector<FloatMatrix> exact_head_inputs(const Context& context,
                                           const std::vector<Sample>& samples, uint32_t steps) {
  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);
  LayerRunner runner(context, kHeldOut.tokens);
  for (uint32_t layer = 0; layer < context.checkpoint.config().layer_count(); ++layer) {
    context.progress.update(Stage::measuring, layer, steps);
    const FloatPart part = runner.load_decoder_layer(layer, samples, streams);
    for (size_t sample = 0; sample < streams.size(); ++sample)
      run_layer(part, sample, streams[sample]);
  }
  const FloatPart head = runner.head(streams);
  for (size_t sample = 0; sample < streams.size(); ++sample) {
    const FloatMatrix all = run_layer(head, sample, streams[sample]).inputs.at(head.groups.back());
    FloatMatrix& scored = streams[sample] = FloatMatrix(kScoredTokens, all.columns);
    std::copy_n(all[kUnscoredTokens].data(), scored.values.size(), scored.values.data());
  }
  return streams;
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

Divergence measure_divergence(const Context& context, const std::vector<Sample>& held_out,
                              ModelBuilder& builder) {
  const Config& config = context.checkpoint.config();
  const uint32_t steps = config.layer_count() + kHeldOut.sequences;
  const std::vector<FloatMatrix> inputs = exact_head_inputs(context, held_out, steps);
  const std::string head = builder.select({Role::vocabulary}).back()->name();
  const LoadedModel model(builder.seal(), 1, kHeldOut.tokens, context.threads);

  double nats = 0;
  FloatMatrix logits(kScoredTokens, config.vocabulary);
  for (uint32_t index = 0; index < kHeldOut.sequences; ++index) {
    FloatMatrix exact = exact_logits(context, head, inputs[index]);
    thimble_session* session = model.sessions().front();
    const uint32_t* tokens = held_out[index].tokens.data();
    thimble_session_reset(session);
    check(thimble_evaluate(session, tokens, kUnscoredTokens, nullptr));
    check(thimble_evaluate(session, tokens + kUnscoredTokens, kScoredTokens, logits.values.data()));
    for (uint32_t row = 0; row < kScoredTokens; ++row) {
      if (const float cap = config.logit_cap; cap != 0) {
        for (float& logit : exact[row]) logit = cap * std::tanh(logit / cap);
      }
      nats += divergence(exact[row], logits[row]);
    }
    context.progress.update(Stage::measuring, config.layer_count() + index + 1, steps);
  }
  constexpr uint32_t kTokens = kHeldOut.sequences * kScoredTokens;
  return {std::max(0.0, nats / kTokens), kTokens};
}

}  // namespace thimble::convert
