// Fitting a file to a size: that of --max-size, or the default's own.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

// What each group of the layers, and the head, adds to the KL as int4:32. They go by the groups'
// names, and only the ratios count.
using Sensitivities = std::map<std::string, double>;

// Once it is packed.
uint64_t most_file_bytes(const ModelBuilder& builder);

// Both keep the recipe's own rules and its encoder's type. They place the builder's matrices in
// many ways, and leave any of them.

// The most precise type whose file is within the limit, when all matrices have it.
Recipe fit_recipe(const Recipe& recipe, uint64_t most_bytes, ModelBuilder& builder);

// Moves bytes among the matrices of an int4 recipe that fits, and spends any that are left, where
// they lower the KL most.
Recipe spend_bytes(const Recipe& recipe, const Sensitivities& sensitivities, uint64_t most_bytes,
                   ModelBuilder& builder);

}  // namespace thimble::convert
