#include "tools/host/model/plan_bound.h"

#include <algorithm>
#include <span>

#include "tools/host/failure.h"

namespace thimble::host {
namespace {

constexpr uint64_t kAmpleBytes = uint64_t{1} << 50;

// An outline's cache holds the fewest tokens for its bytes, and scratch grows with the tokens. With
// this many times the bytes, it holds more than any conversion's.
constexpr uint64_t kDensestCacheRatio = 4;

// An outline needs the most for a number of tokens. Where a size is given instead, another
// conversion may fill it more exactly, and with more tokens.
uint64_t most_arena_bytes(const ModelFile& outline, const ModelOptions& options,
                          const thimble_view* view, const thimble_plan& worst) {
  ModelOptions roomy = options;
  thimble_config& settings = roomy.settings = options.roomiest_settings.value_or(options.settings);
  const bool store = settings.store || settings.stored_sessions > 0;
  if (!options.has_size() && !store) return worst.arena_bytes + worst.cut_to_fit_machine_bytes;

  const uint64_t budget_bytes = settings.budget_bytes > 0 ? settings.budget_bytes : kAmpleBytes;
  const uint64_t cache_bytes = settings.cache_bytes > 0 ? settings.cache_bytes
                               : store                  ? kLibraryStoreBytes
                                                        : kAmpleBytes;
  settings.cache_bytes = std::min(cache_bytes, kAmpleBytes) * kDensestCacheRatio;
  settings.budget_bytes = 0;
  const thimble_plan largest = outline.plan(roomy, view);
  return std::min(budget_bytes, largest.arena_bytes - largest.cache_bytes +
                                    std::min(cache_bytes, largest.cache_bytes));
}

}  // namespace

thimble_plan bound_plan(const ModelFile& outline, const ModelOptions& options,
                        const thimble_view* view) {
  thimble_plan plan;
  try {
    plan = outline.plan(options, view);
  } catch (const Failure& failure) {
    if (failure.exit() != Exit::over_budget) throw;
    fail(failure.exit(), "{} (the need is an upper bound, since the weights are not read yet)",
         failure.what());
  }
  const uint64_t arena_bytes =
      std::max(plan.arena_bytes, most_arena_bytes(outline, options, view, plan));
  for (thimble_part& part : std::span(plan.parts, plan.part_count)) {
    if (std::string_view(part.purpose) == "cache_data")
      part.bytes += arena_bytes - plan.arena_bytes;
  }
  plan.cache_bytes += arena_bytes - plan.arena_bytes;
  plan.arena_bytes = arena_bytes;
  return plan;
}

}  // namespace thimble::host
