// What people hand to the command: limits files, sizes, ids, texts, resume points, URLs and
// pictures.
#include <cstdio>  // jpeglib.h needs it first.
//
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/tokenizer/utf8.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/target.h"
#include "tests/support/temporary_folder.h"
#include "tools/cli/common/ids_file.h"
#include "tools/cli/common/url.h"
#include "tools/cli/eval/recall_stream.h"
#include "tools/cli/plan/limits.h"
#include "tools/cli/watch/sources/ffmpeg.h"
#include "tools/host/failure.h"
#include "tools/host/files/text_decoder.h"
#include "tools/host/pictures/picture.h"

namespace thimble::testing {
namespace {

namespace cli = host::cli;

template <class Read>
void read_or_refuse(const Read& read) {
  try {
    read();
  } catch (const host::Failure& refusal) {
    expect(refusal.what()[0] != '\0', "a refusal has a reason");
  }
}

void check_decoding(std::string_view file) {
  for (const char* encoding : {"", "shift_jis"}) {
    std::optional<std::string> whole;
    std::optional<std::string> pieced;
    read_or_refuse([&] { whole = host::decode_text(file, {"it", encoding}); });
    read_or_refuse([&] {
      host::TextDecoder decoder({"it", encoding});
      std::string text;
      for (size_t at = 0; at < file.size(); ++at) text += decoder.decode(file.substr(at, 1));
      pieced = text + decoder.decode({});
    });
    expect(whole == pieced, "a text does not depend on how it is read");
    expect(!whole || utf8::is_valid(*whole), "a text becomes valid UTF-8, or is refused");
  }
}

// Nearly any place is of another source, so the text also goes where a true one may vary.
void resume_from_place(std::string_view text) {
  static const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "0.png";
  if (!exists(file)) write_file(file, "");
  const std::string place(text);
  const auto frames = cli::open_source({folder.path()});
  frames->resume(place);
  frames->resume("\n" + canonical(folder.path()).native() + "/" + place);
  const auto video = cli::open_source({file});
  const std::string identity = video->place().substr(1);
  expect(video->resume("7" + identity), "a true bookmark is taken");
  video->resume(place + identity);
}

// Each of these is so quick that all take the same input.
void read_typed(Input input) {
  static const TemporaryFolder folder;
  const std::string path = folder.path() / "typed";
  const std::string_view text = as_text(input);
  write_file(path, text);
  check_decoding(text);
  read_or_refuse([&] {
    std::array<cli::Metric, 3> metrics = {{{"arena", 100}, {"weights", 0}, {"cache", UINT64_MAX}}};
    cli::read_limits(path, metrics);
    expect(cli::junit_text(metrics).find("<testcase") != std::string::npos,
           "a limits file sets a limit");
  });
  read_or_refuse([&] {
    for (const auto& line : cli::read_id_lines(path, 300))
      expect(line.empty() || std::ranges::max(line) < 300, "an id is in range");
  });
  read_or_refuse([&] {
    const cli::RecallStream stream = cli::read_recall_stream(path, 300);
    for (const auto& [first, end] : stream.answers)
      expect(0 < first && first < end && end <= stream.ids.size(), "an answer is among the ids");
  });
  read_or_refuse([&] {
    pictures::Picture frame;
    cli::parse_ppm_header(std::string(text), frame);
    expect(frame.width > 0 && frame.height > 0, "a frame has pixels");
  });
  resume_from_place(text);
  if (const std::string_view argument = text.substr(0, text.find('\0')); cli::is_url(argument)) {
    read_or_refuse([&] { cli::check_stream_url(argument); });
    cli::hide_secrets("cannot open " + std::string(argument) + " now", argument);
  }
}

Seeds make_typed() {
  using namespace std::string_literals;
  return {"# Limits\narena 1.5 MiB # tight\r\nweights\t0\ncache 1,048,576 bytes\n",
          "arena 1 000\u00A0kB",
          "arena 2,5G",
          "\xFF\xFE\x31\0 \0\x3D\xD8\0\xDE\r\0"s,
          "\0\0\xFE\xFF\0\0\0\x37"s,
          "\xEF\xBB\xBF\x31 299\n20",
          R"({"ids": [1, 2, 299], "text_end": 1, "answers": [[1, 3]]})",
          "P6\n640 480\n255\n",
          "1.5e3",
          "rtsp://user:p@ss@camera.invalid:554/path?key=1"};
}

// ---- Pictures ----

void read_picture(Input input) {
  read_or_refuse([&] {
    const auto picture =
        pictures::decode_picture(input, "it", [](const pictures::DecodeCost& cost) {
          if (cost.pixels > 1U << 16U) host::fail("it would slow the fuzzer");
        });
    expect(!picture.rgb.empty() && picture.rgb.size() == size_t{3} * picture.width * picture.height,
           "a picture has its pixels");
  });
}

// It lies on its side, by its EXIF block.
std::string make_jpeg(J_COLOR_SPACE colours, int components) {
  using namespace std::string_view_literals;
  constexpr auto kExif = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"sv;
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  std::array<uint8_t, 4096> file{};
  uint8_t* start = file.data();
  unsigned long bytes = file.size();
  jpeg_mem_dest(&jpeg, &start, &bytes);
  jpeg.image_width = 5;
  jpeg.image_height = 3;
  jpeg.input_components = components;
  jpeg.in_color_space = colours;
  jpeg_set_defaults(&jpeg);
  if (colours == JCS_RGB) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const uint8_t*>(kExif.data()),
                    kExif.size());
  std::array<uint8_t, 20> row = {200, 10, 90};
  for (uint8_t* rows = row.data(); jpeg.next_scanline < jpeg.image_height;)
    jpeg_write_scanlines(&jpeg, &rows, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return std::string(as_text({start, bytes}));
}

// Three pixels by two, with alpha: a lossy picture, and a lossless animation.
std::string make_webp(bool animated) {
  using namespace std::string_view_literals;
  constexpr auto kLossy =
      "\x52\x49\x46\x46\x54\x00\x00\x00\x57\x45\x42\x50\x56\x50\x38\x58\x0a\x00\x00\x00\x10\x00\x00\x00\x02\x00\x00\x01\x00\x00\x41\x4c\x50\x48\x07\x00\x00\x00\x00\x80\x80\x80\x80\xff\x80\x00\x56\x50\x38\x20\x26\x00\x00\x00\xb0\x01\x00\x9d\x01\x2a\x03\x00\x02\x00\x09\x00\xac\x25\xa8\x02\x74\x00\xf4\x6c\x1c\x00\x00\xfe\x9f\x2f\xf6\x30\x4e\xbe\x44\xcf\x63\xfd\xdc\xdd\x20\x00"sv;
  constexpr auto kAnimated =
      "\x52\x49\x46\x46\x8c\x00\x00\x00\x57\x45\x42\x50\x56\x50\x38\x58\x0a\x00\x00\x00\x12\x00\x00\x00\x02\x00\x00\x01\x00\x00\x41\x4e\x49\x4d\x06\x00\x00\x00\x00\x00\x00\x00\x00\x00\x41\x4e\x4d\x46\x30\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x01\x00\x00\x00\x00\x00\x02\x56\x50\x38\x4c\x17\x00\x00\x00\x2f\x02\x40\x00\x10\x0f\x70\x05\xfc\xe7\x20\x5f\x2b\xf5\x7f\x80\xa1\x85\x11\x88\xe8\x7f\x08\x00\x41\x4e\x4d\x46\x28\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x01\x00\x00\x00\x00\x00\x00\x56\x50\x38\x4c\x0f\x00\x00\x00\x2f\x02\x40\x00\x00\x07\x10\xfd\x8f\xfe\x07\x22\xa2\xff\x01\x00"sv;
  return std::string(animated ? kAnimated : kLossy);
}

Seeds make_pictures() {
  const std::array<uint16_t, 6> levels = {1, 2, 60000};
  return {make_jpeg(JCS_RGB, 3),
          make_jpeg(JCS_GRAYSCALE, 1),
          make_jpeg(JCS_CMYK, 4),
          make_webp(false),
          make_webp(true),
          std::string(as_text(pictures::encode_png({2, 1, {1, 2, 3, 4, 5, 6}}))),
          std::string(as_text(pictures::encode_png(levels, 3)))};
}

}  // namespace

std::vector<Target> command_targets() {
  return {{"typed", read_typed, make_typed}, {"picture", read_picture, make_pictures}};
}

}  // namespace thimble::testing
