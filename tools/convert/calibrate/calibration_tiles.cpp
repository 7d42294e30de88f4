#include "tools/convert/calibrate/calibration_tiles.h"

#include <algorithm>
#include <array>

#include "format/vision_tables.h"
#include "tools/convert/base/failure.h"
#include "tools/host/pictures/picture.h"

namespace thimble::convert {
namespace {

// Each pixel is the mean of those that it covers. Calibration needs no finer filter.
Tile squeeze(const pictures::Picture& picture, uint32_t side) {
  const auto covered = [&](uint32_t at, uint32_t size) {
    const auto first = static_cast<size_t>(uint64_t{at} * size / side);
    return std::pair(first, std::max(first + 1, static_cast<size_t>((at + 1ULL) * size / side)));
  };
  Tile tile;
  for (uint32_t at = 0; at < side * side; ++at) {
    const auto [top, bottom] = covered(at / side, picture.height);
    const auto [left, right] = covered(at % side, picture.width);
    std::array<uint64_t, kPixelBytes> sums = {};
    for (size_t y = top; y < bottom; ++y) {
      for (size_t byte = left * kPixelBytes; byte < right * kPixelBytes; ++byte) {
        sums[byte % kPixelBytes] += picture.rgb[y * picture.width * kPixelBytes + byte];
      }
    }
    const size_t area = (bottom - top) * (right - left);
    for (const uint64_t sum : sums) tile.push_back(static_cast<uint8_t>((sum + area / 2) / area));
  }
  return tile;
}

}  // namespace

std::vector<Tile> gather_tiles(const std::filesystem::path& folder, uint32_t count,
                               uint32_t side_pixels, Progress& progress) {
  std::vector<Tile> tiles;
  if (!folder.empty()) {
    const std::vector<std::filesystem::path> files = pictures::list_pictures(folder);
    if (files.empty()) {
      fail("{} has no JPEG, PNG or WebP pictures to calibrate on; name another folder",
           folder.string());
    }
    const size_t taken = std::min<size_t>(files.size(), 2 * count);
    for (size_t at = 0; at < taken; ++at) {
      try {
        tiles.push_back(
            squeeze(pictures::read_picture(files[at * files.size() / taken]), side_pixels));
      } catch (const std::runtime_error& error) {
        if (tiles.empty() && at + 1 == taken) throw;
        progress.note(std::string("skipped: ") + error.what());
      }
    }
    if (tiles.size() < count)
      progress.note("the folder has few pictures, so generated ones are added");
  }
  for (uint32_t seed = 0; tiles.size() < count; ++seed) {
    tiles.push_back(synthetic_tile(side_pixels, seed));
  }
  return tiles;
}

}  // namespace thimble::convert
