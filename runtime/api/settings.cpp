#include "runtime/api/settings.h"

#include <algorithm>
#include <string_view>

#include "format/vision_tables.h"
#include "platform/workers.h"
#include "runtime/models/vision/vision_state.h"

namespace thimble {
namespace {

constexpr uint64_t kDefaultStoreBytes = 512 * kMiB;
constexpr uint32_t kDefaultStoredSessions = 100;
constexpr uint32_t kDefaultActiveSessions = 4;
constexpr uint32_t kDefaultHistoryTokens = 4096;

// For the system prompt, and the ends of the last two prompts.
constexpr uint32_t kDefaultCheckpoints = 3;
static_assert(kMostCheckpoints == THIMBLE_MAX_CHECKPOINTS);

// Beside a step's tokens, the history serves the repetition penalty and a rewind's run-up.
constexpr uint32_t kLeastHistoryTokens = 384;

constexpr uint32_t or_else(uint32_t value, uint32_t usual) { return value > 0 ? value : usual; }
constexpr bool has_store(const thimble_config& config) {
  return config.store || config.stored_sessions > 0;
}

static_assert(static_cast<int>(kv::Policy::novel_mean) == THIMBLE_POLICY_DEFAULT &&
              static_cast<int>(kv::Policy::sum) == THIMBLE_POLICY_SUM &&
              static_cast<int>(kv::Policy::max) == THIMBLE_POLICY_MAX &&
              static_cast<int>(kv::Policy::mean) == THIMBLE_POLICY_MEAN &&
              static_cast<int>(kv::Policy::window) == THIMBLE_POLICY_WINDOW);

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

kv::Options cache_options(const thimble_config& config, const ModelFile& model) {
  kv::Options options{config.cache_type == THIMBLE_CACHE_TIERED,
                      static_cast<kv::Policy>(config.policy),
                      config.evict_ratio,
                      {config.layer_shares, config.layer_share_count}};
  options.merges = config.merge_slots;
  if (config.question_tokens > 0 || model.has_encoder())
    options.fork_pages = kv::fork_pages_for(config.question_tokens);
  if (!model.has_encoder()) return options;
  options.anchor_tokens = most_anchor_tokens(model.model());
  const uint64_t frame_tokens =
      TileShape(model.encoder()).tokens() + frame_specials(*model.model().vision());
  options.window_tokens =
      static_cast<uint32_t>(std::min<uint64_t>(config.window_frames * frame_tokens, UINT32_MAX));
  return options;
}

}  // namespace

Result<LoadOptions> check_config(const thimble_config& config, uint32_t layers) {
  const std::array sizes = {config.budget_bytes, config.cache_bytes, uint64_t{config.cache_tokens}};
  if (!has_store(config) && std::ranges::count(sizes, 0U) < 2) {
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
  if (kLlamaOnly && config.merge_slots) return Status{Code::unsupported, "this build cannot merge"};
  THIMBLE_TRY(check_limit(config.sessions, kMaxSessions, "too many sessions"));
  THIMBLE_TRY(check_limit(config.stored_sessions, kMaxStoredSessions, "too many stored sessions"));
  if (has_store(config)) {
    THIMBLE_TRY(check_limit(config.sessions,
                            or_else(config.stored_sessions, kDefaultStoredSessions),
                            "more sessions are to be open than stored"));
  }
  THIMBLE_TRY(check_limit(config.history_tokens, kMaxHistoryTokens, "too many tokens of history"));
  THIMBLE_TRY(check_limit(config.batch_tokens, kMaxBatchTokens, "too many tokens in a batch"));
  THIMBLE_TRY(check_limit(config.schema_bytes, kMaxSchemaBytes, "too many bytes for a schema"));
  THIMBLE_TRY(check_limit(config.threads, platform::kMaxThreads, "too many threads"));
  THIMBLE_TRY(check_limit(config.draft_tokens, drafts::kMostDrafts, "too many drafts in a pass"));
  THIMBLE_TRY(check_limit(config.question_tokens, THIMBLE_MAX_QUESTION_TOKENS,
                          "too many tokens for a question"));
  if (config.checkpoints != THIMBLE_NO_CHECKPOINTS)
    THIMBLE_TRY(check_limit(config.checkpoints, kMostCheckpoints, "too many checkpoints"));
  if (config.draft_model != nullptr && config.draft_tokens == 0)
    return invalid("a draft model needs draft_tokens");
  if (config.draft_model != nullptr && config.batch_tokens == 1)
    return invalid("a draft model needs a batch of more than one token");
  THIMBLE_TRY(check_layer_shares(config, layers));
  const Result<const kernels::KernelSet*> kernels = find_kernels(config.kernels);
  THIMBLE_TRY(kernels.status());
  return LoadOptions{*kernels, config.threads, config.in_place};
}

Result<Limits> Limits::from(const thimble_config& config, const Ledger& least,
                            uint64_t spare_bytes) {
  if (config.budget_bytes > 0 && config.budget_bytes < least.total_bytes()) {
    return Status{Code::budget, "the budget is too small", least.total_bytes(),
                  config.budget_bytes};
  }
  if (config.cache_bytes > 0 && config.cache_bytes < least.cache_bytes()) {
    return Status{Code::budget, "the cache is too small", least.cache_bytes(), config.cache_bytes};
  }
  Limits limits;
  const bool unsized = config.cache_bytes == 0 && (has_store(config) || config.cache_tokens == 0);
  if (config.budget_bytes > 0 || unsized)
    limits.arena_bytes = config.budget_bytes > 0 ? config.budget_bytes : spare_bytes;
  if (config.cache_bytes > 0 || has_store(config))
    limits.cache_bytes = config.cache_bytes > 0 ? config.cache_bytes : kDefaultStoreBytes;
  return limits;
}

Result<const kernels::KernelSet*> find_kernels(const char* name) {
  for (uint32_t index = 0; const kernels::KernelSet* set = kernels::supported_set(index); ++index) {
    if (name == nullptr || std::string_view(name) == set->name) return set;
  }
  return Status{Code::unsupported, "this CPU has no kernels of that name"};
}

session::Settings make_settings(const thimble_config& config, const ModelFile& model) {
  const uint32_t stored =
      has_store(config) ? or_else(config.stored_sessions, kDefaultStoredSessions) : 0;
  const uint32_t sessions =
      or_else(config.sessions, std::clamp(stored, 1U, kDefaultActiveSessions));
  // Each session gets a token a step.
  const uint32_t batch_tokens =
      std::max(or_else(config.batch_tokens, kDefaultBatchTokens), sessions);
  return {.cache = cache_options(config, model),
          .sessions = sessions,
          .stored_sessions = stored,
          .batch_tokens = batch_tokens,
          .history_tokens = std::max(or_else(config.history_tokens, kDefaultHistoryTokens),
                                     kLeastHistoryTokens + batch_tokens),
          .window_frames = model.has_encoder() ? config.window_frames : 0,
          .special_tokens = config.special_tokens,
          .vision_transfer_bytes = vision::VisionState::most_transfer_bytes(model),
          .schema_bytes = config.schema_bytes,
          .draft_tokens = std::min(config.draft_tokens, batch_tokens - 1),
          .checkpoints = config.checkpoints == THIMBLE_NO_CHECKPOINTS
                             ? 0
                             : or_else(config.checkpoints, kDefaultCheckpoints)};
}

}  // namespace thimble
