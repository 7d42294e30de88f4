#pragma once

#include <fmt/format.h>

#include <cstdint>

#include "tools/serve/requests/api_error.h"
#include "tools/serve/requests/options.h"

namespace thimble::host::serve {

// A prompt is held as messages or ids, whose strings and vectors double as they grow, and as a
// transcript.
constexpr uint64_t kCopiesOfPrompt = 4;

inline void check_prompt_length(const char* parameter, uint64_t prompt_bytes,
                                const Options& options) {
  if (prompt_bytes <= options.prompt_bytes) return;
  throw ApiError(400,
                 fmt::format("the prompt's length is {} bytes, and the most is {}; shorten it, or "
                             "give the server a larger --max-prompt",
                             prompt_bytes, options.prompt_bytes),
                 parameter, kTooLongCode);
}

}  // namespace thimble::host::serve
