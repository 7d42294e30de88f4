#include "tools/convert/write/max_size.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"

namespace thimble::convert {
namespace {

struct Choice {
  Encoding encoding;
  double error;  // Its squared error, where groups of 32 have 1.
};

constexpr std::array<Choice, 4> kLayerChoices = {{{{WeightType::int4, 128}, 1.85},
                                                  {{WeightType::int4, 64}, 1.42},
                                                  {{WeightType::int4, 32}, 1},
                                                  {{WeightType::int8}, 0.02}}};

// When a residual covers one token in so many, this share of a text is left, by Zipf's law.
constexpr std::array<std::pair<uint32_t, double>, 5> kUncoveredShares = {
    {{48, 0.42}, {24, 0.33}, {12, 0.24}, {6, 0.15}, {3, 0.07}}};

// Its sensitivity is the least sure, so it falls below its usual type only if bytes are short.
std::vector<Choice> head_choices(uint32_t vocabulary, const Recipe& recipe) {
  std::vector<Choice> choices;
  if (!recipe.is_flexible()) choices.push_back(kLayerChoices[0]);
  for (const auto& [encoding, error] : {kLayerChoices[1], kLayerChoices[2]}) {
    for (const auto& [tokens, share] : kUncoveredShares) {
      const Encoding covered = {WeightType::int4, encoding.group_columns, false, tokens};
      choices.push_back({covered, covered.residual_rows(vocabulary) > 0 ? error * share : error});
    }
    choices.push_back({{WeightType::int4, encoding.group_columns, true}, kLayerChoices[3].error});
  }
  return choices;
}

// The matrices of a group whose types are open. They get the same, so that they stream as one. The
// first choice is the smallest.
struct Claimant {
  std::vector<std::string> names;
  double sensitivity = 0;
  std::vector<Choice> choices;
  std::vector<uint64_t> bytes;  // For each.
};

Claimant claimant_of(const LinearGroup& group, double sensitivity, const Recipe& recipe) {
  const bool is_head = group.role == Role::vocabulary;
  Claimant claimant = {.choices = is_head
                                      ? head_choices(group.matrices.front().rows, recipe)
                                      : std::vector(kLayerChoices.begin(), kLayerChoices.end())};
  claimant.bytes.resize(claimant.choices.size());
  for (const SourceMatrix& matrix : group.matrices) {
    if (matrix.never_int4 || recipe.has_rule_for(group.names_of(matrix))) continue;
    claimant.names.push_back(matrix.name);
    claimant.sensitivity +=
        sensitivity * matrix.rows * group.columns / static_cast<double>(group.values());
    for (size_t at = 0; at < claimant.choices.size(); ++at) {
      const Encoding& encoding = claimant.choices[at].encoding;
      const auto bytes_of = [&](uint32_t rows) {
        return MatrixShape{encoding.type, rows, group.columns, encoding.group_columns}.bytes();
      };
      claimant.bytes[at] +=
          bytes_of(matrix.rows) + (is_head ? bytes_of(encoding.residual_rows(matrix.rows)) : 0);
    }
  }
  return claimant;
}

// From the smallest choices, takes the step that gains most for its bytes, while any fits.
std::map<std::string, Encoding> share_out(const std::vector<Claimant>& claimants,
                                          uint64_t spare_bytes) {
  std::vector<size_t> chosen(claimants.size());
  for (;;) {
    struct Step {
      double gain_per_byte = 0;
      size_t claimant = 0, choice = 0;
      uint64_t bytes = 0;
    } best;
    for (size_t at = 0; at < claimants.size(); ++at) {
      const auto& [names, sensitivity, choices, bytes] = claimants[at];
      for (size_t next = 0; next < choices.size(); ++next) {
        const uint64_t more = bytes[next] - bytes[chosen[at]];
        if (bytes[next] < bytes[chosen[at]] || more > spare_bytes) continue;
        const double gain = sensitivity * (choices[chosen[at]].error - choices[next].error);
        const double gain_per_byte = gain / static_cast<double>(more + 1);
        if (gain_per_byte > best.gain_per_byte) best = {gain_per_byte, at, next, more};
      }
    }
    if (best.gain_per_byte == 0) break;
    chosen[best.claimant] = best.choice;
    spare_bytes -= best.bytes;
  }
  std::map<std::string, Encoding> encodings;
  for (size_t at = 0; at < claimants.size(); ++at) {
    for (const std::string& name : claimants[at].names)
      encodings[name] = claimants[at].choices[chosen[at]].encoding;
  }
  return encodings;
}

}  // namespace

// Packing adds checksums, and a few fields of each layer.
uint64_t most_file_bytes(const ModelBuilder& builder) {
  const uint64_t weight_bytes = builder.buffer.weights().size();
  const uint64_t added = (weight_bytes / kChecksumBlockBytes + 1) * sizeof(uint64_t) +
                         16 * builder.model.matrices.size();
  return write_head(builder.model, weight_bytes).size() + round_up(added, kFileAlignment) +
         weight_bytes;
}

Recipe fit_recipe(const Recipe& recipe, uint64_t most_bytes, ModelBuilder& builder) {
  const auto bytes_of = [&](const Recipe& one) {
    builder.place(one);
    return most_file_bytes(builder);
  };
  const auto fits_limit = [&](const Recipe& one) { return bytes_of(one) <= most_bytes; };
  for (const char* type : {"fp16", "int8"}) {
    if (Recipe whole = recipe.over(type, 32); fits_limit(whole)) return whole;
  }

  uint32_t group = 32;
  while (group < 128 && !fits_limit(recipe.over("int4", group))) group *= 2;
  if (const uint64_t least = bytes_of(recipe.over("int4", group)); least > most_bytes) {
    fail(Exit::over_budget,
         "the model needs a --max-size of at least {} bytes ({} MiB), and was given {}", least,
         divide_up(least, kMiB), most_bytes);
  }
  return recipe.over("int4", group);
}

Recipe spend_bytes(const Recipe& recipe, const Sensitivities& sensitivities, uint64_t most_bytes,
                   ModelBuilder& builder) {
  std::vector<Claimant> claimants;
  for (const LinearGroup& group : builder.groups) {
    if (sensitivities.contains(group.name()))
      claimants.push_back(claimant_of(group, sensitivities.at(group.name()), recipe));
  }
  builder.place(recipe.with(share_out(claimants, 0)));
  uint64_t spare_bytes = most_bytes - std::min(most_bytes, most_file_bytes(builder));
  // The tables and the padding grow a little too.
  while (spare_bytes > 0) {
    Recipe tried = recipe.with(share_out(claimants, spare_bytes));
    builder.place(tried);
    const uint64_t bytes = most_file_bytes(builder);
    if (bytes <= most_bytes) return tried;
    spare_bytes -= std::min(spare_bytes, bytes - most_bytes + spare_bytes / 1024);
  }
  return recipe;
}

}  // namespace thimble::convert
