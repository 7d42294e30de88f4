#pragma once

#include <string>

#include "tools/cli/follow/line_reader.h"

namespace thimble::host::cli {

// A reader's place, as the place of a SavedStream.
std::string write_place(const LinePlace& place);
LinePlace read_place(const std::string& text, const std::string& session_name);  // Throws.

}  // namespace thimble::host::cli
