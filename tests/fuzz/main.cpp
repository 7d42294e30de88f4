// fuzz --target=NAME CORPUS [libFuzzer's flags]. The target's seeds are added to the corpus first.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>

#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t bytes, size_t most_bytes);

namespace {

using thimble::testing::Form;
using thimble::testing::Target;

Target target;
std::optional<thimble::testing::JsonMutator> json_mutator;

Target find_target(std::string_view flag) {
  using namespace thimble::testing;  // NOLINT(google-build-using-namespace)
  std::string names;
  for (const auto& group : {runtime_targets(), text_targets(), tool_targets(), checkpoint_targets(),
                            command_targets(), server_targets()}) {
    for (const Target& candidate : group) {
      if (flag == "--target=" + std::string(candidate.name)) return candidate;
      names += " " + std::string(candidate.name);
    }
  }
  fmt::print(stderr, "usage: fuzz --target=NAME CORPUS|INPUT [FLAG...]\nnames:{}\n", names);
  std::exit(2);
}

// Takes one word to an edge. Counts and offsets are tried first: they are few, and matter most.
void nudge_word(std::span<uint8_t> words, unsigned seed) {
  thimble::testing::Choices random(seed);
  const size_t count = std::min<size_t>(words.size() / 4, random.among({64U, 512U, 65536U}));
  uint32_t word = UINT32_MAX;
  uint8_t* place = nullptr;
  for (int tries = random.among({1, 8}); tries > 0 && word > UINT16_MAX; --tries) {
    place = &words[size_t{4} * random.below(count)];
    std::memcpy(&word, place, sizeof word);
  }
  constexpr uint32_t kInfinity = 0x7F800000;
  word = random.among({0U, 1U, word + 1, word - 1, word * 2, word / 2, word + 32, word - 32,
                       word | 1U << 31U, 1U << 16U, kInfinity - 1, kInfinity, UINT32_MAX});
  std::memcpy(place, &word, sizeof word);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  target = find_target(*count > 2 ? (*arguments)[1] : "");
  const thimble::testing::Seeds seeds = target.make_seeds();
  if (target.form == Form::json) json_mutator.emplace(seeds);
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

// Changing bytes at random mostly breaks the form, which is as far as the input then gets.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t bytes, size_t most_bytes,
                                          unsigned seed) {
  if (json_mutator && bytes > 1 && seed % 4 != 0) {
    const std::string text =
        json_mutator->mutate(thimble::testing::as_text({data + 1, bytes - 1}), seed);
    if (!text.empty() && text.size() < most_bytes)
      return std::ranges::copy(text, data + 1).out - data;
  }
  if (target.form == Form::words && bytes >= 6 && seed % 4 != 0) {
    nudge_word({data + 2, bytes - 2}, seed);
    return bytes;
  }
  return LLVMFuzzerMutate(data, bytes, most_bytes);
}
