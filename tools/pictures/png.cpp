#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <new>
#include <stdexcept>

#include "tools/pictures/formats.h"

namespace thimble::pictures {
namespace {

// From RGBA to RGB, in place.
void lay_on_white(std::vector<uint8_t>& pixels) {
  size_t out = 0;
  for (size_t first = 0; first < pixels.size(); first += 4) {
    const int alpha = pixels[first + 3];
    for (size_t in = first; in < first + 3; ++in) {
      pixels[out++] = static_cast<uint8_t>((pixels[in] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
  }
  pixels.resize(out);
}

// libpng fails by a longjmp, since an exception cannot cross C frames on every target. So all that
// needs a destructor is a member.
class PngDecoder {
 public:
  explicit PngDecoder(std::span<const uint8_t> bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                    [](png_structp /*png*/, const char* /*warning*/) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode(const Admit& admit) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) throw std::runtime_error(failure_);
    read_header();
    admit(uint64_t{picture_.width} * picture_.height);
    read_rows();
    png_read_end(png_, info_);  // EXIF may follow the pixels.
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return turn_upright(std::move(picture_), {exif, exif_bytes});
  }

 private:
  static PngDecoder& self(png_structp png) {
    return *static_cast<PngDecoder*>(png_get_error_ptr(png));
  }

  static void fail(png_structp png, const char* message) {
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
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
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

    const size_t row_bytes = png_get_rowbytes(png_, info_);
    picture_.rgb.resize(row_bytes * picture_.height);
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t row = 0; row < picture_.height; ++row) {
        png_read_row(png_, &picture_.rgb[row * row_bytes], nullptr);
      }
    }
    if (png_get_channels(png_, info_) == 4) lay_on_white(picture_.rgb);
  }

  std::span<const uint8_t> unread_;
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
    throw std::runtime_error(std::string("cannot make a PNG: ") + image.message);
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
