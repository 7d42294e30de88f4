// The sizes and the limits of format/vision.fbs.
#pragma once

#include <cstdint>

#include "arena/checked.h"
#include "format/model_generated.h"
#include "platform/status.h"

namespace thimble {

constexpr uint32_t kPixelBytes = 3;  // Red, green and blue.

constexpr uint32_t kMaxPatchPixels = 64;
constexpr uint32_t kMaxTilePatches = 128;
constexpr uint32_t kMaxPicturePixels = 4096;
constexpr uint32_t kMaxGridTiles = 15;  // All four are along a side.
constexpr uint32_t kMaxTileTokens = 1024;
constexpr uint32_t kMaxImageTemplateSymbols = 256;

// What an encoder's squares come to.
struct TileShape {
  TileShape() = default;
  explicit TileShape(const schema::Encoder& encoder)
      : patch_side(encoder.patch_pixels()),
        side_patches(encoder.tile_patches()),
        token_side(encoder.token_patches()),
        margin_pixels(encoder.margin_pixels()) {}

  uint32_t patched_pixels() const { return side_patches * patch_side; }
  uint32_t side_pixels() const { return patched_pixels() + margin_pixels; }
  uint32_t patches() const { return side_patches * side_patches; }
  uint32_t token_patches() const { return token_side * token_side; }
  uint32_t tokens() const { return patches() / token_patches(); }
  uint32_t patch_bytes() const { return patch_side * patch_side * kPixelBytes; }
  uint32_t bytes() const { return patches() * patch_bytes(); }

  // A token's patches, numbered within the tile.
  uint32_t patch_of(uint32_t token, uint32_t member) const {
    const uint32_t side_tokens = side_patches / token_side;
    return (token / side_tokens * token_side + member / token_side) * side_patches +
           token % side_tokens * token_side + member % token_side;
  }

  uint32_t patch_side = 0;  // In pixels.
  uint32_t side_patches = 0;
  uint32_t token_side = 0;  // In patches.
  uint32_t margin_pixels = 0;
};

// Tiles along a side of the largest grid.
inline uint32_t most_grid_tiles(const schema::Vision& vision) {
  return divide_up(vision.format()->picture_pixels(), TileShape(*vision.encoder()).side_pixels());
}

// The control tokens in a frame's template; and the most tokens that a stream's first frame can
// take.
uint32_t frame_specials(const schema::Vision& vision);
uint32_t most_anchor_tokens(const schema::Model& model);

// Of MM:SS, when the minutes have as many digits as 64 bits of milliseconds can give them.
constexpr uint32_t kMaxTimeBytes = 18;

// Checks all that runtime/models/vision relies on, in a model whose other tables have been
// verified.
Status verify_vision_tables(const schema::Model& model);

}  // namespace thimble
