// What picture.cpp is made of. Errors here do not name the picture.
#pragma once

#include "tools/host/failure.h"
#include "tools/host/pictures/picture.h"

namespace thimble::pictures {

inline constexpr std::string_view kJpegSignature = "\xFF\xD8\xFF";
inline constexpr std::string_view kPngSignature = "\x89PNG";
inline constexpr std::string_view kExifSignature{"Exif\0\0", 6};
inline constexpr size_t kMostSignatureBytes = 12;

inline bool is_webp(std::string_view head) {
  return head.size() >= kMostSignatureBytes && head.starts_with("RIFF") &&
         head.substr(8).starts_with("WEBP");
}

inline bool is_readable_format(std::string_view head) {
  return head.starts_with(kJpegSignature) || head.starts_with(kPngSignature) || is_webp(head);
}

Picture decode_jpeg(std::span<const uint8_t> bytes, const Admit& admit);
Picture decode_png(std::span<const uint8_t> bytes, const Admit& admit);
Picture decode_webp(std::span<const uint8_t> bytes, const Admit& admit);

void composite_on_white(std::span<const uint8_t> rgba, uint8_t* rgb);

// `held_bytes` is what the decoder holds of the whole picture, and gives back as the pixels come.
DecodeCost decode_cost(uint32_t width, uint32_t height, uint64_t held_bytes = 0);

// In place. An EXIF block that is empty or damaged changes nothing.
Picture apply_orientation(Picture stored, std::span<const uint8_t> exif);

inline std::string_view as_text(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// As a file does that was cut, and then filled up.
inline bool ends_in_zeros(std::span<const uint8_t> bytes, size_t count) {
  return bytes.size() >= count &&
         as_text(bytes.last(count)).find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace thimble::pictures
