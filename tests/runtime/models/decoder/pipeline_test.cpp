#include "runtime/compute/pipeline.h"

#include <doctest/doctest.h>

#include <chrono>
#include <thread>
#include <vector>

#include "kernels/dispatch.h"

namespace thimble::testing {
namespace {

struct Threads {
  explicit Threads(uint32_t count) { REQUIRE(workers.start(count).ok()); }

  platform::Workers workers;
  alignas(kArenaAlignment) std::array<uint8_t, 1024> workspace{};
  Engine engine{*kernels::usable_set({}, 0), &workers, workspace.data(), workspace.size()};
};

TEST_CASE("a pipeline's tokens take each stage once, and in order") {
  constexpr uint32_t kStages = 5;
  for (const uint32_t count : {2U, 3U, 5U, 8U}) {
    Threads threads(count);
    for (const uint32_t tokens : {24 * count, 255U, 256U}) {
      std::vector<uint32_t> expected(tokens);
      for (uint32_t token = 0; token < tokens; ++token) expected[token] = token;
      std::array<std::vector<uint32_t>, kStages> seen;
      Pipeline().run(threads.engine, tokens, [&](Pipeline::Lane& lane) {
        for (std::vector<uint32_t>& stage : seen) {
          lane.await_turn();
          for (uint32_t token = lane.first_token(); token < lane.end_token(); ++token)
            stage.push_back(token);
          lane.end_turn();
        }
      });
      for (const std::vector<uint32_t>& stage : seen) CHECK(stage == expected);
    }
  }
}

TEST_CASE("a pipeline needs tokens and workspace for each thread") {
  const Threads two(2);
  CHECK(Pipeline::most_lane_tokens(two.engine, 48) == 24);
  CHECK(Pipeline::most_lane_tokens(two.engine, 100) == 52);
  CHECK(Pipeline::most_lane_tokens(two.engine, 47) == 0);
  CHECK(Pipeline::most_lane_tokens(Threads(1).engine, 128) == 0);
  CHECK(Pipeline().admits(two.engine, 512));
  CHECK_FALSE(Pipeline().admits(two.engine, 513));
}

TEST_CASE("a pipeline rests for a few batches after one thread held it up") {
  Threads threads(2);
  Pipeline pipeline;
  pipeline.run(threads.engine, 128, [](Pipeline::Lane& lane) {
    lane.await_turn();
    if (lane.first_token() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    lane.end_turn();
  });
  uint32_t rested = 0;
  while (rested < 100 && !pipeline.admits(threads.engine, 64)) ++rested;
  CHECK(rested == 3);
}

}  // namespace
}  // namespace thimble::testing
