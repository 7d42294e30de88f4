// Writes the default tiny checkpoint, for tests that drive the programs from outside.
#include <iostream>
#include <string_view>

#include "tests/support/tiny_model.h"

int main(int count, char** arguments) {
  thimble::testing::TinyShape shape;
  if (count == 3 && std::string_view(arguments[2]) == "--vision") {
    shape.vision.emplace();
  } else if (count != 2) {
    std::cerr << "usage: make_tiny_checkpoint FOLDER [--vision]\n";
    return 2;
  }
  thimble::testing::write_tiny_checkpoint(arguments[1], shape);
  return 0;
}
