#include "tools/convert/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace thimble::convert {
namespace {

double ratio(uint64_t numerator, uint64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(denominator);
}

std::map<std::string, uint64_t> bytes_by_type(const ModelBuilder& builder) {
  std::map<std::string, uint64_t> bytes;
  for (uint32_t index = 0; index < builder.model.matrices.size(); ++index) {
    bytes[schema::EnumNameWeightType(builder.model.matrices[index]->type)] +=
        builder.matrix(index).bytes();
  }
  return bytes;
}

const std::string& family_of(const schema::ModelT& model) {
  return model.family.empty() ? model.architecture : model.family;
}

std::string quality_line(const Conversion& conversion) {
  if (const std::optional<Divergence>& divergence = conversion.divergence) {
    return fmt::format("KL           {:.4f} from the source, on {} held-out tokens of text",
                       divergence->nats, divergence->tokens);
  }
  if (!conversion.builder.model.geometry)
    return "KL           not measured, since the decoder's weights are the source's";
  if (conversion.output_errors.empty())
    return "error        not measured, since no weight is an integer";
  std::vector<std::string> errors;
  errors.reserve(conversion.output_errors.size());
  for (const auto& [name, error] : conversion.output_errors)
    errors.push_back(fmt::format("{:.1f}% in {}", 100 * error, name));
  return fmt::format("error        {}, on held-out pictures", fmt::join(errors, ", "));
}

}  // namespace

std::string Report::text() const {
  const schema::ModelT& model = conversion.builder.model;
  std::vector<std::string> types;
  for (const auto& [type, size] : bytes_by_type(conversion.builder)) {
    types.push_back(fmt::format("{:.1f} MiB of {}", ratio(size, kMiB), type));
  }
  return fmt::format(
      "wrote {} in {:.0f} s: {}{}\n"
      "  size         {:.1f} MiB, with {}\n"
      "  compression  {:.2f} times, from {:.1f} MiB; {:.2f} bits a weight\n"
      "  {}\n",
      output, seconds, family_of(model),
      model.chat       ? ", with the chat format " + model.chat->name
      : model.geometry ? ""
                       : ", with no chat format",
      ratio(bytes, kMiB), fmt::join(types, " and "), ratio(conversion.source_bytes, bytes),
      ratio(conversion.source_bytes, kMiB), ratio(8 * bytes, conversion.source_weights),
      quality_line(conversion));
}

host::Json Report::json() const {
  using host::Json;
  const schema::ModelT& model = conversion.builder.model;
  const std::optional<Divergence>& divergence = conversion.divergence;
  const auto& errors = conversion.output_errors;
  return {{"output", output},
          {"name", model.name},
          {"architecture", family_of(model)},
          {"chat_format", model.chat ? Json(model.chat->name) : Json()},
          {"weights", conversion.recipe.weights()},
          {"bytes", bytes},
          {"bytes_by_type", bytes_by_type(conversion.builder)},
          {"source_bytes", conversion.source_bytes},
          {"compression", ratio(conversion.source_bytes, bytes)},
          {"bits_per_weight", ratio(8 * bytes, conversion.source_weights)},
          {"kl", divergence ? Json(divergence->nats) : Json()},
          {"kl_tokens", divergence ? divergence->tokens : 0},
          {"output_errors", errors.empty() ? Json() : Json(errors)},
          {"seconds", seconds}};
}

}  // namespace thimble::convert
