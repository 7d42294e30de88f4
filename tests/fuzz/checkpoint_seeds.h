// Seeds in the formats that the tests' usual writer of checkpoints does not have.
#pragma once

#include <string>

namespace thimble::testing {

std::string make_gguf(bool sentencepiece);
std::string make_sentencepiece_file();

}  // namespace thimble::testing
