// What lengthens a small cache's memory: learned importance, merging, and how its bytes are spent.
#include <doctest/doctest.h>

#include <cmath>
#include <optional>

#include "runtime/state/kv/eviction.h"
#include "tests/runtime/state/kv/naive_policy.h"
#include "tests/runtime/state/kv/rig.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kSize = 16;

// To every head, with no RoPE.
void append_token(Rig& rig, const Vector& key, const Vector& value) {
  kv::Cache& cache = rig.cache();
  const uint64_t now = cache.position();
  const bool renewed = cache.renew_budgets();
  for (uint32_t head = 0; renewed && head < rig.shape().heads; ++head)
    cache.trim(head, rig.ranks());
  for (uint32_t head = 0; head < rig.shape().heads; ++head) {
    if (now % kPageSlots == 0) cache.maintain(head, now, rig.ranks());
    append_text(cache.head(head), cache.pins(), now, nullptr, key.data(), value.data());
  }
  rig.state().commit(1);
}

std::optional<HeldSlot> slot_at(Rig& rig, uint64_t position) {
  for (const HeldSlot& held : slots_of(rig.cache().head(0), rig.cache().position())) {
    if (held.position == position) return held;
  }
  return {};
}

// A value's first channel is the logarithm of its importance.
schema::ImportanceT by_first_channel() {
  schema::ImportanceT fit;
  fit.key_weights = fit.value_weights = Vector(kSize);
  fit.value_weights[0] = 1;
  return fit;
}

Vector value_worth(float exponent) {
  Vector value(kSize);
  value[0] = exponent;
  return value;
}

TEST_CASE("a slot's importance is what the file's weights say") {
  std::mt19937 random(1);
  schema::ImportanceT fit;
  fit.key_weights = random_vector(random, kSize);
  fit.value_weights = random_vector(random, kSize);
  fit.novelty_weight = 3;
  fit.length_weight = -2;
  fit.bias = -4;
  Rig rig({.kv_heads = 1, .spare_chunks = 20, .importance = &fit});
  NaiveNovelty novelty;
  for (uint32_t position = 0; position < 100; ++position) {
    const Vector key = random_vector(random, kSize, 0.5F);
    const Vector value = random_vector(random, kSize);
    append_token(rig, key, value);
    const double exponent = dot(key, fit.key_weights) + dot(value, fit.value_weights) +
                            3 * std::log2(novelty.of_next(key) + 0.01) -
                            2 * std::log2(dot(value, value)) - 4;
    REQUIRE(std::abs(slot_at(rig, position).value().slot().tag().novelty() -
                     std::exp2(std::min(0.0, exponent) / 16)) < 0.005);
  }
}

TEST_CASE("the default policy keeps an important slot that nothing attends to, and a busy one") {
  const schema::ImportanceT fit = by_first_channel();
  for (const kv::Policy policy : {kv::Policy::novel_mean, kv::Policy::mean}) {
    Rig rig({.kv_heads = 1, .options = {.policy = policy}, .importance = &fit});
    for (uint32_t position = 0; position < 600; ++position) {
      append_token(rig, Vector(kSize, 1),
                   value_worth(position == 10   ? -5
                               : position == 20 ? -40
                                                : -12));
      if (position == 20) slot_at(rig, 20).value().score() = 1U << 22U;
    }
    CHECK(slot_at(rig, 10).has_value() == (policy == kv::Policy::novel_mean));
    CHECK(slot_at(rig, 20));
    CHECK_FALSE(slot_at(rig, 30));
  }
}

TEST_CASE("importance fades, so old facts make way for slightly lesser new ones") {
  const schema::ImportanceT fit = by_first_channel();
  Rig rig({.kv_heads = 1, .importance = &fit});
  const auto reach = [&](uint64_t end) {
    while (rig.cache().position() < end)
      append_token(rig, Vector(kSize, 1), value_worth(rig.cache().position() == 10 ? -5 : -5.5F));
  };
  reach(2000);
  CHECK(slot_at(rig, 10));
  reach(5000);
  CHECK_FALSE(slot_at(rig, 10));
}

TEST_CASE("with importance, the hot page takes half the chunks, unless the cache is FP16") {
  const schema::ImportanceT fit = by_first_channel();
  const auto hot_chunks = [](const schema::ImportanceT* importance, bool tiered) {
    Rig rig({.kv_heads = 1, .options = {.tiered = tiered}, .importance = importance});
    append_token(rig, Vector(kSize, 1), Vector(kSize, 1));
    return rig.pool().taken().chunks;
  };
  CHECK(hot_chunks(nullptr, true) == 8);
  CHECK(hot_chunks(&fit, true) == 4);
  CHECK(hot_chunks(&fit, false) == 8);
}

TEST_CASE("every head has a page of archive before any has more") {
  const schema::ImportanceT fit = by_first_channel();
  Rig rig({.kv_heads = 4,
           .retrieval_scores = {100, 0.02F, 0.02F, 0.02F},
           .spare_chunks = 20,
           .importance = &fit});
  for (int token = 0; token < 1000; ++token) append_token(rig, Vector(kSize, 1), Vector(kSize, 1));
  CHECK(rig.cache().head(0).count(kv::archive) > 10);
  for (uint32_t head = 1; head < 4; ++head) CHECK(rig.cache().head(head).count(kv::archive) == 1);
}

// The archive has one slot too many. That of position 10 leaves, and position 50 has a key like it.
struct Overfull {
  Overfull(bool merges, bool tiered, uint32_t int8_pages, float likeness = 1.05F)
      : rig({.kv_heads = 1,
             .options = {.tiered = tiered, .policy = kv::Policy::mean, .merges = merges},
             .spare_chunks = 60}) {
    std::mt19937 random(2);
    for (uint32_t position = 0; position < 165; ++position) {
      keys.push_back(random_vector(random, kSize));
      values.push_back(random_vector(random, kSize));
      for (uint32_t i = 0; position == 50 && i < kSize; ++i) keys[50][i] = keys[10][i] * likeness;
      append_token(rig, keys.back(), values.back());
    }
    kv::trim(rig.cache().head(0), 165, {.pages = 100, .int8_pages = int8_pages}, rig.ranks());
    // The means are 300, and 100 for the one that leaves.
    for (const HeldSlot& held : slots_of(rig.cache().head(0), 165))
      held.score() = static_cast<uint32_t>(165 - held.position) * (held.position == 10 ? 100 : 300);
  }

  void evict_one() {
    kv::trim(rig.cache().head(0), 165, {100, 100, 1}, rig.ranks());
    REQUIRE_FALSE(slot_at(rig, 10));
  }
  Vector value_at(uint64_t position) { return rig.value_in(slot_at(rig, position).value().slot()); }

  Rig rig;
  std::vector<Vector> keys, values;
};

TEST_CASE("a leaving slot is merged into the one whose key is like its own, at any precision") {
  for (const kv::Precision precision :
       {kv::Precision::fp16, kv::Precision::int8, kv::Precision::int4}) {
    Overfull cache(true, precision != kv::Precision::fp16,
                   precision == kv::Precision::int4 ? 0 : 100);
    REQUIRE(slot_at(cache.rig, 50).value().page->value_precision == precision);
    Vector mean = cache.value_at(50);
    const Vector leaving = cache.value_at(10);
    for (uint32_t i = 0; i < kSize; ++i) mean[i] += (leaving[i] - mean[i]) / 4;
    const Vector neighbour = cache.value_at(51);
    cache.evict_one();
    CHECK(relative_error(cache.value_at(50), mean) < error_bound(precision));
    CHECK(slot_at(cache.rig, 50).value().score() == doctest::Approx(115 * 400).epsilon(0.001));
    CHECK(cache.value_at(51) == neighbour);
  }
}

TEST_CASE("nothing is merged unasked, or into a slot that is unlike, pinned or of another kind") {
  for (int reason = 0; reason < 4; ++reason) {
    CAPTURE(reason);
    Overfull cache(reason != 0, true, 100, reason == 1 ? 2 : 1.05F);
    const kv::Slot like = slot_at(cache.rig, 50).value().slot();
    like.set_tag({50, 1, reason == 2 ? kv::Kind::patch : kv::Kind::text, reason == 3});
    const Vector before = cache.value_at(50);
    cache.evict_one();
    CHECK(cache.value_at(50) == before);
  }
}

}  // namespace
}  // namespace thimble::testing
