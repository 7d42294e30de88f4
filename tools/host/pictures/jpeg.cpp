#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>

#include "tools/host/pictures/coefficients.h"
#include "tools/host/pictures/formats.h"

// These need FILE and size_t first, and the second needs the first.
#include <jpeglib.h>

#include <jerror.h>

namespace thimble::pictures {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
// Each scan of a progressive file is a pass over the whole picture. Encoders write about ten.
constexpr int kMostScans = 500;
constexpr size_t kReadAheadBytes = 8;  // libjpeg's, at most.

// libjpeg fails by a longjmp, since an exception cannot cross C frames on every target. So all
// that needs a destructor is a member.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = limit_scans;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Picture decode(std::span<const uint8_t> bytes, const Admit& admit) {
    if (setjmp(on_failure_) != 0) refuse();
    file_ = bytes;
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    info_.mem->request_virt_barray = add_plane;
    info_.mem->access_virt_barray = Coefficients::access;
    jpeg_mem_src(&info_, bytes.data(), bytes.size());
    jpeg_set_marker_processor(&info_, kExifMarker, find_exif);
    jpeg_read_header(&info_, TRUE);
    check_size(info_.image_width, info_.image_height);
    admit(decode_cost(info_.image_width, info_.image_height, Coefficients::bytes_for(info_)));
    read_rows();
    if (info_.unread_marker == 0 && !jpeg_input_complete(&info_)) check_end_of_scan();
    return apply_orientation(std::move(picture_), exif_);
  }

 private:
  [[noreturn]] static void on_error(j_common_ptr info) {
    std::longjmp(static_cast<JpegDecoder*>(info->client_data)->on_failure_, 1);
  }

  // libjpeg would fill in what is lost with grey. Its other warnings, such as for the padding that
  // many cameras write, cost no pixel.
  static void on_message(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      on_error(info);
    }
    auto& decoder = *static_cast<JpegDecoder*>(info->client_data);
    if (code == JWRN_EXTRANEOUS_DATA && decoder.info_.input_scan_number > 0 &&
        decoder.follows_zeros(static_cast<size_t>(info->err->msg_parm.i[0]))) {
      decoder.cut_short();
    }
#ifdef D_ARITH_CODING_SUPPORTED
    if (code == JWRN_ARITH_BAD_CODE) on_error(info);
#endif
  }

  // A file that was cut may have been filled up with zeros, which decode as well as any bytes. Its
  // scan then ends in the midst of them, where a true one ends at a marker, or at padding.
  void check_end_of_scan() {
    const std::span rest(info_.src->next_input_byte, info_.src->bytes_in_buffer);
    if (rest.empty() || rest[0] != 0) return;
    if (follows_zeros(0) || as_text(rest).find("\xFF\xD9") == std::string_view::npos) cut_short();
  }

  // Whether the scan itself had come to zeros, so many bytes before where the reader stands.
  bool follows_zeros(size_t back_bytes) const {
    const size_t end =
        file_.size() - std::min(file_.size(), info_.src->bytes_in_buffer + back_bytes);
    const size_t count = 2 * kReadAheadBytes;
    return end >= count && ends_in_zeros(file_.first(end), count);
  }

  [[noreturn]] void cut_short() {
    errors_.msg_code = JWRN_JPEG_EOF;
    std::longjmp(on_failure_, 1);
  }

  static void limit_scans(j_common_ptr info) {
    if (static_cast<JpegDecoder*>(info->client_data)->info_.input_scan_number > kMostScans)
      on_error(info);
  }

  static jvirt_barray_ptr add_plane(j_common_ptr info, int /*pool*/, boolean /*zeroed*/,
                                    JDIMENSION row_blocks, JDIMENSION rows,
                                    JDIMENSION /*most_rows_at_once*/) {
    jvirt_barray_ptr plane =
        static_cast<JpegDecoder*>(info->client_data)->coefficients_.add_plane(row_blocks, rows);
    if (plane == nullptr) ERREXIT1(info, JERR_OUT_OF_MEMORY, 0);
    return plane;
  }

  // libjpeg would copy every such segment, and a file may have millions. One starts with its size.
  static boolean find_exif(j_decompress_ptr info) {
    const std::span<const uint8_t> rest(info->src->next_input_byte, info->src->bytes_in_buffer);
    const size_t bytes = rest.size() < 2 ? 2 : std::max(rest[0] << 8 | rest[1], 2);
    info->src->skip_input_data(info, static_cast<long>(bytes));  // It fails past the end.
    const std::span<const uint8_t> data = rest.subspan(2, bytes - 2);
    std::span<const uint8_t>& exif = static_cast<JpegDecoder*>(info->client_data)->exif_;
    if (exif.empty() && as_text(data).starts_with(kExifSignature))
      exif = data.subspan(kExifSignature.size());
    return TRUE;
  }

  [[noreturn]] void refuse() {
    if (errors_.msg_code == JWRN_JPEG_EOF) host::fail("the JPEG is cut short");
    if (info_.input_scan_number > kMostScans) host::fail("the JPEG has too many scans");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    host::fail("the JPEG is damaged, or of a rare kind ({})", message.data());
  }

  void read_rows() {
    const bool cmyk = info_.out_color_space == JCS_CMYK;  // libjpeg makes that of YCCK too.
    if (!cmyk) info_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info_);
    picture_.width = info_.output_width;
    picture_.height = info_.output_height;
    const size_t row_bytes = size_t{3} * picture_.width;
    picture_.rgb.reserve(row_bytes * picture_.height);  // Resident only as the rows come.
    if (cmyk) cmyk_row_.resize(size_t{4} * picture_.width);

    while (info_.output_scanline < picture_.height) {
      picture_.rgb.resize(picture_.rgb.size() + row_bytes);
      uint8_t* rgb = &picture_.rgb[row_bytes * info_.output_scanline];
      JSAMPROW row = cmyk ? cmyk_row_.data() : rgb;
      jpeg_read_scanlines(&info_, &row, 1);
      if (cmyk) cmyk_to_rgb(rgb);
    }
  }

  // Adobe's files hold the light that each ink leaves; others hold the ink.
  void cmyk_to_rgb(uint8_t* rgb) const {
    const auto light = [this](size_t index) {
      return info_.saw_Adobe_marker ? cmyk_row_[index] : 255 - cmyk_row_[index];
    };
    for (size_t first = 0; first < cmyk_row_.size(); first += 4) {
      for (size_t ink = first; ink < first + 3; ++ink) {
        *rgb++ = static_cast<uint8_t>((light(ink) * light(first + 3) + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_failure_{};
  Coefficients coefficients_;
  std::span<const uint8_t> file_;
  std::span<const uint8_t> exif_;
  Picture picture_;
  std::vector<uint8_t> cmyk_row_;
};

}  // namespace

Picture decode_jpeg(std::span<const uint8_t> bytes, const Admit& admit) {
  return JpegDecoder().decode(bytes, admit);
}

}  // namespace thimble::pictures
