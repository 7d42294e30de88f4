// fuzz --target=NAME CORPUS [libFuzzer's flags]. The target's seeds are added to the corpus first.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t bytes, size_t most_bytes);

namespace {

using thimble::testing::Target;

Target target;
std::optional<thimble::testing::JsonMutator> json_mutator;

Target find_target(std::string_view flag) {
  using namespace thimble::testing;  // NOLINT(google-build-using-namespace)
  std::string names;
  for (const auto& group : {runtime_targets(), text_targets(), checkpoint_targets(),
                            command_targets(), server_targets()}) {
    for (const Target& candidate : group) {
      if (flag == "--target=" + std::string(candidate.name)) return candidate;
      names += " " + std::string(candidate.name);
    }
  }
  fmt::print(stderr, "usage: fuzz --target=NAME CORPUS|INPUT [FLAG...]\nnames:{}\n", names);
  std::exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  target = find_target(*count > 2 ? (*arguments)[1] : "");
  const thimble::testing::Seeds seeds = target.make_seeds();
  if (target.is_json) json_mutator.emplace(seeds);
  const std::filesystem::path corpus = (*arguments)[2];
  if (std::filesystem::is_regular_file(corpus)) return 0;
  std::filesystem::create_directories(corpus);
  for (size_t index = 0; index < seeds.size(); ++index)
    std::ofstream(corpus / fmt::format("seed-{}", index), std::ios::binary) << seeds[index];
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t bytes) {
  target.run({data, bytes});
  return 0;
}

// Changing bytes mostly breaks JSON's syntax, which is as far as the input then gets.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t bytes, size_t most_bytes,
                                          unsigned seed) {
  if (json_mutator && bytes > 1 && seed % 4 != 0) {
    const std::string text =
        json_mutator->mutate(thimble::testing::as_text({data + 1, bytes - 1}), seed);
    if (!text.empty() && text.size() < most_bytes)
      return std::ranges::copy(text, data + 1).out - data;
  }
  return LLVMFuzzerMutate(data, bytes, most_bytes);
}
