// The part of the C API that plans and creates a geometry stream.
#include <algorithm>

#include "runtime/api/planning.h"
#include "runtime/models/geometry/stream.h"

namespace thimble::geometry {
namespace {

constexpr uint32_t kDefaultCacheFrames = 8;

Result<FrameShape> frame_of(const schema::Geometry& model, const thimble_view& view) {
  const uint32_t patch = model.encoder()->patch_pixels();
  if (view.width % patch != 0 || view.height % patch != 0) {
    return Status{Code::invalid_argument, "the width and height must be whole numbers of patches"};
  }
  Size grid{view.width / patch, view.height / patch};
  if (grid.width == 0) grid.width = model.encoder()->side_patches();
  if (grid.height == 0) grid.height = (3 * grid.width + 2) / 4;
  const uint32_t most_pixels = std::min(kMaxTilePatches, kMaxPicturePixels / patch) * patch;
  if (const uint64_t side = uint64_t{std::max(grid.width, grid.height)} * patch; side > most_pixels)
    return Status{Code::limit, "a side of the maps has too many pixels", side, most_pixels};
  const schema::Trunk& trunk = *model.trunk();
  return FrameShape{patch, grid, trunk.anchor_tokens()->size() / trunk.stack()->hidden_size()};
}

// With the least cache.
Result<Plan> first_plan(const ModelFile& model, const thimble_config& config,
                        const thimble_view& view) {
  if (!model.has_geometry()) return Status{Code::unsupported, "this is not a geometry model"};
  if (config.sessions > 0 || config.store || config.stored_sessions > 0 ||
      config.history_tokens > 0 || config.remember_patches || config.schema_bytes > 0) {
    return Status{
        Code::invalid_argument,
        "a geometry model has one stream, and no store, history, schema or reused patches"};
  }
  if (config.merge_slots) return Status{Code::unsupported, "a geometry model cannot merge slots"};
  if ((view.outputs & ~(kDefaultOutputs | THIMBLE_OUTPUT_FEATURES)) != 0)
    return Status{Code::invalid_argument, "there is no such output"};
  if (config.special_tokens > kMostHeadSlots / 2)
    return Status{Code::limit, "too many special tokens", config.special_tokens,
                  kMostHeadSlots / 2};
  const Result<LoadOptions> load = check_config(config, layers_of(*model.geometry().trunk()));
  THIMBLE_TRY(load.status());
  const Result<FrameShape> frame = frame_of(model.geometry(), view);
  THIMBLE_TRY(frame.status());
  return Plan{.load = *load,
              .frame = *frame,
              .outputs = view.outputs != 0 ? view.outputs : kDefaultOutputs,
              .tiered = config.cache_type == THIMBLE_CACHE_TIERED,
              .policy = static_cast<kv::Policy>(config.policy),
              .evict_ratio = config.evict_ratio,
              .layer_shares = {config.layer_shares, config.layer_share_count},
              .window_frames = config.window_frames,
              .special_tokens = config.special_tokens,
              .batch_tokens = config.batch_tokens > 0 ? config.batch_tokens : kDefaultBatchTokens};
}

uint32_t wanted_slots(const thimble_config& config, const Plan& plan) {
  if (config.cache_tokens > 0) return std::min(config.cache_tokens, plan.most_slots());
  const bool sized = config.budget_bytes > 0 || config.cache_bytes > 0 || plan.window_frames > 0;
  return sized ? plan.most_slots() : kDefaultCacheFrames * plan.frame.tokens();
}

// Finds the largest cache that the config allows, by measuring the stream's own layout.
Result<Plan> plan_stream(const Result<ModelFile>& opened, const thimble_config* their_config,
                         const thimble_view* their_view, uint64_t spare_bytes) {
  THIMBLE_TRY(opened.status());
  const Result<thimble_config> config = read_struct(their_config);
  THIMBLE_TRY(config.status());
  const Result<thimble_view> view = read_struct(their_view);
  THIMBLE_TRY(view.status());
  const ModelFile& model = *opened;
  const Result<Plan> first = first_plan(model, *config, *view);
  THIMBLE_TRY(first.status());
  Plan plan = *first;
  const Result<Limits> limits = find_limits<Stream>(model, *config, spare_bytes, plan);
  THIMBLE_TRY(limits.status());

  const uint32_t wanted = std::max(wanted_slots(*config, plan), plan.least_slots());
  grow<Stream>(model, plan, *limits, plan.spare_pages,
               divide_up(wanted - plan.least_slots(), kernels::kPageSlots));
  plan.ledger = measure<Stream>(model, plan);
  return plan;
}

}  // namespace
}  // namespace thimble::geometry

using namespace thimble;  // NOLINT(google-build-using-namespace)

thimble_status thimble_geometry_plan(const thimble_file* file, const thimble_config* config,
                                     const thimble_view* view, thimble_plan* plan) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_any_model(file);
    const auto make = [&](uint64_t spare_bytes) {
      return geometry::plan_stream(model, config, view, spare_bytes);
    };
    const auto describe = [&](const geometry::Plan& made) {
      const uint32_t layers =
          made.uses(GeometryModule::trunk) ? layers_of(*model->geometry().trunk()) : 0;
      return thimble_plan{.minimum_bytes = made.minimum_bytes,
                          .cache_tokens = made.mean_slots(layers),
                          .sessions = 1};
    };
    return plan_for_machine(make, describe, plan);
  });
}

thimble_status thimble_geometry_create(const thimble_file* file, const thimble_config* config,
                                       const thimble_view* view, void* arena, size_t arena_bytes,
                                       thimble_geometry** geometry) {
  return call([&]() -> Status {
    const Result<ModelFile> model = open_any_model(file);
    const auto make = [&](uint64_t spare_bytes) {
      return geometry::plan_stream(model, config, view, spare_bytes);
    };
    return create<geometry::Stream>(file, model, make, arena, arena_bytes, geometry);
  });
}
