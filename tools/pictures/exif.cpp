// Only one number is wanted of EXIF. Linking libexif for it would keep its tables resident in every
// run, and bring the LGPL into the command.
#include <algorithm>

#include "tools/pictures/formats.h"

namespace thimble::pictures {
namespace {

constexpr uint32_t kUpright = 1;
constexpr uint32_t kLastOrientation = 8;
constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kLongType = 4;  // The standard asks for a short, but some writers use this.
constexpr uint64_t kEntryBytes = 12;

// The block is a TIFF file: a byte order, 42, and where its first directory lies. That is a count
// of entries, each a tag, a type, a count and a value. Zero if it has no orientation.
uint32_t read_orientation(std::span<const uint8_t> exif) {
  const bool big_endian = as_text(exif).starts_with("MM");
  const auto number = [&](uint64_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t index = 0; index < bytes && offset + bytes <= exif.size(); ++index) {
      const size_t place = big_endian ? index : bytes - 1 - index;
      value = value << 8 | exif[static_cast<size_t>(offset) + place];
    }
    return value;
  };
  if (number(2, 2) != 42) return 0;
  const uint64_t directory = number(4, 4);
  for (uint32_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return 0;
}

}  // namespace

Picture turn_upright(Picture stored, std::span<const uint8_t> exif) {
  const uint32_t orientation = read_orientation(exif);
  if (orientation <= kUpright || orientation > kLastOrientation) return stored;

  // Each of the eight transposes the stored pixels or not, and then mirrors them or not.
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation % 4 >= 2;
  const bool mirror_y = orientation % 4 == 3 || orientation % 4 == 0;
  Picture shown{transposed ? stored.height : stored.width,
                transposed ? stored.width : stored.height, std::vector<uint8_t>(stored.rgb.size())};
  auto out = shown.rgb.begin();
  for (size_t row = 0; row < shown.height; ++row) {
    const size_t y = mirror_y ? shown.height - 1 - row : row;
    for (size_t column = 0; column < shown.width; ++column) {
      const size_t x = mirror_x ? shown.width - 1 - column : column;
      const size_t pixel = transposed ? x * stored.width + y : y * stored.width + x;
      out = std::copy_n(&stored.rgb[3 * pixel], 3, out);
    }
  }
  return shown;
}

}  // namespace thimble::pictures
