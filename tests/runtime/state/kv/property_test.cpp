// Seeded streams against the naive model. CheckedStream makes most of the assertions.
#include <doctest/doctest.h>

#include <array>
#include <cstdlib>
#include <numeric>

#include "tests/runtime/state/kv/checked_stream.h"

namespace thimble::testing {
namespace {

using kv::kHalfLifeTokens;
using kv::Policy;

constexpr std::array kPolicies = {Policy::novel_mean, Policy::sum, Policy::max, Policy::mean,
                                  Policy::window};

// A stream that starts here soon passes 2^32, where scores are halved too.
constexpr uint64_t kNearWrap = (uint64_t{1} << 32U) - 10 * kPageSlots;

TEST_CASE("each policy evicts what its naive model does, through halvings, folds and 2^32") {
  for (const Policy policy : kPolicies) {
    for (const uint32_t context_tokens : {512U, 1U << 16U}) {
      CAPTURE(static_cast<int>(policy));
      CAPTURE(context_tokens);
      Rig rig({.kv_heads = 1,
               .context_tokens = context_tokens,
               .options = {.policy = policy},
               .spare_chunks = 20});
      CheckedStream stream(rig, 1, kNearWrap);
      REQUIRE(stream.pin({kNearWrap, kNearWrap + 9}) == Code::ok);
      REQUIRE(stream.pin({kNearWrap + 310, kNearWrap + 330}) == Code::ok);
      for (int part = 0; part < 9; ++part) stream.write(kHalfLifeTokens / 4 + 1);
      CHECK(stream.head(0).evicted > 2 * kHalfLifeTokens);
      CHECK((stream.head(0).folds > 20) == (context_tokens == 512));
    }
  }
}

TEST_CASE("a ratio keeps its share of all the unpinned slots ever written, and does not compound") {
  for (const Policy policy : kPolicies) {
    for (const float ratio : {0.3F, 0.75F}) {
      CAPTURE(static_cast<int>(policy));
      Rig rig({.kv_heads = 1,
               .options = {.policy = policy, .evict_ratio = ratio},
               .spare_chunks = 500});
      CheckedStream stream(rig, 2, kNearWrap);
      REQUIRE(stream.pin({kNearWrap, kNearWrap + 40}) == Code::ok);
      REQUIRE(stream.pin({kNearWrap + 100, kNearWrap + 160}) == Code::ok);
      stream.write(1600 + 1);
      CHECK(std::abs(static_cast<double>(stream.head(0).evicted) - 1500.0 * ratio) <= 1);
    }
  }
}

// Some of every kind, small enough that room is soon short.
RigSpec random_spec(std::mt19937& random, Vector& layer_shares) {
  const auto below = [&](uint32_t end) { return static_cast<uint32_t>(random() % end); };
  RigSpec spec{.layers = 1 + below(3),
               .kv_heads = 1 + below(2),
               .head_size = std::array{8U, 16U, 24U}[below(3)],
               .context_tokens = std::array{128U, 170U, 256U, 400U, 640U, 4096U}[below(6)],
               .fp16_key_layers = below(2) * below(8),
               .options = {.tiered = below(4) != 0,
                           .policy = kPolicies[below(5)],
                           .evict_ratio = std::array{0.0F, 0.0F, 0.3F, 0.95F}[below(4)]},
               .sessions = 1 + below(2)};
  const uint32_t heads = spec.layers * spec.kv_heads;
  spec.spare_chunks = below(heads << below(9));
  for (uint32_t head = 0; head < heads; ++head) {
    spec.retrieval_scores.push_back(0.02F + static_cast<float>(below(1U << below(6))));
  }
  if (below(2) == 0) {
    for (uint32_t layer = 0; layer < spec.layers; ++layer)
      layer_shares.push_back(static_cast<float>(below(3)));
    layer_shares[below(spec.layers)] = 1;
    spec.options.layer_shares = layer_shares;
  }
  return spec;
}

TEST_CASE("random caches, with random pins, keep every promise and leak no page") {
  // For a longer search, ask for more.
  const char* asked = std::getenv("THIMBLE_TEST_SEEDS");
  const uint32_t seeds = asked != nullptr ? static_cast<uint32_t>(std::stoul(asked)) : 100;
  std::map<Code, uint32_t> pin_outcomes;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Vector layer_shares;
    RigSpec spec = random_spec(random, layer_shares);
    const schema::ImportanceT unfitted;  // It changes the pages' formats, and no score.
    if (seed % 3 == 0) spec.importance = &unfitted;
    Rig rig(spec);
    const uint64_t first = seed % 2 == 0 ? 0 : kNearWrap;
    std::vector<std::unique_ptr<CheckedStream>> streams(spec.sessions);
    for (uint32_t turn = 0; turn < 14 * spec.sessions; ++turn) {
      const auto session = static_cast<uint32_t>(random() % spec.sessions);
      auto& stream = streams[session];
      if (stream == nullptr || random() % 32 == 0) {
        stream = std::make_unique<CheckedStream>(rig, turn, first, session);
      }
      if (random() % 2 == 0) {
        const uint64_t start = std::max(stream->now() + random() % 300, first + 200) - 200;
        ++pin_outcomes[stream->pin({start, start + 1 + random() % (2U << random() % 8)})];
      }
      stream->write(1 + random() % (random() % 4 == 0 ? 20 : 200));

      kv::Capacity taken;
      for (const auto& each : streams) taken = each != nullptr ? taken + each->footprint() : taken;
      REQUIRE(rig.pool().taken().chunks == taken.chunks);
      REQUIRE(rig.pool().taken().pages == taken.pages);
    }
    for (uint32_t session = 0; session < spec.sessions; ++session) rig.cache(session).reset();
    REQUIRE(rig.pool().taken().fits_in({}));
  }
  for (const Code code : {Code::ok, Code::budget, Code::limit, Code::wrong_state}) {
    CHECK(pin_outcomes[code] > 0);
  }
}

TEST_CASE("only heads that reach far weigh novelty") {
  Rig rig({.layers = 1, .retrieval_scores = {0.02F, 0.5F}});
  CHECK_FALSE(rig.shape().weighs_novelty(0));
  CHECK(rig.shape().weighs_novelty(1));
}

TEST_CASE("a full archive is divided by reach, or by the layers' shares, and all of it is used") {
  const Vector layer_shares = {3, 1};
  RigSpec spec{.layers = 2, .retrieval_scores = {1, 3, 2, 4}, .spare_chunks = 150};
  Vector expected = {0.1F, 0.3F, 0.2F, 0.4F};
  SUBCASE("by reach") {}
  SUBCASE("by layer, and by reach within one") {
    spec.options.layer_shares = layer_shares;
    expected = {3 / 16.0F, 9 / 16.0F, 1 / 12.0F, 2 / 12.0F};
  }
  SUBCASE("equally, for a window") {
    spec.options.policy = Policy::window;
    expected.assign(4, 0.25F);
  }
  Rig rig(spec);
  CheckedStream stream(rig, 3);
  stream.write(1500);
  Vector pages;
  for (uint32_t head = 0; head < 4; ++head) {
    pages.push_back(static_cast<float>(rig.cache().head(head).pages(kv::archive).count));
  }
  const float all_pages = std::accumulate(pages.begin(), pages.end(), 0.0F);
  for (uint32_t head = 0; head < 4; ++head)
    CHECK(std::abs(pages[head] - expected[head] * all_pages) <= 1);
  CHECK(stream.footprint().chunks + rig.shape().int4_format(0).chunks() > rig.shape().quota.chunks);
}

TEST_CASE("slots older than any position can tell stay the oldest") {
  Rig rig({.kv_heads = 1, .options = {.policy = Policy::window}, .spare_chunks = 20});
  kv::Cache& cache = rig.cache();
  const kv::Head head = cache.head(0);
  const auto write_half_life = [&] {
    const Vector value(rig.shape().head_size, 1);
    for (uint32_t token = 0; token < kHalfLifeTokens; ++token, rig.state().commit(1)) {
      if (cache.renew_budgets()) cache.trim(0, rig.ranks());
      if (token % kPageSlots == 0) cache.maintain(0, cache.position(), rig.ranks());
      append_text(head, cache.pins(), cache.position(), value.data(), value.data(), value.data());
    }
  };
  REQUIRE(cache.pin({100, 110}).ok());
  write_half_life();

  // As if the stream had run on for this long, and folds had closed the gap.
  constexpr uint32_t kLeap = 1U << 30U;
  for (uint32_t leaps = 1; leaps <= 6; ++leaps) {
    CAPTURE(leaps);
    rig.state().commit(kLeap);
    head.state().pinned_shift += kLeap;
    write_half_life();
    uint32_t ancient = 0;
    head.for_each_mutable_slot([&](kv::Slot slot) {
      const uint32_t age = slot.age(cache.position());
      REQUIRE(slot.tag().pinned() == (age > kHalfLifeTokens));
      if (!slot.tag().pinned()) return;
      ++ancient;
      REQUIRE(age >= std::min<uint64_t>(cache.position() - 110, kv::kOldestAge));
      REQUIRE(age <= kv::kOldestAge + kHalfLifeTokens);
    });
    CHECK(ancient == 10);
  }
}

TEST_CASE("exposure counts each token as often halved as its attention") {
  for (const uint64_t now : {uint64_t{32}, uint64_t{kHalfLifeTokens}, kNearWrap + 1000}) {
    double expected = 0;
    double weight = 1;
    for (uint32_t age = 1; age <= std::min<uint64_t>(now, 40 * kHalfLifeTokens); ++age) {
      expected += weight;
      if (std::abs(kv::exposure(age, now) / expected - 1) > 1e-6) FAIL("at age ", age);
      if ((now - age) % kHalfLifeTokens == 0) weight /= 2;
    }
    if (now > UINT32_MAX) CHECK(kv::exposure(UINT32_MAX, now) == doctest::Approx(expected));
  }
}

TEST_CASE("ranges that touch count as one, and too many that do not are refused") {
  kv::Pins pins;
  for (uint64_t i = 1; i <= kv::Pins::kMostRanges; ++i)
    REQUIRE(pins.add({10 * i, 10 * i + 5}, 0).ok());
  CHECK(pins.add({900, 901}, 0).code == Code::limit);
  CHECK(pins.add({15, 20}, 0).ok());
  CHECK(pins.add({900, 901}, 0).ok());
  CHECK(pins.marked_below(32) == 15 + 2);

  // The prefix takes in what follows it only while that is still hot.
  kv::Pins late = pins;
  CHECK(pins.add({0, 10}, 0).ok());
  CHECK(pins.prefix().end == 25);
  CHECK(late.add({0, 10}, kPageSlots).ok());
  CHECK(late.prefix().end == kv::kSinkSlots);
  CHECK(late.contains(24));
  CHECK_FALSE(late.contains(25));
}

}  // namespace
}  // namespace thimble::testing
