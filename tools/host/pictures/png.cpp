#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <new>

#include "tools/host/pictures/formats.h"

namespace thimble::pictures {
namespace {

void make_opaque(const uint8_t* rgb, std::span<uint8_t> rgba) {
  for (size_t index = 0; index < rgba.size(); ++index) rgba[index] = index % 4 == 3 ? 255 : *rgb++;
}

// libpng would copy it twice. A chunk is a length, a name, the data and a checksum.
std::span<const uint8_t> find_exif(std::span<const uint8_t> png) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFramingBytes = 12;
  for (std::span rest = png.subspan(kSignatureBytes); rest.size() >= kFramingBytes;) {
    const size_t bytes = png_get_uint_32(rest.data());
    if (bytes > rest.size() - kFramingBytes) break;
    if (as_text(rest.subspan(4, 4)) == "eXIf") return rest.subspan(8, bytes);
    rest = rest.subspan(kFramingBytes + bytes);
  }
  return {};
}

// libpng fails by a longjmp, since an exception cannot cross C frames on every target. So all that
// needs a destructor is a member.
class PngDecoder {
 public:
  explicit PngDecoder(std::span<const uint8_t> bytes)
      : file_(bytes),
        unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp /*png*/, const char* /*warning*/) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode(const Admit& admit) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) host::fail("{}", failure_);
    read_header();
    admit(decode_cost(picture_.width, picture_.height));
    read_rows();
    png_read_end(png_, info_);
    return apply_orientation(std::move(picture_), find_exif(file_));
  }

 private:
  static PngDecoder& self(png_structp png) {
    return *static_cast<PngDecoder*>(png_get_error_ptr(png));
  }

  static void on_error(png_structp png, const char* message) {
    self(png).failure_ = std::string("the PNG is damaged (") + message + ")";
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, size_t bytes) {
    std::span<const uint8_t>& unread = self(png).unread_;
    if (bytes > unread.size()) {
      self(png).failure_ = "the PNG is cut short";
      png_longjmp(png, 1);
    }
    std::copy_n(unread.begin(), bytes, out);
    unread = unread.subspan(bytes);
  }

  void read_header() {
    png_set_read_fn(png_, nullptr, read);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours have the better message.
    // Texts and profiles go unused, and may inflate a thousandfold. This still keeps tRNS.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    picture_.width = png_get_image_width(png_, info_);
    picture_.height = png_get_image_height(png_, info_);
    check_size(picture_.width, picture_.height);
  }

  void read_rows() {
    png_set_expand(png_);  // Palettes, packed grey and tRNS.
    png_set_scale_16(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    const size_t row_bytes = size_t{3} * picture_.width;
    picture_.rgb.resize(row_bytes * picture_.height);
    if (png_get_channels(png_, info_) == 4) rgba_row_.resize(size_t{4} * picture_.width);
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t row = 0; row < picture_.height; ++row) {
        uint8_t* rgb = &picture_.rgb[row * row_bytes];
        if (passes > 1) make_opaque(rgb, rgba_row_);  // A pass fills in only some of a row.
        png_read_row(png_, rgba_row_.empty() ? rgb : rgba_row_.data(), nullptr);
        composite_on_white(rgba_row_, rgb);
      }
    }
  }

  std::span<const uint8_t> file_;
  std::span<const uint8_t> unread_;
  std::vector<uint8_t> rgba_row_;
  std::string failure_;
  Picture picture_;
  png_structp png_;
  png_infop info_;
};

std::vector<uint8_t> encode(const void* samples, uint32_t width, uint32_t height, uint32_t format) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = width,
                     .height = height,
                     .format = format,
                     .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<uint8_t> png(bytes);
  if (png_image_write_to_memory(&image, png.data(), &bytes, /*convert_to_8_bit=*/0, samples,
                                /*row_stride=*/0, nullptr) == 0) {
    host::fail("cannot make a PNG: {}", static_cast<const char*>(image.message));
  }
  png.resize(bytes);
  return png;
}

}  // namespace

Picture decode_png(std::span<const uint8_t> bytes, const Admit& admit) {
  return PngDecoder(bytes).decode(admit);
}

std::vector<uint8_t> encode_png(const Picture& picture) {
  return encode(picture.rgb.data(), picture.width, picture.height, PNG_FORMAT_RGB);
}

std::vector<uint8_t> encode_png(std::span<const uint16_t> levels, uint32_t width) {
  return encode(levels.data(), width, static_cast<uint32_t>(levels.size() / width),
                PNG_FORMAT_LINEAR_Y);
}

}  // namespace thimble::pictures
