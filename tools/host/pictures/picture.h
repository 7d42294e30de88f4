// JPEG, PNG and WebP, as a viewer would show them: upright, with transparency laid on white. Of an
// animation it gives the first frame. What fails throws a Failure that names the picture.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace thimble::pictures {

struct Picture {
  uint32_t width = 0;
  uint32_t height = 0;
  std::vector<uint8_t> rgb;  // The top row first, with no padding.

  bool operator==(const Picture&) const = default;
};

inline constexpr uint64_t kMostPixels = 8192 * 8192;

// Throws unless each side is from 1 to THIMBLE_MAX_IMAGE_SIDE, with at most kMostPixels in all.
void check_size(uint64_t width, uint64_t height);

// What a picture will take, known from its header.
struct DecodeCost {
  uint64_t pixels;
  uint64_t peak_bytes;  // While it is decoded, its pixels included.
};

// It may throw, to refuse the picture.
using Admit = std::function<void(const DecodeCost& cost)>;
inline void admit_any(const DecodeCost& /*cost*/) {}

// The content decides the format, never the name. The size is checked before any pixel is decoded.
Picture read_picture(const std::filesystem::path& path, const Admit& admit = admit_any);
Picture decode_picture(std::span<const uint8_t> bytes, const std::string& name,
                       const Admit& admit = admit_any);

// Both favour speed over size. The second is of one 16-bit channel.
std::vector<uint8_t> encode_png(const Picture& picture);
std::vector<uint8_t> encode_png(std::span<const uint16_t> levels, uint32_t width);

// The files that are named like a picture or begin like one, in natural order. Hidden files and
// subfolders are left out.
std::vector<std::filesystem::path> list_pictures(const std::filesystem::path& folder);
std::vector<std::string> list_picture_names(const std::filesystem::path& folder);  // Far smaller.

// Runs of digits compare as numbers, and case only breaks ties: a2 < A10 < a10 < b1.
bool natural_less(std::string_view left, std::string_view right);

}  // namespace thimble::pictures
