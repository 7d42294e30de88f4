#include "tools/convert/base/progress.h"

#include <doctest/doctest.h>

namespace thimble::convert {
namespace {

TEST_CASE("a name in a warning cannot break its line or drive the terminal") {
  std::string shown(64, '\0');
  std::FILE* stream = fmemopen(shown.data(), shown.size(), "w");
  REQUIRE(stream != nullptr);
  Progress(stream).warn("a\nb\033[2J");
  REQUIRE(std::fclose(stream) == 0);
  CHECK(shown.starts_with("warning: a\\x0ab\\x1b[2J\n"));
}

TEST_CASE("stages count as one task, whose time left comes from its pace so far") {
  std::string shown(256, '\0');
  std::FILE* stream = fmemopen(shown.data(), shown.size(), "w");
  REQUIRE(stream != nullptr);
  double seconds = 1000;
  Progress progress(stream, [&] { return seconds; });
  progress.expect({{Stage::writing, 1}, {Stage::converting, 3}});
  progress.update(Stage::writing, 0, 8);
  seconds += 60;
  progress.update(Stage::writing, 1, 8);
  progress.update(Stage::writing, 8, 8);
  seconds += 40;
  progress.update(Stage::converting, 2, 3);
  progress.update(Stage::converting, 3, 3);

  // What a resumed download already had says nothing of its pace.
  progress.update("file", 2, 4);
  seconds += 10;
  progress.update("file", 3, 4);
  REQUIRE(std::fclose(stream) == 0);
  shown.resize(shown.find('\0'));
  CHECK(shown ==
        "writing calibration text: 0%\nwriting calibration text: 25%, 3 min left\n"
        "converting: 75%, 34 s left\nconverting: 100%\nfile: 50%\nfile: 75%, 10 s left\n");
}

}  // namespace
}  // namespace thimble::convert
