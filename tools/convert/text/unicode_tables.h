// What a tokenizer needs to know of Unicode, as the reference's libraries have it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "format/text_generated.h"

namespace thimble::convert {

// The patterns that cut a text into words. Qwen3.5's is Qwen2's, with marks taken for letters.
enum class Splitting : uint8_t { gpt2, digits_gpt2, llama3, qwen2, qwen3_5, gpt4o };

// Tokenizer.character_ranges: which code points are letters, numbers and spaces.
std::vector<uint32_t> character_ranges(Splitting splitting);

// The tables of normalization form C.
std::unique_ptr<schema::CompositionT> make_composition();

}  // namespace thimble::convert
