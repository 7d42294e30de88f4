// What the cache should keep, learned from where the model looks while it repeats a passage: how
// much room each head deserves, and which slots matter to the heads that fetch from far back.
#pragma once

#include <cstdint>
#include <span>

#include "format/model_generated.h"
#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::convert {

// Gives the model tables as large as fit_importance() can leave, so that its size is known early.
void reserve_importance(schema::ModelT& model);

// Runs the finished model. Sets the importance of its layers, and revises the
// probe's retrieval scores. A model that sees, or has a short context, or too few tokens in the
// samples, is left with no importance and the probe's scores.
void fit_importance(std::span<const Sample> samples, uint32_t threads, ModelBuilder& builder);

}  // namespace thimble::convert
