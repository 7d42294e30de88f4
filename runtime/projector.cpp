#include "runtime/projector.h"

#include <algorithm>

namespace thimble {
namespace {

// From this many tokens on, a product takes long enough to deal out strip by strip. Below it, each
// thread does best to stream one long run of weights.
constexpr uint32_t kManyTokens = 16;

// Tokens that a thread prepares at a time, so that two seldom write to one cache line.
constexpr uint32_t kPreparedTogether = 16;

uint32_t widest_columns(const ModelFile& model, bool integer) {
  uint32_t columns = 0;
  for (uint32_t index = 0; index < model.model().matrices()->size(); ++index) {
    const Matrix matrix = model.matrix(index);
    if (is_integer(matrix.type) == integer) columns = std::max(columns, matrix.padded_columns());
  }
  return columns;
}

uint64_t preparing_bytes(uint32_t columns) {
  return uint64_t{round_up(columns, kUnitColumns)} * sizeof(float);
}

}  // namespace

Projector::Projector(Arena& arena, Engine& engine, const ModelFile& model, uint32_t batch_tokens)
    : engine_(engine),
      buffers_{batch_tokens,
               arena.take<kernels::InputUnit>(
                   Purpose::activations,
                   uint64_t{batch_tokens} * (widest_columns(model, true) / kUnitColumns)),
               arena.take<float>(Purpose::activations, batch_tokens),
               arena.take<float>(Purpose::activations,
                                 uint64_t{batch_tokens} * widest_columns(model, false))} {}

uint64_t Projector::workspace_bytes(const ModelFile& model, uint32_t batch_tokens) {
  // More lanes than one to every two strips of the residual stream would not be worth their bytes.
  const uint32_t lanes =
      std::clamp(model.decoder().width() / (2 * kStripRows), 1U, platform::kMaxThreads);
  const uint32_t columns = std::max(widest_columns(model, true), widest_columns(model, false));
  return lanes * std::max<uint64_t>(kernels::product_workspace_bytes(batch_tokens),
                                    preparing_bytes(columns));
}

void Projector::prepare(Rows rows, const kernels::InputRecipe& recipe,
                        const kernels::Input& input) {
  const Timed timed(engine_.profile, Operation::prepare);
  const auto prepare_some = [&](uint32_t item, uint8_t* workspace) {
    const uint32_t end = std::min(input.tokens, (item + 1) * kPreparedTogether);
    for (uint32_t token = item * kPreparedTogether; token < end; ++token) {
      engine_.kernels.prepare_input(rows[token], recipe, input, token,
                                    reinterpret_cast<float*>(workspace));
    }
  };
  engine_.share(divide_up(input.tokens, kPreparedTogether), preparing_bytes(recipe.columns),
                prepare_some);
}

void Projector::project(Operation operation, Rows rows, uint32_t tokens,
                        const kernels::InputRecipe& recipe,
                        std::initializer_list<Product> products) {
  kernels::Input input{.tokens = tokens, .scales = buffers_.scales};
  uint32_t most_strips = 0;
  for (const Product& product : products) {
    if (is_integer(product.matrix.type)) {
      input.units = buffers_.units;
    } else {
      input.floats = buffers_.floats;
    }
    most_strips = std::max(most_strips, product.matrix.strips());
    engine_.profile[operation].bytes += product.matrix.bytes();
    engine_.profile[operation].multiply_adds +=
        uint64_t{tokens} * product.matrix.rows * product.matrix.columns;
  }
  prepare(rows, recipe, input);

  // An item is the same fraction of every matrix.
  const Timed timed(engine_.profile, operation);
  const uint64_t lane_bytes = kernels::product_workspace_bytes(tokens);
  const uint32_t items =
      tokens >= kManyTokens ? most_strips : std::min(most_strips, engine_.lanes_for(lane_bytes));
  engine_.share(items, lane_bytes, [&](uint32_t item, uint8_t* workspace) {
    for (const Product& product : products) {
      const uint64_t strips = product.matrix.strips();
      const kernels::StripRange range{static_cast<uint32_t>(strips * item / items),
                                      static_cast<uint32_t>(strips * (item + 1) / items)};
      engine_.kernels.multiply[static_cast<size_t>(product.matrix.type)](
          product.matrix, range, input, {product.out.values, product.out.stride, product.combine},
          workspace);
    }
  });
}

void Projector::add_to_outputs(const Matrix& matrix, const float* row,
                               const kernels::InputRecipe& recipe,
                               std::span<const uint32_t> outputs, float* out) {
  const kernels::Input input{1, buffers_.units, buffers_.scales};
  engine_.kernels.prepare_input(row, recipe, input, 0, reinterpret_cast<float*>(engine_.workspace));

  const uint64_t lane_bytes = kernels::product_workspace_bytes(1);
  const uint32_t lanes = engine_.lanes_for(lane_bytes);
  engine_.share(lanes, lane_bytes, [&](uint32_t lane, uint8_t* workspace) {
    for (size_t i = lane; i < outputs.size(); i += lanes) {
      // A strip is the least that a kernel computes.
      Matrix strip = matrix;
      strip.data = matrix.strip(outputs[i] / kStripRows);
      strip.rows = kStripRows;
      std::array<float, kStripRows> products{};
      engine_.kernels.multiply[static_cast<size_t>(matrix.type)](strip, {0, 1}, input,
                                                                 {products.data()}, workspace);
      out[outputs[i]] += products[outputs[i] % kStripRows];
    }
  });
}

}  // namespace thimble
