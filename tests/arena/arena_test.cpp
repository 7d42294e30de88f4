#include "arena/arena.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>

#include "tests/support/death.h"

namespace thimble::testing {
namespace {

struct Inner {
  Inner(Arena& arena, uint32_t count) : words(arena.take<uint32_t>(Purpose::sessions, count)) {}
  uint32_t* words;
};

struct Layout {
  explicit Layout(Arena& arena)
      : bytes(arena.take<uint8_t>(Purpose::weights, 65)),
        nothing(arena.take<float>(Purpose::logits, 0)),
        floats(arena.take<float>(Purpose::cache_data, 16)),
        inner(arena.reserve<Inner, 100>(Purpose::runtime)) {
    arena.construct(inner, 3U);
  }
  uint8_t* bytes;
  float* nothing;
  float* floats;
  Inner* inner;
};
constexpr uint64_t kLayoutBytes = 128 + 64 + 128 + 64;

struct alignas(kArenaAlignment) Memory : std::array<uint8_t, kLayoutBytes> {};

TEST_CASE("measuring finds what placing uses") {
  Arena measuring;
  const Layout measured(measuring);
  CHECK_FALSE(measuring.placing());
  CHECK(measured.bytes == nullptr);
  CHECK(measured.inner == nullptr);
  REQUIRE(measuring.ledger().total_bytes() == kLayoutBytes);

  Memory memory{};
  Arena placing(memory);
  const Layout placed(placing);
  CHECK(placing.ledger() == measuring.ledger());
  const auto offset = [&](void* buffer) { return static_cast<uint8_t*>(buffer) - memory.data(); };
  CHECK(offset(placed.bytes) == 0);
  CHECK(offset(placed.floats) == 128);
  CHECK(offset(placed.inner) == 192);
  CHECK(offset(placed.inner->words) == 320);
}

TEST_CASE("taking a buffer leaves its memory untouched") {
  Memory memory{};
  memory.fill(0xA5);
  Arena(memory).take<uint64_t>(Purpose::workspace, kLayoutBytes / 8);
  CHECK(std::ranges::count(memory, 0xA5) == kLayoutBytes);
}

TEST_CASE("the ledger charges padding to the buffer before it") {
  Arena arena;
  const Layout layout(arena);
  arena.take<uint8_t>(Purpose::cache_slots, 1);
  arena.take<uint8_t>(Purpose::cache_index, 129);
  const Ledger& ledger = arena.ledger();
  CHECK(ledger.bytes(Purpose::weights) == 128);
  CHECK(ledger.bytes(Purpose::logits) == 0);
  CHECK(ledger.bytes(Purpose::runtime) == 128);
  CHECK(ledger.cache_bytes() == 64 + 64 + 192);
  uint64_t sum = 0;
  for (size_t i = 0; i < kPurposeCount; ++i) sum += ledger.bytes(static_cast<Purpose>(i));
  CHECK(sum == ledger.total_bytes());
}

TEST_CASE("sizes saturate instead of wrapping") {
  for (const uint64_t count : {kSaturated, kSaturated / 4, kSaturated / 4 + 2}) {
    Arena arena;
    arena.take<float>(Purpose::cache_data, count);
    arena.take<float>(Purpose::cache_index, 1);
    CHECK(arena.ledger().total_bytes() == kSaturated);
    CHECK(arena.ledger().cache_bytes() == kSaturated);
  }
}

static_assert(fits(0, 0, 0) && fits(3, 7, 10) && !fits(3, 8, 10) && !fits(11, 0, 10));
static_assert(!fits(2, kSaturated, 10) && !fits(kSaturated, 2, 10));
static_assert(saturating_add(kSaturated - 2, 1) == kSaturated - 1);
static_assert(saturating_add(kSaturated - 2, 3) == kSaturated);
static_assert(saturating_multiply(uint64_t{1} << 32U, uint64_t{1} << 32U) == kSaturated);
static_assert(saturating_multiply(kSaturated, 0) == 0);
static_assert(divide_up(UINT32_MAX, 2) == 1U << 31U && divide_up(0U, 5) == 0);
static_assert(round_up(64U, 64) == 64 && round_up(65U, 64) == 128);

TEST_CASE("an arena that is sealed, full or misaligned stops the program") {
  Memory memory{};
  Arena arena(memory);
  CHECK_FALSE(breaks_an_invariant([&] { arena.take<uint8_t>(Purpose::logits, kLayoutBytes); }));
  CHECK(breaks_an_invariant([&] { arena.take<uint8_t>(Purpose::logits, kLayoutBytes + 1); }));
  CHECK(breaks_an_invariant([&] { arena.take<float>(Purpose::logits, kSaturated / 4 + 2); }));
  CHECK(breaks_an_invariant([&] { const Arena shifted({&memory[8], 64}); }));
  arena.seal();
  CHECK(breaks_an_invariant([&] { arena.take<uint8_t>(Purpose::logits, 1); }));
}

}  // namespace
}  // namespace thimble::testing
