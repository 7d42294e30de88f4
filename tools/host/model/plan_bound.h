#pragma once

#include "tools/host/model/model.h"

namespace thimble::host {

// The plan of an outline (see cache/model_source.h). No conversion of that model has a larger
// arena_bytes or minimum_bytes under these options, unless they have layer shares. The other
// figures are those of its worst case. Throws a Failure if the options' size may be too small.
thimble_plan bound_plan(const ModelFile& outline, const ModelOptions& options,
                        const thimble_view* view = nullptr);

}  // namespace thimble::host
