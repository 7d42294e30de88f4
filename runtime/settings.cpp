#include "runtime/settings.h"

#include <algorithm>
#include <string_view>

#include "platform/workers.h"

namespace thimble {
namespace {

constexpr uint32_t kDefaultBatchTokens = 128;

static_assert(static_cast<int>(cache::Policy::novel_mean) == THIMBLE_POLICY_DEFAULT &&
              static_cast<int>(cache::Policy::sum) == THIMBLE_POLICY_SUM &&
              static_cast<int>(cache::Policy::max) == THIMBLE_POLICY_MAX &&
              static_cast<int>(cache::Policy::mean) == THIMBLE_POLICY_MEAN &&
              static_cast<int>(cache::Policy::window) == THIMBLE_POLICY_WINDOW);

constexpr Status invalid(const char* reason) { return {Code::invalid_argument, reason}; }

Status check_limit(uint32_t value, uint32_t limit, const char* reason) {
  return value <= limit ? Status{} : Status{Code::limit, reason, value, limit};
}

Status check_layer_shares(const thimble_config& config, uint32_t layers) {
  if (config.layer_share_count == 0) return {};
  if (config.layer_shares == nullptr || config.layer_share_count != layers) {
    return {Code::invalid_argument, "there must be one share for each layer", layers,
            config.layer_share_count};
  }
  const std::span shares(config.layer_shares, layers);
  const bool in_range = std::ranges::all_of(shares, [](float x) { return x >= 0 && x <= 1e12F; });
  if (!in_range || std::ranges::max(shares) < 1e-12F) {
    return invalid("layer shares must be from 0 to 1e12, and not all zero");
  }
  return {};
}

Status check(const thimble_config& config, const ModelFile& model) {
  const std::array sizes = {config.budget_bytes, config.cache_bytes, uint64_t{config.cache_tokens}};
  if (std::ranges::count(sizes, 0U) < 2) {
    return invalid("give only one of a budget, a cache size and a number of cached tokens");
  }
  if (config.cache_type != THIMBLE_CACHE_TIERED && config.cache_type != THIMBLE_CACHE_FP16) {
    return invalid("there is no such cache type");
  }
  if (config.policy < THIMBLE_POLICY_DEFAULT || config.policy > THIMBLE_POLICY_WINDOW) {
    return invalid("there is no such eviction policy");
  }
  if (!(config.evict_ratio >= 0 && config.evict_ratio < 1)) {
    return invalid("the eviction ratio must be at least 0 and below 1");
  }
  THIMBLE_TRY(check_limit(config.sessions, kMaxSessions, "too many sessions"));
  THIMBLE_TRY(check_limit(config.batch_tokens, kMaxBatchTokens, "too many tokens in a batch"));
  THIMBLE_TRY(check_limit(config.threads, platform::kMaxThreads, "too many threads"));
  return check_layer_shares(config, model.decoder().layers()->size());
}

}  // namespace

Result<const kernels::KernelSet*> find_kernels(const char* name) {
  for (uint32_t index = 0; const kernels::KernelSet* set = kernels::supported_set(index); ++index) {
    if (name == nullptr || std::string_view(name) == set->name) return set;
  }
  return Status{Code::unsupported, "this CPU has no kernels of that name"};
}

Result<Settings> Settings::from(const thimble_config& config, const ModelFile& model) {
  THIMBLE_TRY(check(config, model));
  const Result<const kernels::KernelSet*> kernels = find_kernels(config.kernels);
  THIMBLE_TRY(kernels.status());

  const uint32_t sessions = std::max(config.sessions, 1U);
  const uint32_t batch_tokens = config.batch_tokens > 0 ? config.batch_tokens : kDefaultBatchTokens;
  return Settings{.cache = {config.cache_type == THIMBLE_CACHE_TIERED,
                            static_cast<cache::Policy>(config.policy),
                            config.evict_ratio,
                            {config.layer_shares, config.layer_share_count}},
                  .sessions = sessions,
                  .batch_tokens = std::max(batch_tokens, sessions),  // Each gets a token a step.
                  .threads = config.threads,
                  .kernels = *kernels,
                  .in_place = config.in_place};
}

}  // namespace thimble
