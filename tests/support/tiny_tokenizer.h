#pragma once

#include <cstdint>
#include <filesystem>

namespace thimble::testing {

constexpr uint32_t kTinyEndOfText = 0;       // <|endoftext|>
constexpr uint32_t kTinyTurnStart = 1;       // <|im_start|>
constexpr uint32_t kTinyTurnEnd = 2;         // <|im_end|>
constexpr uint32_t kTinyFirstByteToken = 3;  // Byte b is this plus b. Merged tokens follow.
constexpr uint32_t kTinyTokenCount = 295;

// A tokenizer for pictures has these too, and spells kTinyTurnEnd as <end_of_utterance>.
constexpr uint32_t kTinyPictureBorder = kTinyTokenCount;        // <fake_token_around_image>
constexpr uint32_t kTinyWholePicture = kTinyTokenCount + 1;     // <global-img>
constexpr uint32_t kTinyPlaceholder = kTinyTokenCount + 2;      // <image>
constexpr uint32_t kTinyFirstTileMarker = kTinyTokenCount + 3;  // <row_1_col_1>, and on by rows.

// Writes tokenizer.json and tokenizer_config.json in SmolLM2's style: byte-level BPE with single
// digits, and ChatML whose default system prompt is "Be brief."
void write_tiny_tokenizer(const std::filesystem::path& folder);

// The same in SmolVLM's style, with its chat_template.json and markers for a square of tiles.
void write_tiny_picture_tokenizer(const std::filesystem::path& folder, uint32_t grid_tiles);

}  // namespace thimble::testing
