#include <libexif/exif-data.h>

#include <algorithm>
#include <memory>
#include <new>

#include "tools/pictures/formats.h"

namespace thimble::pictures {
namespace {

constexpr uint32_t kUpright = 1;
constexpr uint32_t kLastOrientation = 8;

uint32_t read_orientation(std::span<const uint8_t> exif) {
  if (exif.empty()) return kUpright;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // It adds tags.
  const std::string block = std::string(kExifSignature).append(as_text(exif));
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()),
                      static_cast<uint32_t>(block.size()));

  // The second directory describes the thumbnail.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) {
    return kUpright;
  }
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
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
