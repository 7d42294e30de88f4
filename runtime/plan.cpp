#include "runtime/plan.h"

#include <algorithm>

#include "runtime/bisect.h"
#include "runtime/cache/cache.h"
#include "runtime/runtime.h"

namespace thimble {
namespace {

constexpr uint32_t kDefaultCacheTokens = 4096;

// The sizes that a cache may have, in chunks.
class CacheSizes {
 public:
  CacheSizes(const cache::Shape& shape, uint32_t sessions)
      : shape_(shape),
        sessions_(sessions),
        // The pool numbers the chunks of all sessions in 32 bits.
        most_(std::max(least(), std::min(shape_.most_useful_chunks(), INT32_MAX / sessions))) {}

  uint32_t least() const { return shape_.least_chunks; }
  cache::Shape shape(uint32_t chunks) const { return shape_.with_chunks(chunks); }

  uint64_t bytes(uint32_t chunks) const {
    const cache::Shape sized = shape(chunks);
    Arena arena;
    cache::PagePool pool(arena, sized, sessions_, kernels::scalar_set());
    for (uint32_t i = 0; i < sessions_; ++i) const cache::Cache cache(arena, sized, pool);
    return arena.ledger().cache_bytes();
  }

  template <class Test>
  uint32_t largest(const Test& passes) const {
    return last_passing(least(), most_, passes);
  }

  template <class Test>
  uint32_t smallest(const Test& passes) const {
    const auto fails = [&](uint32_t chunks) { return !passes(shape(chunks)); };
    return last_passing(least() - 1, most_ - 1, fails) + 1;
  }

 private:
  cache::Shape shape_;
  uint32_t sessions_;
  uint32_t most_;
};

uint32_t chunks_for_tokens(const CacheSizes& sizes, uint32_t tokens) {
  return sizes.smallest([tokens](const cache::Shape& shape) {
    // A page to spare, since a pinned system prompt leaves its last one partly empty.
    const uint32_t wanted = std::min(tokens, shape.context_tokens) + cache::kPageSlots;
    return shape.tokens_held(shape.wide_row) >= wanted;
  });
}

}  // namespace

Result<Plan> make_plan(const ModelFile& model, const thimble_config& config, uint64_t spare_bytes) {
  const Result<Settings> settings = Settings::from(config, model);
  THIMBLE_TRY(settings.status());
  const CacheSizes sizes(cache::Shape(model.decoder(), settings->cache), settings->sessions);
  Plan plan{*settings};
  const auto measure = [&](uint32_t chunks) {
    plan.cache_chunks = chunks;
    return Runtime::measure(model, plan);
  };
  const auto fitting_budget = [&](uint64_t budget_bytes) {
    return sizes.largest(
        [&](uint32_t chunks) { return measure(chunks).total_bytes() <= budget_bytes; });
  };
  plan.minimum_bytes = measure(sizes.least()).total_bytes();

  uint32_t chunks = 0;
  if (config.budget_bytes > 0) {
    if (config.budget_bytes < plan.minimum_bytes) {
      return Status{Code::budget, "the budget is too small", plan.minimum_bytes,
                    config.budget_bytes};
    }
    chunks = fitting_budget(config.budget_bytes);
  } else if (config.cache_bytes > 0) {
    if (const uint64_t least_bytes = sizes.bytes(sizes.least()); config.cache_bytes < least_bytes) {
      return Status{Code::budget, "the cache is too small", least_bytes, config.cache_bytes};
    }
    chunks = sizes.largest([&](uint32_t size) { return sizes.bytes(size) <= config.cache_bytes; });
  } else if (config.cache_tokens > 0) {
    chunks = chunks_for_tokens(sizes, config.cache_tokens);
  } else {
    chunks = chunks_for_tokens(sizes, kDefaultCacheTokens);
    if (measure(chunks).total_bytes() > spare_bytes) chunks = fitting_budget(spare_bytes);
  }

  plan.ledger = measure(chunks);
  const cache::Shape shape = sizes.shape(chunks);
  plan.cache_tokens = std::min(shape.tokens_held(shape.narrow_row), shape.context_tokens);
  return plan;
}

uint64_t cache_bytes_for(const cache::Pins& pins, const cache::Shape& shape, uint32_t sessions) {
  const CacheSizes sizes(shape, sessions);

  // Rings grow with the cache and take room from pins, so a size that fits may lie below one that
  // does not. Start from one that has room for the largest rings, and come down.
  const cache::Room ample = shape.largest().fixed_room() + pins.room(shape);
  uint32_t chunks =
      sizes.smallest([&](const cache::Shape& sized) { return ample.fits_in(sized.quota); });
  while (chunks > sizes.least() && cache::Cache::pins_fit(sizes.shape(chunks - 1), pins)) --chunks;
  return sizes.bytes(chunks);
}

}  // namespace thimble
