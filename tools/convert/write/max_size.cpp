#include "tools/convert/write/max_size.h"

#include <algorithm>
#include <array>

#include "format/model_file.h"
#include "runtime/compute/bisect.h"
#include "tools/convert/base/failure.h"

namespace thimble::convert {
namespace {

// In the order that they are raised to INT8. The small ones come first: they cost little, and what
// they get wrong reaches every head. Any that are not named here come last.
constexpr std::array kPromotions = {"v_proj",  "k_proj", "o_proj",   "down_proj",
                                    "up_proj", "q_proj", "gate_proj"};

// The head's second plane is worth more for its bytes than all but this many of them.
constexpr size_t kPromotionsBeforeHead = 2;

size_t promotion_step(const std::string& name) {
  return std::ranges::find_if(
             kPromotions,
             [&](const char* part) { return name.ends_with(fmt::format(".{}.weight", part)); }) -
         kPromotions.begin();
}

// Packing adds checksums, and a few fields of each layer.
uint64_t most_file_bytes(const ModelBuilder& builder) {
  const uint64_t weight_bytes = builder.buffer.weights().size();
  const uint64_t added = (weight_bytes / kChecksumBlockBytes + 1) * sizeof(uint64_t) +
                         16 * builder.model.matrices.size();
  return write_head(builder.model, weight_bytes).size() + round_up(added, kFileAlignment) +
         weight_bytes;
}

}  // namespace

Recipe fit_recipe(const Recipe& recipe, uint64_t most_bytes, ModelBuilder& builder) {
  const auto bytes_of = [&](const Recipe& one) {
    builder.place(one);
    return most_file_bytes(builder);
  };
  const auto fits_limit = [&](const Recipe& one) { return bytes_of(one) <= most_bytes; };
  for (const char* type : {"fp16", "int8"}) {
    if (Recipe whole = recipe.over(type, 32, {}); fits_limit(whole)) return whole;
  }

  uint32_t group = 32;
  while (group < 128 && !fits_limit(recipe.over("int4", group, {}))) group *= 2;
  if (const uint64_t least = bytes_of(recipe.over("int4", group, {})); least > most_bytes) {
    fail(Exit::over_budget,
         "the model needs a --max-size of at least {} bytes ({} MiB), and was given {}", least,
         divide_up(least, kMiB), most_bytes);
  }

  std::vector<std::string> rules;
  // Adds as many of these rules as fit.
  const auto add_rules = [&](const std::vector<std::string>& more) {
    const auto with_first = [&](size_t count) {
      std::vector<std::string> all = rules;
      all.insert(all.end(), more.begin(), more.begin() + static_cast<ptrdiff_t>(count));
      return all;
    };
    rules = with_first(last_passing<size_t>(0, more.size(), [&](size_t count) {
      return fits_limit(recipe.over("int4", group, with_first(count)));
    }));
  };
  for (size_t step = 0; step <= kPromotions.size(); ++step) {
    if (step == kPromotionsBeforeHead) add_rules({"lm_head=int4-fine"});
    std::vector<std::string> layers;
    for (const LinearGroup* linears : builder.select({Role::decoder_layer})) {
      for (const SourceMatrix& matrix : linears->matrices) {
        if (promotion_step(matrix.name) == step) layers.push_back(matrix.name + "=int8");
      }
    }
    add_rules(layers);
  }
  return recipe.over("int4", group, rules);
}

}  // namespace thimble::convert
