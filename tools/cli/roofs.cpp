#include "tools/cli/roofs.h"

#include <algorithm>
#include <array>
#include <barrier>
#include <cstring>
#include <thread>
#include <vector>

#include "tools/cli/memory.h"
#include "tools/cli/stopwatch.h"

namespace thimble::cli {
namespace {

constexpr size_t kRounds = 5;
constexpr size_t kPassesPerRound = 4;  // Enough to dwarf the time that a thread takes to wake.

using Lanes = uint64_t __attribute__((vector_size(16)));

void read_all(std::span<const Lanes> data) {
  Lanes even{};
  Lanes odd{};
  for (size_t at = 0; at + 4 <= data.size(); at += 4) {
    even += data[at] ^ data[at + 1];
    odd += data[at + 2] ^ data[at + 3];
  }
  const Lanes sum = even + odd;
  // Uses the sum and may change memory, so that no pass can be optimized away.
  asm volatile("" : : "m"(sum) : "memory");
}

}  // namespace

double measure_read_rate(uint64_t buffer_bytes, uint32_t threads) {
  const Block block(buffer_bytes);
  const std::span<std::byte> bytes = block.span();
  // Pages that were never written all map to one page of zeros.
  std::memset(bytes.data(), 1, bytes.size());
  const size_t share = bytes.size() / sizeof(Lanes) / threads;

  std::barrier together(threads);
  std::array<double, kRounds> seconds{};
  const auto read_share = [&](uint32_t thread) {
    const std::span mine(reinterpret_cast<const Lanes*>(bytes.data()) + thread * share, share);
    for (double& round_seconds : seconds) {
      together.arrive_and_wait();
      const Stopwatch round;
      for (size_t pass = 0; pass < kPassesPerRound; ++pass) read_all(mine);
      together.arrive_and_wait();
      if (thread == 0) round_seconds = round.seconds();
    }
  };
  std::vector<std::jthread> others;
  for (uint32_t thread = 1; thread < threads; ++thread) others.emplace_back(read_share, thread);
  read_share(0);

  std::ranges::sort(seconds);
  return per_second(buffer_bytes * kPassesPerRound, seconds[kRounds / 2]);
}

}  // namespace thimble::cli
