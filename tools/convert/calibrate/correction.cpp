#include "tools/convert/calibrate/correction.h"

#include <algorithm>
#include <utility>

#include "tools/convert/quantize/algebra.h"
#include "tools/convert/quantize/integer_products.h"

namespace thimble::convert {
namespace {

// With fewer, a fit follows mostly chance, and does not repay a second pass.
constexpr uint32_t kLeastTokensPerColumn = 3;

}  // namespace

bool Corrector::is_worthwhile(const Config& config, const ModelBuilder& builder, uint64_t tokens) {
  // The last matrix must add straight to the stream that leaves its layer, and no layer read
  // another's.
  if (config.output_norms || config.layer_scalars || config.per_layer_size != 0) return false;
  for (uint32_t layer = 0; layer < config.layer_count(); ++layer) {
    const LinearGroup* last = builder.select({Role::decoder_layer}, layer).back();
    if (config.layers[layer].kv_layer || !builder.has_integers({last}) ||
        tokens < uint64_t{kLeastTokensPerColumn} * last->columns)
      return false;
  }
  return builder.has_type(builder.select({Role::decoder_layer}), {WeightType::int4});
}

Corrector::Corrector(const Context& context, const Survey& survey,
                     const std::vector<Sample>& samples, std::vector<FloatMatrix> streams,
                     Packer& packer)
    : survey_(survey),
      samples_(samples),
      streams_(std::move(streams)),
      packer_(packer),
      runner_(context, kMostSampleTokens) {}

void Corrector::finish_layer(uint32_t layer, const std::vector<FloatMatrix>& exact) {
  const ModelBuilder& builder = packer_.builder;
  CopiedPart part = runner_.load_integer_layer(layer, samples_, streams_, survey_, &builder);
  const LinearGroup* down = part.groups.back();
  const LinearGroup* gate_and_up = part.groups[part.groups.size() - 2];
  part.groups = {down};
  part.watched = {gate_and_up, down};

  InputStatistics statistics(
      down->columns,
      {.has_hessian = true, .has_sink = true, .error_columns = down->matrices.front().rows});
  std::vector<FloatMatrix> down_inputs;
  for (size_t sample = 0; sample < streams_.size(); ++sample) {
    FloatMatrix& stream = streams_[sample];
    Activations own = run_layer(part, sample, stream);
    fastest_kernels().blend(stream.values.data(), -1, exact[sample].values.data(), 1,
                            static_cast<uint32_t>(stream.values.size()));
    statistics.add(std::move(own.inputs.at(down)), packer_.threads, std::move(stream));
    // Back to before the feed-forward block, whose output is about to change.
    stream = std::move(own.watched.at(gate_and_up));
    down_inputs.push_back(std::move(own.watched.at(down)));
  }
  statistics.finish(packer_.threads);

  const LinearGroup& group = builder.group_like(*down);
  packer_.pack(group, &statistics, Rounding::gptq);
  for (size_t sample = 0; sample < streams_.size(); ++sample) {
    add_linear(builder.matrix(*group.matrices.front().index),
               {group.columns, group.input_scale->data()}, down_inputs[sample], streams_[sample],
               packer_.threads);
  }
}

}  // namespace thimble::convert
