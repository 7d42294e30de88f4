#include "tools/convert/calibrate/layerwise.h"

#include <algorithm>
#include <exception>

namespace thimble::convert {
namespace {

// Null unless the rows are the input of one of the groups.
const LinearGroup* reader_of(const TappedRows& shown, const Groups& groups) {
  const auto found = std::ranges::find_if(groups, [&](const LinearGroup* group) {
    return shown.site == Site::linear_input &&
           *group->matrices.front().index == shown.linear->matrix;
  });
  return found != groups.end() ? *found : nullptr;
}

}  // namespace

void append_rows(const TappedRows& shown, uint32_t expected_rows, FloatMatrix& out,
                 const InputTransform* transform) {
  out.columns = shown.columns;
  out.values.reserve((size_t{expected_rows} + 1) * out.columns);  // Centring adds a row.
  out.values.resize(size_t{out.rows + shown.tokens} * out.columns);
  for (uint32_t token = 0; token < shown.tokens; ++token) {
    const std::span<float> row = out[out.rows++];
    std::copy_n(shown.rows[token], row.size(), row.data());
    if (transform != nullptr) apply_transform(*transform, row);
  }
}

void with_tap(const std::function<void(const TappedRows&)>& visit,
              const std::function<void(const Tap&)>& run) {
  std::exception_ptr failure;
  auto guarded = [&](const TappedRows& shown) {
    try {
      if (!failure) visit(shown);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  run({[](void* context, const TappedRows& shown) {
         (*static_cast<decltype(guarded)*>(context))(shown);
       },
       &guarded});
  if (failure) std::rethrow_exception(failure);
}

Activations run_layer(const CopiedPart& layer, size_t sample, FloatMatrix& stream) {
  Activations seen;
  uint32_t fed_rows = 0;
  const auto visit = [&](const TappedRows& shown) {
    if (const LinearGroup* group = reader_of(shown, layer.groups)) {
      InputTransform transform = shown.linear->input;
      if (layer.own_scales.contains(group)) transform.scale = layer.own_scales.at(group).data();
      append_rows(shown, stream.rows, seen.inputs[group], &transform);
    }
    if (const LinearGroup* group = reader_of(shown, layer.watched))
      append_rows(shown, stream.rows, seen.watched[group]);
    if (shown.site == Site::linear_input || shown.stack != layer.stack) return;
    if (shown.site != Site::layer_input)
      return append_rows(shown, stream.rows, seen.at[shown.site]);
    for (uint32_t token = 0; token < shown.tokens && stream.rows > 0; ++token)
      std::ranges::copy(stream[fed_rows++], shown.rows[token]);
  };
  with_tap(visit, [&](const Tap& tap) { layer.run(sample, tap); });
  stream = std::move(seen.at[Site::layer_output]);
  return seen;
}

void LayerwiseQuantizer::quantize_layer(const CopiedPart& layer) {
  for (size_t sample = 0; sample < streams_.size(); ++sample) {
    Activations seen = run_layer(layer, sample, streams_[sample]);
    for (auto& [group, inputs] : seen.inputs) add(*group, std::move(inputs));
  }
  pack(layer.groups);
}

void LayerwiseQuantizer::quantize_at_once(const CopiedPart& part) {
  const auto visit = [&](const TappedRows& shown) {
    const LinearGroup* group = reader_of(shown, part.groups);
    if (group == nullptr) return;
    FloatMatrix inputs;
    append_rows(shown, shown.tokens, inputs, &shown.linear->input);
    add(*group, std::move(inputs));
  };
  for (size_t sample = 0; sample < streams_.size(); ++sample)
    with_tap(visit, [&](const Tap& tap) { part.run(sample, tap); });
  pack(part.groups);
}

void LayerwiseQuantizer::add(const LinearGroup& copied, FloatMatrix inputs) {
  if (!packer_.builder.has_integers({&packer_.builder.group_like(copied)})) return;
  // A connector has far more columns than there are tokens to fit them to.
  const bool has_hessian =
      copied.needs_hessian || (rounding_ == Rounding::gptq && copied.role != Role::connector);
  const InputStatistics::Kind kind = {.centred = copied.input_offset != nullptr,
                                      .has_hessian = has_hessian,
                                      .has_sink = copied.role == Role::decoder_layer};
  statistics_.try_emplace(&copied, copied.columns, kind)
      .first->second.add(std::move(inputs), packer_.threads);
}

void LayerwiseQuantizer::pack(const Groups& copied) {
  for (const LinearGroup* group : copied) {
    const auto entry = statistics_.extract(group);
    if (entry) entry.mapped().finish(packer_.threads);
    packer_.pack(packer_.builder.group_like(*group), entry ? &entry.mapped() : nullptr, rounding_);
  }
}

}  // namespace thimble::convert
