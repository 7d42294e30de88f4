// Writes the default tiny checkpoint, for tests that drive the programs from outside.
#include <iostream>
#include <string_view>

#include "tests/support/tiny_model.h"
#include "tests/support/tiny_stream3r.h"

int main(int count, char** arguments) {
  thimble::testing::TinyShape shape;
  const std::string_view kind = count == 3 ? arguments[2] : "";
  if (kind == "--stream3r") {
    thimble::testing::write_tiny_stream3r(arguments[1]);
    return 0;
  }
  if (kind == "--vision") {
    shape.vision.emplace();
  } else if (kind.starts_with("--family=")) {
    shape.family = kind.substr(kind.find('=') + 1);
    shape.layers = 4;
  } else if (count != 2) {
    std::cerr << "usage: make_tiny_checkpoint FOLDER [--vision|--stream3r|--family=NAME]\n";
    return 2;
  }
  thimble::testing::write_tiny_checkpoint(arguments[1], shape);
  return 0;
}
