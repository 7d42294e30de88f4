#pragma once

namespace thimble {

// A microcontroller's flash and stack are spared what only the newer families need. Such a build
// refuses their models, and makes the same plans as any other for the rest.
#ifdef THIMBLE_LLAMA_ONLY
constexpr bool kLlamaOnly = true;
#else
constexpr bool kLlamaOnly = false;
#endif

}  // namespace thimble
