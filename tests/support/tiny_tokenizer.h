#pragma once

#include <cstdint>
#include <filesystem>

namespace thimble::testing {

constexpr uint32_t kTinyEndOfText = 0;       // <|endoftext|>
constexpr uint32_t kTinyTurnStart = 1;       // <|im_start|>
constexpr uint32_t kTinyTurnEnd = 2;         // <|im_end|>
constexpr uint32_t kTinyFirstByteToken = 3;  // Byte b is this plus b. Merged tokens follow.
constexpr uint32_t kTinyTokenCount = 295;

// Writes tokenizer.json and tokenizer_config.json in SmolLM2's style: byte-level BPE with single
// digits, and ChatML whose default system prompt is "Be brief."
void write_tiny_tokenizer(const std::filesystem::path& folder);

}  // namespace thimble::testing
