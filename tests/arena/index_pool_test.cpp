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
  IndexPool::Cursor cursor;
};

TEST_CASE("a pool deals out low indices first, and then whatever is free") {
  for (const uint32_t capacity : {1U, 31U, 32U, 33U, 200U}) {
    CAPTURE(capacity);
    Pool pool(capacity);
    for (uint32_t index = 0; index < capacity; ++index)
      REQUIRE(pool.indices.take(pool.cursor) == index);

    std::mt19937 random(capacity);
    std::set<uint32_t> free;
    for (int round = 0; round < 2000; ++round) {
      const auto index = static_cast<uint32_t>(random() % capacity);
      if (random() % 3 != 0 && free.insert(index).second) {
        pool.indices.release(index, pool.cursor);
      } else if (!free.empty()) {
        REQUIRE(free.erase(pool.indices.take(pool.cursor)) == 1);
      }
      REQUIRE(pool.indices.taken() == capacity - free.size());
    }
  }
}

TEST_CASE("takers who alternate each get indices that lie together") {
  Pool pool(128);
  IndexPool::Cursor other;
  for (uint32_t i = 0; i < 32; ++i) {
    REQUIRE(pool.indices.take(pool.cursor) == i);
    REQUIRE(pool.indices.take(other) == 32 + i);
  }
}

TEST_CASE("running out, or releasing twice, stops the program") {
  Pool pool(33);
  for (int i = 0; i < 33; ++i) pool.indices.take(pool.cursor);
  CHECK(breaks_an_invariant([&] { pool.indices.take(pool.cursor); }));
  pool.indices.release(32, pool.cursor);
  CHECK(breaks_an_invariant([&] { pool.indices.release(32, pool.cursor); }));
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
    IndexPool::Cursor cursor;
    for (uint32_t& index : held) owners[index = pool.indices.take(cursor)] = thread;
    for (uint32_t round = 0; round < kRounds; ++round) {
      for (uint32_t& index : held) {
        if (owners[index] != thread) ++clashes;
        pool.indices.release(index, cursor);
        owners[index = pool.indices.take(cursor)] = thread;
      }
    }
    for (const uint32_t index : held) pool.indices.release(index, cursor);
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
