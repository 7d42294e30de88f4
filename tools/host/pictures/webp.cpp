#include <webp/decode.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "tools/host/pictures/formats.h"

namespace {

// What libwebp may still allocate on this thread. It has no limit or hook of its own, and a small
// file can ask for a gigabyte of Huffman tables. So the build renames its calls to these.
thread_local uint64_t webp_allowance_bytes = 0;
thread_local bool webp_wanted_more = false;

bool allow_webp(uint64_t bytes) {
  webp_wanted_more = webp_wanted_more || bytes > webp_allowance_bytes;
  if (!webp_wanted_more) webp_allowance_bytes -= bytes;
  return !webp_wanted_more;
}

}  // namespace

extern "C" void* thimble_webp_malloc(size_t bytes) {
  return allow_webp(bytes) ? std::malloc(bytes) : nullptr;
}

extern "C" void* thimble_webp_calloc(size_t count, size_t bytes) {
  return allow_webp(uint64_t{count} * bytes) ? std::calloc(count, bytes) : nullptr;
}

namespace thimble::pictures {
namespace {

constexpr size_t kRiffHeadBytes = 12;
constexpr size_t kChunkHeadBytes = 8;
constexpr size_t kFrameHeadBytes = 16;
constexpr int kLossless = 2;  // WebPBitstreamFeatures::format.

uint32_t little_endian(std::span<const uint8_t> bytes) {
  uint32_t value = 0;
  for (size_t index = bytes.size(); index-- > 0;) value = value << 8 | bytes[index];
  return value;
}

// The data of the first that has this name. libwebpdemux would allocate for every chunk.
std::span<const uint8_t> find_chunk(std::span<const uint8_t> file, std::string_view name) {
  for (std::span rest = file.subspan(kRiffHeadBytes); rest.size() >= kChunkHeadBytes;) {
    const size_t bytes = little_endian(rest.subspan(4, 4));
    if (bytes > rest.size() - kChunkHeadBytes) break;
    if (as_text(rest).starts_with(name)) return rest.subspan(kChunkHeadBytes, bytes);
    rest = rest.subspan(std::min(rest.size(), kChunkHeadBytes + bytes + bytes % 2));
  }
  return {};
}

void require_webp(VP8StatusCode status) {
  if (status == VP8_STATUS_OK) return;
  if (std::exchange(webp_wanted_more, false)) host::fail("the WebP has too many Huffman tables");
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  host::fail("the WebP is damaged");
}

// The picture's pixels, or an animation's first frame, which may cover only a part of the canvas.
struct WebpFrame {
  explicit WebpFrame(std::span<const uint8_t> file) : data(file) {
    require_webp(WebPGetFeatures(data.data(), data.size(), &features));
    canvas_width = static_cast<uint32_t>(features.width);
    canvas_height = static_cast<uint32_t>(features.height);
    check_size(canvas_width, canvas_height);
    if (features.has_animation == 0) return;

    const std::span chunk = find_chunk(file, "ANMF");
    if (chunk.size() < kFrameHeadBytes) host::fail("the WebP's animation has no frame");
    left = 2 * little_endian(chunk.first(3));
    top = 2 * little_endian(chunk.subspan(3, 3));
    data = chunk.subspan(kFrameHeadBytes);
    require_webp(WebPGetFeatures(data.data(), data.size(), &features));
    if (left + width() > canvas_width || top + height() > canvas_height)
      host::fail("the WebP's first frame lies outside its canvas");
  }

  uint32_t width() const { return static_cast<uint32_t>(features.width); }
  uint32_t height() const { return static_cast<uint32_t>(features.height); }
  uint64_t pixels() const { return uint64_t{width()} * height(); }
  bool shows_white() const {
    return features.has_alpha != 0 || width() < canvas_width || height() < canvas_height;
  }

  // A lossless plane is held whole, at four bytes a pixel and one for its transforms. Alpha may be
  // such a plane, and takes one more.
  uint64_t decoder_bytes() const {
    const uint64_t pixel_bytes = features.format == kLossless ? 5 : features.has_alpha != 0 ? 6 : 0;
    const uint64_t table_bytes =
        pixel_bytes > 0 ? std::min<uint64_t>(16 << 20, uint64_t{256} * data.size()) : 0;
    return pixel_bytes * pixels() + table_bytes + (256 << 10) + uint64_t{256} * width();
  }

  std::vector<uint8_t> decode() const {
    std::vector<uint8_t> samples;
    require_webp(decode(data, samples));
    return samples;
  }

  // Zeros decode as well as any bytes. But a true bitstream needs all of its own, to the last few.
  bool is_filled_with_zeros(std::span<const uint8_t> file) const {
    constexpr size_t kSpareBytes = 16;
    const std::span stream = find_chunk(file, features.format == kLossless ? "VP8L" : "VP8 ");
    std::vector<uint8_t> samples;
    return ends_in_zeros(stream, 2 * kSpareBytes) &&
           decode(stream.first(stream.size() - kSpareBytes), samples) == VP8_STATUS_OK;
  }

  VP8StatusCode decode(std::span<const uint8_t> stream, std::vector<uint8_t>& samples) const {
    const uint32_t row_bytes = width() * (shows_white() ? 4 : 3);
    samples.resize(size_t{row_bytes} * height());
    WebPDecoderConfig config;
    WebPInitDecoderConfig(&config);
    config.output.colorspace = shows_white() ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {samples.data(), static_cast<int>(row_bytes), samples.size()};
    webp_allowance_bytes = decoder_bytes();
    webp_wanted_more = false;
    return WebPDecode(stream.data(), stream.size(), &config);
  }

  std::span<const uint8_t> data;
  WebPBitstreamFeatures features{};
  uint32_t canvas_width = 0;
  uint32_t canvas_height = 0;
  uint32_t left = 0;
  uint32_t top = 0;
};

std::vector<uint8_t> lay_on_canvas(std::span<const uint8_t> rgba, const WebpFrame& frame) {
  std::vector<uint8_t> rgb(size_t{3} * frame.canvas_width * frame.canvas_height, 255);
  const size_t row_bytes = size_t{4} * frame.width();
  for (size_t row = 0; row < frame.height(); ++row) {
    composite_on_white(rgba.subspan(row * row_bytes, row_bytes),
                       &rgb[3 * ((frame.top + row) * frame.canvas_width + frame.left)]);
  }
  return rgb;
}

}  // namespace

Picture decode_webp(std::span<const uint8_t> bytes, const Admit& admit) {
  const uint64_t file_bytes = uint64_t{little_endian(bytes.subspan(4, 4))} + kChunkHeadBytes;
  if (file_bytes > bytes.size()) host::fail("the WebP is cut short");
  const std::span file = bytes.first(std::max(static_cast<size_t>(file_bytes), kRiffHeadBytes));
  const WebpFrame frame(file);

  const uint64_t rgb_bytes = uint64_t{3} * frame.canvas_width * frame.canvas_height;
  admit(decode_cost(frame.canvas_width, frame.canvas_height,
                    frame.shows_white()
                        ? 4 * frame.pixels() + std::max(frame.decoder_bytes(), rgb_bytes)
                        : rgb_bytes + frame.decoder_bytes()));
  if (frame.is_filled_with_zeros(file)) host::fail("the WebP is cut short");
  Picture picture{frame.canvas_width, frame.canvas_height, frame.decode()};
  if (frame.shows_white()) picture.rgb = lay_on_canvas(picture.rgb, frame);

  // Some writers keep the name that the block has in a JPEG.
  const std::span exif = find_chunk(file, "EXIF");
  return apply_orientation(
      std::move(picture),
      exif.subspan(as_text(exif).starts_with(kExifSignature) ? kExifSignature.size() : 0));
}

}  // namespace thimble::pictures
