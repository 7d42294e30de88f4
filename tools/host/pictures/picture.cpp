#include "tools/host/pictures/picture.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "tools/host/pictures/formats.h"

namespace thimble::pictures {
namespace {

using namespace std::string_view_literals;

constexpr size_t kReadBytes = size_t{64} << 10;
constexpr size_t kMostFileBytes = size_t{256} << 20;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* format;
};

constexpr std::array<Signature, 13> kOtherFormats = {{
    {0, "GIF8", "GIF"},
    {0, "BM", "BMP"},
    {0, "II*\0"sv, "TIFF"},
    {0, "MM\0*"sv, "TIFF"},
    {4, "ftypavi", "AVIF"},
    {4, "ftyphei", "HEIC"},
    {4, "ftypmif1", "HEIF"},
    {0, "\xFF\x0A", "JPEG XL"},
    {4, "JXL ", "JPEG XL"},
    {4, "jP  ", "JPEG 2000"},
    {0, "P6\n", "PPM"},
    {0, "%PDF", "PDF"},
    {0, "<svg", "SVG"},
}};

[[noreturn]] void refuse_format(std::string_view head) {
  if (head.empty()) host::fail("it is empty");
  for (const auto& [offset, bytes, format] : kOtherFormats) {
    if (head.substr(std::min(offset, head.size())).starts_with(bytes))
      host::fail("its format is {}; convert it to JPEG, PNG or WebP", format);
  }
  host::fail("it is not JPEG, PNG or WebP");
}

// Stops early in a file that is no picture, which may be a long video.
std::vector<uint8_t> read_bytes(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) throw host::system_failure("read", path.native(), errno);
  std::vector<uint8_t> bytes;
  do {
    const size_t filled = bytes.size();
    if (filled == kMostFileBytes)
      host::fail("cannot read {}: a picture's file must be under 256 MiB", path.native());
    bytes.resize(filled + kReadBytes);
    bytes.resize(filled + std::fread(&bytes[filled], 1, kReadBytes, file.get()));
    if (std::ferror(file.get()) != 0) throw host::system_failure("read", path.native(), errno);
  } while (std::feof(file.get()) == 0 && is_readable_format(as_text(bytes)));
  return bytes;
}

}  // namespace

void check_size(uint64_t width, uint64_t height) {
  const auto [shorter, longer] = std::minmax(width, height);
  if (shorter > 0 && longer <= THIMBLE_MAX_IMAGE_SIDE && width * height <= kMostPixels) return;
  host::fail("it claims {} x {} pixels; scale it to at most {} a side and {} in all", width, height,
             THIMBLE_MAX_IMAGE_SIDE, kMostPixels);
}

void composite_on_white(std::span<const uint8_t> rgba, uint8_t* rgb) {
  for (size_t first = 0; first < rgba.size(); first += 4) {
    const int alpha = rgba[first + 3];
    for (size_t in = first; in < first + 3; ++in)
      *rgb++ = static_cast<uint8_t>((rgba[in] * alpha + 255 * (255 - alpha) + 127) / 255);
  }
}

DecodeCost decode_cost(uint32_t width, uint32_t height, uint64_t held_bytes) {
  // Each library has its tables, and at most some dozens of rows.
  const uint64_t working_bytes = (512 << 10) + uint64_t{256} * width + uint64_t{8} * height;
  const uint64_t pixels = uint64_t{width} * height;
  const uint64_t rotation_bytes = pixels / 8;
  return {pixels, std::max(3 * pixels, held_bytes) + rotation_bytes + working_bytes};
}

Picture read_picture(const std::filesystem::path& path, const Admit& admit) {
  return decode_picture(read_bytes(path), path.string(), admit);
}

Picture decode_picture(std::span<const uint8_t> bytes, const std::string& name,
                       const Admit& admit) {
  return host::with_error_context("cannot read " + name, [&] {
    const std::string_view head = as_text(bytes);
    if (!is_readable_format(head)) refuse_format(head);
    if (is_webp(head)) return decode_webp(bytes, admit);
    return head.starts_with(kJpegSignature) ? decode_jpeg(bytes, admit) : decode_png(bytes, admit);
  });
}

}  // namespace thimble::pictures
