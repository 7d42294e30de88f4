// Writes the default tiny checkpoint, for tests that drive the programs from outside.
#include <iostream>

#include "tests/support/tiny_model.h"

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: make_tiny_checkpoint FOLDER\n";
    return 2;
  }
  thimble::testing::write_tiny_checkpoint(arguments[1]);
  return 0;
}
