// What a plan means for whoever has to choose a model and a budget.
#pragma once

#include <string>

#include "tools/host/model/model.h"

namespace thimble::host::cli {

// With no size given, a run would cut its cache to fit.
bool runs_on_this_machine(const thimble_plan& plan, const ModelOptions& options);

// Whether it fits here; and, unless the options have a size, what a few budgets would hold.
std::string advise(const ModelFile& model, const ModelOptions& options, const thimble_plan& plan,
                   bool upper_bound);

}  // namespace thimble::host::cli
