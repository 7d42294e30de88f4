#include "runtime/api/plan.h"

#include <algorithm>

#include "runtime/api/draft_models.h"
#include "runtime/api/planning.h"
#include "runtime/api/runtime.h"
#include "runtime/session/quota.h"
#include "runtime/store/stored_session.h"

namespace thimble {
namespace {

using kv::Capacity;
using kv::Precision;
using kv::Shape;
using session::Quotas;

constexpr uint32_t kDefaultCacheTokens = 4096;

// Room for one real conversation comes before a second session. Its values are counted as INT8,
// since those cut to INT4 cannot be reused exactly.
constexpr uint32_t kLeastSharedCacheTokens = 2048;

uint32_t quota_holding(uint32_t tokens, Precision values, const Quotas& quotas) {
  return quotas.smallest([&](const Shape& shape) {
    const uint32_t wanted = std::min(tokens, shape.context_tokens);
    if (values == Precision::int4) return shape.tokens_held(shape.int4_row) >= wanted;
    // A page to spare, since a pinned system prompt leaves its last one partly empty.
    return shape.tokens_held(shape.int8_row) >= wanted + kv::kPageSlots;
  });
}

uint32_t wanted_quota(const thimble_config& config, bool store, const Quotas& quotas) {
  if (!store && (config.budget_bytes > 0 || config.cache_bytes > 0)) return quotas.most();
  return quota_holding(config.cache_tokens > 0 ? config.cache_tokens : kDefaultCacheTokens,
                       store && !config.cache_tokens_in_int8 ? Precision::int4 : Precision::int8,
                       quotas);
}

// Beyond this, every stored session and prefix would have a whole quota and the rest of its state.
uint32_t most_useful_store_chunks(const Plan& plan, const Quotas& quotas) {
  uint64_t chunks = uint64_t{plan.cache_chunks} * 2;
  if (SequenceState::needs_fixed_state(quotas.any_shape())) {
    chunks += store::ChunkList::chunks_for(
        session::Session::most_transfer_bytes(quotas.any_shape(), plan.settings),
        quotas.any_shape().channels);
  }
  return static_cast<uint32_t>(std::min<uint64_t>(
      chunks * (plan.settings.stored_sessions + store::kMostPrefixes), INT32_MAX / 2));
}

}  // namespace

Capacity Plan::pool_capacity(const Shape& shape) const {
  const Capacity quotas = shape.quota * settings.sessions;
  if (settings.stored_sessions == 0) return quotas;
  // However full the quotas are, one session can be closed. Parked pages have about three chunks.
  const Capacity closing = store::StoredSession::room_for(
      session::Session::most_transfer_bytes(shape, settings), shape.quota.pages, shape.channels);
  return quotas + closing + Capacity{store_chunks, store_chunks / 3};
}

Result<Plan> make_plan(const ModelFile& model, const thimble_config& config, uint64_t spare_bytes) {
  const Result<LoadOptions> load = check_config(config, model.decoder().layers()->size());
  THIMBLE_TRY(load.status());
  const session::Settings settings = make_settings(config, model);
  const bool store = settings.stored_sessions > 0;
  const Quotas quotas(Shape(model.decoder(), settings.cache), settings.sessions);
  const Result<Residency> residency = find_residency(model, config.paging);
  THIMBLE_TRY(residency.status());
  Plan plan{*load, settings, *residency, quotas.least()};
  const uint32_t checkpoints =
      SequenceState::needs_fixed_state(quotas.any_shape()) ? settings.checkpoints : 0;
  plan.settings.checkpoints = 0;

  if (config.sessions == 0) plan.settings.sessions = 1;
  if (config.draft_model != nullptr) {
    const Result<uint64_t> bytes = measure_draft_model(config.draft_model, model, plan);
    THIMBLE_TRY(bytes.status());
    plan.draft_model_bytes = *bytes;
  } else {
    plan.settings.draft_tokens = 0;
  }
  const Result<Limits> limits = find_limits<Runtime>(model, config, spare_bytes, plan);
  THIMBLE_TRY(limits.status());

  // Each choice in turn takes as much as fits, with the later ones at their least.
  const uint32_t wanted_chunks = wanted_quota(config, store, quotas);
  plan.cache_chunks =
      std::min(wanted_chunks, quota_holding(kLeastSharedCacheTokens, Precision::int8, quotas));
  // Checkpoints lie outside the cache, so a limit on the cache alone must not withhold them.
  const auto grow_checkpoints = [&](uint32_t most) {
    const uint32_t shared_chunks = plan.cache_chunks;
    plan.cache_chunks = last_passing(quotas.least(), shared_chunks, [&](uint32_t chunks) {
      plan.cache_chunks = chunks;
      return measure<Runtime>(model, plan).cache_bytes() <= limits->cache_bytes;
    });
    grow<Runtime>(model, plan, *limits, plan.settings.checkpoints, most);
    plan.cache_chunks = shared_chunks;
  };
  // With no checkpoint, most turns of a thinking model would compute the whole chat again.
  if (checkpoints > 0) grow_checkpoints(1);
  grow<Runtime>(model, plan, *limits, plan.settings.sessions, settings.sessions);
  if (checkpoints > 1) grow_checkpoints(checkpoints);
  if (config.sessions > 0 || plan.settings.sessions == 1) plan.cache_chunks = quotas.least();
  if (config.remember_patches && model.has_encoder()) {
    // It buys only speed, so it must leave the cache something to remember with.
    const uint32_t least_chunks = plan.cache_chunks;
    plan.remembers_patches = true;
    plan.cache_chunks =
        std::clamp(quotas.least() + quotas.least() / 2, least_chunks, wanted_chunks);
    plan.remembers_patches = measure<Runtime>(model, plan).total_bytes() <= limits->arena_bytes;
    plan.cache_chunks = least_chunks;
  }
  grow<Runtime>(model, plan, *limits, plan.cache_chunks, wanted_chunks);
  if (store)
    grow<Runtime>(model, plan, *limits, plan.store_chunks, most_useful_store_chunks(plan, quotas));
  // Last, so that asking for drafts changes no cache, and therefore no reply.
  grow<Runtime>(model, plan, *limits, plan.settings.draft_tokens, settings.draft_tokens);

  plan.ledger = measure<Runtime>(model, plan);
  plan.cache_tokens = session::cache_tokens_of(quotas.shape(plan.cache_chunks));
  return plan;
}

}  // namespace thimble
