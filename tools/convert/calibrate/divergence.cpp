#include "tools/convert/calibrate/divergence.h"

#include <algorithm>
#include <cmath>

#include "tools/convert/calibrate/layer_runner.h"
#include "tools/convert/calibrate/samples.h"
#include "tools/convert/quantize/algebra.h"

namespace thimble::convert {
namespace {

constexpr std::string_view kTask = "measuring";

// The second half of each is scored, since calibration may have started from the same prompt.
constexpr SampleShape kHeldOut = {.sequences = 4, .tokens = 128, .seed = uint64_t{1} << 32U};
constexpr uint32_t kScoredTokens = kHeldOut.tokens / 2;

double log_total(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

double divergence(std::span<const float> exact, std::span<const float> other) {
  const double exact_total = log_total(exact);
  const double shift = log_total(other) - exact_total;
  double nats = 0;
  for (size_t token = 0; token < exact.size(); ++token) {
    nats += std::exp(exact[token] - exact_total) * (exact[token] - other[token] + shift);
  }
  return nats;
}

// What the checkpoint's head is given for each sample's scored tokens.
std::vector<FloatMatrix> exact_head_inputs(const Context& context,
                                           const std::vector<Sample>& samples) {
  const uint32_t layers = context.checkpoint.config().layer_count();
  std::vector<FloatMatrix> streams = embed(context.checkpoint, samples);
  LayerRunner runner(context, kHeldOut.tokens);
  for (uint32_t layer = 0; layer < layers; ++layer) {
    context.progress.update(kTask, layers + layer, uint64_t{2} * layers);
    const FloatPart part = runner.load_decoder_layer(layer, samples, streams);
    for (size_t sample = 0; sample < streams.size(); ++sample)
      run_layer(part, sample, streams[sample]);
  }
  const FloatPart head = runner.head(streams);
  for (size_t sample = 0; sample < streams.size(); ++sample) {
    const FloatMatrix all = run_layer(head, sample, streams[sample]).inputs.at(head.groups.back());
    FloatMatrix& scored = streams[sample] = FloatMatrix(kScoredTokens, all.columns);
    std::copy_n(all[kScoredTokens].data(), scored.values.size(), scored.values.data());
  }
  return streams;
}

FloatMatrix exact_logits(const Context& context, const std::string& head,
                         const FloatMatrix& inputs) {
  const Config& config = context.checkpoint.config();
  const float cap = config.logit_cap;
  FloatMatrix logits(inputs.rows, config.vocabulary);
  for_each_piece(context.checkpoint.tensors(), head, [&](uint32_t first, const FloatMatrix& rows) {
    // This way round, it is the few inputs that are copied into strips, and not the head.
    const FloatMatrix some = multiply(rows, inputs, context.threads);
    for (uint32_t token = 0; token < some.rows; ++token) {
      for (uint32_t row = 0; row < inputs.rows; ++row) {
        const float logit = some[token][row];
        logits[row][first + token] = cap == 0 ? logit : cap * std::tanh(logit / cap);
      }
    }
  });
  return logits;
}

}  // namespace

Divergence measure_divergence(const Context& context, ModelBuilder& builder) {
  const LoadedModel model(builder.seal(), kHeldOut.sequences, kHeldOut.tokens, context.threads);
  const std::vector<Sample> samples = write_samples(
      model, context.base, kHeldOut, {},
      [&](uint64_t done, uint64_t total) { context.progress.update(kTask, done, 2 * total); });
  const auto inputs = exact_head_inputs(context, samples);
  const std::string head = builder.select({Role::vocabulary}).back()->name();

  double nats = 0;
  for (size_t index = 0; index < samples.size(); ++index) {
    const FloatMatrix exact = exact_logits(context, head, inputs[index]);
    FloatMatrix logits(kScoredTokens, exact.columns);
    thimble_session* session = model.sessions().front();
    const uint32_t* tokens = samples[index].tokens.data();
    thimble_session_reset(session);
    check(thimble_evaluate(session, tokens, kScoredTokens, nullptr));
    check(thimble_evaluate(session, tokens + kScoredTokens, kScoredTokens, logits.values.data()));
    for (uint32_t row = 0; row < kScoredTokens; ++row) {
      nats += divergence(exact[row], logits[row]);
    }
  }
  context.progress.update(kTask, 1, 1);
  constexpr uint32_t kTokens = kHeldOut.sequences * kScoredTokens;
  return {std::max(0.0, nats / kTokens), kTokens};
}

}  // namespace thimble::convert
