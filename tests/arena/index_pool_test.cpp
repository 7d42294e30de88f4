#include "arena/index_pool.h"

#include <doctest/doctest.h>

#include <array>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "tests/support/death.h"

namespace thimble::testing {
namespace {

struct Pool {
  explicit Pool(uint32_t capacity) : indices(arena, Purpose::cache_index, capacity) {}

  alignas(kArenaAlignment) std::array<uint8_t, 64> memory{};
  Arena arena{memory};
  IndexPool indices;
};

TEST_CASE("a pool deals out its lowest free index") {
  for (const uint32_t capacity : {1U, 31U, 32U, 33U, 200U}) {
    CAPTURE(capacity);
    Pool pool(capacity);
    for (uint32_t index = 0; index < capacity; ++index) REQUIRE(pool.indices.take() == index);

    std::mt19937 random(capacity);
    std::set<uint32_t> free;
    for (int round = 0; round < 2000; ++round) {
      const auto index = static_cast<uint32_t>(random() % capacity);
      if (random() % 3 != 0 && free.insert(index).second) {
        pool.indices.release(index);
      } else if (!free.empty()) {
        REQUIRE(pool.indices.take() == free.extract(free.begin()).value());
      }
      REQUIRE(pool.indices.taken() == capacity - free.size());
    }
  }
}

TEST_CASE("running out, or releasing twice, stops the program") {
  Pool pool(33);
  for (int i = 0; i < 33; ++i) pool.indices.take();
  CHECK(breaks_an_invariant([&] { pool.indices.take(); }));
  pool.indices.release(32);
  CHECK(breaks_an_invariant([&] { pool.indices.release(32); }));
}

TEST_CASE("threads that share a pool with nothing to spare never hold the same index") {
  constexpr uint32_t kThreads = 4;
  constexpr uint32_t kEach = 25;
  constexpr uint32_t kRounds = 2000;
  Pool pool(kThreads * kEach);
  std::array<uint32_t, kThreads * kEach> owners{};  // Not atomic: the pool orders its users.
  std::atomic<uint32_t> clashes{0};
  const auto churn = [&](uint32_t thread) {
    std::array<uint32_t, kEach> held{};
    for (uint32_t& index : held) owners[index = pool.indices.take()] = thread;
    for (uint32_t round = 0; round < kRounds; ++round) {
      for (uint32_t& index : held) {
        if (owners[index] != thread) ++clashes;
        pool.indices.release(index);
        owners[index = pool.indices.take()] = thread;
      }
    }
    for (const uint32_t index : held) pool.indices.release(index);
  };
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (uint32_t thread = 0; thread < kThreads; ++thread) threads.emplace_back(churn, thread);
  for (std::thread& thread : threads) thread.join();
  CHECK(clashes.load() == 0);
  CHECK(pool.indices.taken() == 0);
}

}  // namespace
}  // namespace thimble::testing
