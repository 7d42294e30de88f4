#pragma once

#include "thimble/thimble.h"

namespace thimble::testing {

// With the named kernels, or this CPU's default, runs the self-check, and then a model through
// ageing, eviction and folds. Logs a line of "probe KEY VALUE" for each finding. It needs nothing
// from the system that the library does not. Given no model, it only says what the default is.
void run_probe(const thimble_file& model, const char* kernels = nullptr);

}  // namespace thimble::testing
