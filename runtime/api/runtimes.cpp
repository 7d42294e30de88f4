// The part of the C API that plans, creates and measures a runtime.
#include <memory>
#include <utility>

#include "kernels/dispatch.h"
#include "runtime/api/calls.h"
#include "runtime/api/draft_models.h"
#include "runtime/api/planning.h"
#include "runtime/compute/paged_tables.h"
#include "runtime/layers/embedding.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

static_assert(kArenaAlignment == THIMBLE_ALIGNMENT && kPurposeCount <= THIMBLE_MAX_PARTS);
static_assert(static_cast<int>(platform::Support::absent) == THIMBLE_SUPPORT_ABSENT &&
              static_cast<int>(platform::Support::disabled) == THIMBLE_SUPPORT_DISABLED &&
              static_cast<int>(platform::Support::usable) == THIMBLE_SUPPORT_USABLE);

Result<Plan> plan_for(const Result<ModelFile>& model, const thimble_config* config,
                      uint64_t spare_bytes) {
  THIMBLE_TRY(require_decoder(model));
  const Result<thimble_config> whole = read_struct(config);
  THIMBLE_TRY(whole.status());
  return make_plan(*model, *whole, spare_bytes);
}

thimble_plan describe_plan(const Plan& plan) {
  return {.minimum_bytes = plan.minimum_bytes,
          .cache_tokens = plan.cache_tokens,
          .sessions = plan.settings.sessions,
          .stored_sessions = plan.settings.stored_sessions,
          .remembers_patches = plan.remembers_patches,
          .draft_tokens = plan.settings.draft_tokens,
          .checkpoints = plan.settings.checkpoints,
          .paged_bytes = plan.residency.paged_bytes};
}

}  // namespace

thimble_status thimble_plan_memory(const thimble_file* file, const thimble_config* config,
                                   thimble_plan* plan) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_model(file);
    const auto make = [&](uint64_t spare_bytes) { return plan_for(model, config, spare_bytes); };
    return plan_for_machine(make, describe_plan, plan);
  });
}

uint64_t thimble_available_bytes(void) { return platform::spare_memory_bytes(); }

thimble_status thimble_create(const thimble_file* file, const thimble_config* config, void* arena,
                              size_t arena_bytes, thimble_runtime** runtime) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_model(file);
    const auto make = [&](uint64_t spare_bytes) { return plan_for(model, config, spare_bytes); };
    THIMBLE_TRY(create<Runtime>(file, model, make, arena, arena_bytes, runtime));
    if (PagedTables* tables = unwrap(*runtime).engine().tables) tables->borrow(*file);
    if (!session::kHasDrafts || unwrap(*runtime).draft_model_memory().empty()) return {};
    const Status status = load_draft_model(config->draft_model, unwrap(*runtime));
    if (!status.ok()) thimble_destroy(std::exchange(*runtime, nullptr));
    return status;
  });
}

void thimble_destroy(thimble_runtime* runtime) {
  if (runtime != nullptr) std::destroy_at(&unwrap(runtime));
}

thimble_status thimble_memory_used(const thimble_runtime* runtime, thimble_plan* used) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(runtime));
    const Plan& plan = unwrap(runtime).plan();
    return write_plan(describe_plan(plan), plan.ledger, used);
  });
}

const char* thimble_kernels(const thimble_runtime* runtime) {
  return runtime != nullptr ? unwrap(runtime).context().engine.kernels.name : nullptr;
}

uint32_t thimble_threads(const thimble_runtime* runtime) {
  return runtime != nullptr ? unwrap(runtime).context().engine.workers->threads() : 0;
}

const char* thimble_kernel_set(uint32_t index) {
  const kernels::KernelSet* set = kernels::supported_set(index);
  return set != nullptr ? set->name : nullptr;
}

void thimble_list_kernels(void (*visit)(void* context, const thimble_kernels_info* kernels),
                          void* context) {
  if (visit == nullptr) return;
  const platform::CpuFeatures features = platform::cpu_features();
  for (const kernels::Candidate& candidate : kernels::candidates()) {
    const thimble_kernels_info info{candidate.set.name, candidate.needs,
                                    static_cast<int32_t>(candidate.support(features))};
    visit(context, &info);
  }
}

thimble_status thimble_token_text(const thimble_runtime* runtime, uint32_t token, const char** text,
                                  size_t* bytes) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(runtime, text, bytes));
    const ModelFile& model = unwrap(runtime).context().model;
    THIMBLE_TRY(check_tokens(model, {&token, 1}));
    const std::string_view piece = token_text(*model.model().tokenizer(), token);
    *text = piece.data();
    *bytes = piece.size();
    return {};
  });
}

void thimble_profile(thimble_runtime* runtime, bool enabled) {
  call_quietly(runtime, [&](Runtime& own) { own.engine().profile = {enabled}; });
}

void thimble_list_operations(const thimble_runtime* runtime,
                             void (*visit)(void* context, const thimble_operation* operation),
                             void* context) {
  if (runtime == nullptr || visit == nullptr) return;
  const platform::Lock lock(unwrap(runtime).context().mutex);
  for (size_t i = 0; i < kOperationNames.size(); ++i) {
    const Cost& cost = unwrap(runtime).context().engine.profile.costs[i];
    const thimble_operation operation{kOperationNames[i], cost.nanoseconds, cost.bytes,
                                      cost.multiply_adds};
    visit(context, &operation);
  }
}
