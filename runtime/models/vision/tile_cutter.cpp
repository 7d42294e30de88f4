#include "runtime/models/vision/tile_cutter.h"

#include <algorithm>

#include "platform/port.h"
#include "runtime/models/vision/resampler.h"

namespace thimble::vision {

uint64_t band_bytes(const TileSource& source, uint32_t side_pixels) {
  Arena arena;
  const ResizeChain whole(arena, source, side_pixels, {0, side_pixels}, FilterKind::lanczos);
  return arena.ledger().total_bytes();
}

// A resampler from n columns to m has about 6 * max(n, m) weights, and its ring about as many
// pixels as that, or twice as many where a thin picture's short side has been rounded down.
uint64_t cutting_scratch_bytes(const schema::Vision& vision) {
  constexpr uint64_t kBytesPerSourcePixel = 68;
  constexpr uint64_t kBytesPerResizedPixel = 80;

  const uint64_t longest =
      uint64_t{vision.format()->picture_pixels()} + TileShape(*vision.encoder()).side_pixels();
  return round_up(THIMBLE_MAX_IMAGE_SIDE * kBytesPerSourcePixel +
                      TileSource::kMostResizes * (longest * kBytesPerResizedPixel + kKiB),
                  kArenaAlignment);
}

void cut_tile(Engine& engine, const TileShape& shape, const thimble_image& image,
              const TileSource& source, std::span<uint8_t> scratch, uint8_t* patches) {
  const Timed timed(engine.profile, Operation::resize);
  const uint32_t side = shape.side_pixels();
  const thimble_image fetched = fetch_image(image);
  if (fetched.pixels == nullptr) {
    std::fill_n(patches, shape.bytes(), 0);
    return;
  }
  const auto lane_bytes = static_cast<size_t>(band_bytes(source, side));
  THIMBLE_ASSERT(lane_bytes <= scratch.size());
  const auto bands = static_cast<uint32_t>(std::min<size_t>(
      {engine.workers->threads(), shape.side_patches, scratch.size() / lane_bytes}));

  engine.workers->run(bands, [&](uint32_t lane) {
    const uint32_t kept = shape.patched_pixels();
    const Extent rows{kept * lane / bands, kept * (lane + 1) / bands};
    Arena arena(scratch.subspan(lane * lane_bytes, lane_bytes));
    ResizeChain band(arena, source, side, rows, FilterKind::lanczos);
    const size_t run_bytes = size_t{shape.patch_side} * kPixelBytes;
    for (size_t row = rows.first; row < rows.end; ++row) {
      const uint8_t* rgb = band.next_row(fetched);
      uint8_t* out = patches + row / shape.patch_side * shape.side_patches * shape.patch_bytes() +
                     row % shape.patch_side * run_bytes;
      for (size_t patch = 0; patch < shape.side_patches; ++patch)
        std::copy_n(rgb + patch * run_bytes, run_bytes, out + patch * shape.patch_bytes());
    }
  });
}

}  // namespace thimble::vision
