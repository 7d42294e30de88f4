// Random calls until this many tokens have been computed, in rounds that each have another config.
#include <fmt/format.h>

#include <cstdlib>

#include "tests/fuzz/expect.h"
#include "tests/fuzz/random_calls.h"
#include "tests/fuzz/specimens.h"
#include "tests/support/heap/allocations.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kRounds = 45;

void soak(uint64_t tokens, uint32_t seed) {
  Choices choices(seed);
  Achievements done;
  uint64_t calls = 0;
  uint32_t allocations = 0;
  for (uint32_t round = 0; round < kRounds; ++round) {
    const TinyModel& model = language_specimens()[round % kLanguageSpecimens];
    thimble_config config = choose_config(model, choices);
    config.threads = choices.one_in(8) ? 2 : 1;
    const auto runtime = RandomCalls::start(model, config, RandomCalls::Trust::genuine, done);
    expect(runtime != nullptr, "the runtime starts");
    const uint32_t patience = std::array{1U, 8U, 2000U}[round / kLanguageSpecimens % 3];
    allocations += allocations_in([&] {
      for (; done.computed_tokens < tokens * (round + 1) / kRounds; ++calls)
        runtime->call(choices, patience);
      runtime->empty();
    });
  }

  fmt::print("{} calls\n", calls);
  for (const auto& [name, count] : {std::pair{"tokens computed", done.computed_tokens},
                                    {"tokens in the longest stream", done.longest_stream_tokens},
                                    {"slots evicted", done.evicted_slots},
                                    {"appends", done.appends},
                                    {"rewinds", done.rewinds},
                                    {"frames", done.frames},
                                    {"questions", done.questions},
                                    {"pins", done.pins},
                                    {"cancellations", done.cancellations},
                                    {"parking steps", done.parking_steps},
                                    {"saves", done.saves},
                                    {"loaded sessions that matched", done.twins}}) {
    fmt::print("{} {}\n", count, name);
    expect(count > 0, "every kind of call got something done");
  }
  fmt::print("{} allocations{}\n", allocations, counts_allocations() ? "" : " (skipped: no hook)");
  expect(allocations == 0, "nothing allocates");
}

}  // namespace
}  // namespace thimble::testing

int main(int count, char** arguments) {
  const uint64_t tokens = count > 1 ? std::strtoull(arguments[1], nullptr, 10) : 0;
  if (tokens == 0 || count > 3) {
    fmt::print(stderr, "usage: soak TOKENS [SEED]\n");
    return 2;
  }
  thimble::testing::soak(
      tokens, count > 2 ? static_cast<uint32_t>(std::strtoul(arguments[2], nullptr, 10)) : 1);
  return 0;
}
