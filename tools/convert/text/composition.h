#pragma once

#include <memory>

#include "format/text_generated.h"

namespace thimble::convert {

// The tables of normalization form C.
std::unique_ptr<schema::CompositionT> make_composition();

}  // namespace thimble::convert
