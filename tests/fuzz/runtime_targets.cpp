// The C API in any order, and the two files that the library reads.
#include "format/checksum.h"
#include "format/model_file.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/forgery.h"
#include "tests/fuzz/random_calls.h"
#include "tests/fuzz/specimens.h"
#include "tests/fuzz/target.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

using Trust = RandomCalls::Trust;

// Long streams are left to the soak.
constexpr uint32_t kMostCalls = 60;
constexpr uint32_t kMostComputedTokens = 1000;
constexpr uint32_t kMostScalarTokens = 50;

const TinyModel& choose_language_model(Choices& choices) {
  return language_specimens()[choices.below(language_specimens().size())];
}

void call_api(Input input) {
  Choices choices(input);
  const TinyModel& model = choose_language_model(choices);
  Achievements done;
  const thimble_config config = choose_config(model, choices);
  const auto runtime = RandomCalls::start(model, config, Trust::genuine, done);
  expect(runtime != nullptr, "the runtime starts");
  const uint32_t most_tokens = config.kernels != nullptr ? kMostScalarTokens : kMostComputedTokens;
  for (uint32_t call = 0;
       call < kMostCalls && done.computed_tokens < most_tokens && !choices.exhausted(); ++call)
    runtime->call(choices);
  runtime->empty();
}

Seeds make_noise() {
  Seeds seeds(24);
  Choices random(1);
  for (std::string& seed : seeds) {
    while (seed.size() < 200) seed += static_cast<char>(random.below(256));
  }
  return seeds;
}

// ---- Geometry ----

void check_frame_cache(const thimble_geometry* stream, const thimble_plan& plan, uint32_t layers) {
  auto stats = api::defaults<thimble_cache_stats>();
  expect_ok(thimble_geometry_cache_statistics(stream, THIMBLE_ALL_LAYERS, &stats));
  expect(stats.bytes <= plan.cache_bytes, "a stream keeps to its cache");
  auto frames = api::defaults<thimble_frame_stats>();
  expect_ok(thimble_geometry_frame_statistics(stream, &frames));
  const auto visit = [](void* count, const thimble_slot* slot) {
    expect(slot->frame < *static_cast<uint64_t*>(count), "a slot is of a frame that has come");
  };
  worked(thimble_geometry_list_slots(stream, layers - 1, 0, visit, &frames.frames));
}

void run_geometry(const TinyModel& model, Choices& choices, uint32_t frames) {
  const thimble_file file = model.file();
  auto info = api::defaults<thimble_model_info>();
  if (!worked(thimble_describe(&file, &info))) return;
  static constexpr std::array kShares = {1.0F, 0.0F};
  const thimble_config config = sized({.cache_tokens = choices.among({0U, 1U, 50U, 100U}),
                                       .cache_type = static_cast<int32_t>(choices.below(2)),
                                       .policy = static_cast<int32_t>(choices.below(5)),
                                       .evict_ratio = choices.among({0.0F, 0.3F, 0.99F}),
                                       .layer_shares = kShares.data(),
                                       .layer_share_count = choices.among({0U, 2U}),
                                       .batch_tokens = choices.among({0U, 1U, 5U}),
                                       .in_place = choices.one_in(2),
                                       .window_frames = choices.among({0U, 1U, 5U, UINT32_MAX}),
                                       .special_tokens = choices.among({0U, 1U, 11U, UINT32_MAX})});
  const thimble_view view = {sizeof view, choices.below(16), choices.below(7) * info.patch_pixels,
                             choices.below(7) * info.patch_pixels};
  auto plan = api::defaults<thimble_plan>();
  if (!worked(thimble_geometry_plan(&file, &config, &view, &plan)) || plan.arena_bytes > 16 * kMiB)
    return;
  const DirtyArena arena(plan.arena_bytes);
  thimble_geometry* stream = nullptr;
  if (!worked(thimble_geometry_create(&file, &config, &view, arena.data(), arena.size(), &stream)))
    return;
  for (; frames > 0 && !choices.exhausted(); --frames) {
    const thimble_image image = choose_image(choices);
    auto scene = api::defaults<thimble_scene>();
    worked(thimble_geometry_watch(stream, &image, &scene));
    check_frame_cache(stream, plan, info.layers);
    if (choices.one_in(32)) thimble_geometry_clear(stream);
  }
  thimble_geometry_destroy(stream);
}

void call_geometry(Input input) {
  Choices choices(input);
  run_geometry(geometry_specimen(), choices, 10);
}

// ---- Models ----

// Each change to a file meets other calls, since no one sequence would reach all that reads it.
Choices calls_for(Choices& choices) {
  const uint32_t salt = choices.below(256);
  return Choices(salt +
                 static_cast<uint32_t>(checksum(choices.rest().data(), choices.rest().size())));
}

const TinyModel& any_specimen(size_t index) {
  return index < language_specimens().size() ? language_specimens()[index] : geometry_specimen();
}

void read_model(Input input) {
  Choices choices(input);
  const TinyModel& original = any_specimen(choices.below(kLanguageSpecimens + 1));
  Choices calls = calls_for(choices);
  const TinyModel unsealed{{choices.rest().begin(), choices.rest().end()}};
  const thimble_file raw = unsealed.file();
  worked(thimble_file_verify(&raw));

  const TinyModel model = forge_model(original, choices.rest());
  const thimble_file file = model.file();
  if (!worked(thimble_file_verify(&file))) return;
  expect_ok(thimble_list_tensors(
      &file, [](void*, const thimble_tensor_info*) {}, nullptr));
  run_geometry(model, calls, 2);
  const thimble_config config = sized({.cache_tokens = 1,
                                       .kernels = calls.one_in(4) ? "scalar" : nullptr,
                                       .history_tokens = 1,
                                       .remember_patches = true,
                                       .schema_bytes = 2048,
                                       .draft_tokens = THIMBLE_MAX_DRAFT_TOKENS,
                                       .paging = THIMBLE_PAGE_ALL});
  Achievements done;
  const auto runtime = RandomCalls::start(model, config, Trust::forged, done);
  for (uint32_t call = 0; runtime != nullptr && call < 30 && done.computed_tokens < 80; ++call)
    runtime->call(calls);
}

// Most of a file is weights, so each is a seed with them and without.
Seeds make_model_seeds() {
  Seeds seeds;
  for (size_t index = 0; index <= kLanguageSpecimens; ++index) {
    const Input whole(any_specimen(index).bytes);
    const Input head = whole.first(ModelFile::open(whole.data(), whole.size())->head_bytes());
    for (const Input bytes : {head, whole})
      seeds.push_back(choosing(index, choosing(0, as_text(bytes))));
  }
  return seeds;
}

// ---- Snapshots ----

std::unique_ptr<RandomCalls> start_for_snapshot(size_t specimen, Trust trust, Achievements& done) {
  const thimble_config config = sized({.cache_tokens = 160,
                                       .sessions = 2,
                                       .in_place = true,
                                       .stored_sessions = 4,
                                       .history_tokens = 1,
                                       .schema_bytes = 2048});
  return RandomCalls::start(language_specimens()[specimen], config, trust, done);
}

Flash saved(const RandomCalls& runtime) {
  Flash flash(128 * kKiB);
  const thimble_storage storage = flash.storage();
  worked(thimble_session_save(runtime.first_session(), &storage));
  return flash;
}

// The first byte chooses the model, and whether the rest is a stream or a whole bank.
void read_snapshot(Input input) {
  Choices choices(input);
  const uint32_t kind = choices.below(2 * kLanguageSpecimens);
  Choices calls = calls_for(choices);
  Achievements done;
  const auto runtime = start_for_snapshot(kind / 2, Trust::forged, done);
  Flash flash = saved(*runtime);
  (kind % 2 == 0 ? forge_stream : forge_bank)(flash, choices.rest());
  const thimble_storage storage = flash.storage();
  const bool loaded = worked(thimble_session_load(runtime->first_session(), &storage));
  for (uint32_t call = 0; loaded && call < 40 && done.computed_tokens < 300; ++call)
    runtime->call(calls, 8);
  runtime->empty();
}

void watch_frames(thimble_session* session, uint32_t frames) {
  Choices pictures(frames);
  for (uint64_t number = 0; number < frames; ++number) {
    const thimble_frame frame = {sizeof frame, choose_image(pictures), number * 600'000, true};
    worked(thimble_watch(session, &frame, nullptr));
  }
}

Seeds make_snapshot_seeds() {
  Seeds seeds;
  for (uint32_t seed = 1; seed <= 4 * kLanguageSpecimens; ++seed) {
    Achievements done;
    Choices choices(seed);
    const size_t specimen = seed % kLanguageSpecimens;
    const auto runtime = start_for_snapshot(specimen, Trust::genuine, done);
    if (specimen == kSeeingSpecimen && seed % 2 == 0)
      watch_frames(runtime->first_session(), seed / 2);
    Flash flash = saved(*runtime);
    seeds.push_back(choosing(2 * specimen, choosing(0, read_stream(flash))));
    for (uint32_t call = 0; call < 2 * seed && runtime->first_session() != nullptr; ++call) {
      if (Flash later = saved(*runtime); later.written_end > 0) flash = later;
      runtime->call(choices, 100);
    }
    seeds.push_back(choosing(2 * specimen, choosing(0, read_stream(flash))));
    if (seed <= kLanguageSpecimens)
      seeds.push_back(choosing(2 * specimen + 1,
                               choosing(0, as_text({flash.banks[0].data(), flash.written_end}))));
  }
  return seeds;
}

}  // namespace

std::vector<Target> runtime_targets() {
  return {{"api", call_api, make_noise},
          {"geometry", call_geometry, make_noise},
          {"model", read_model, make_model_seeds, Form::words},
          {"snapshot", read_snapshot, make_snapshot_seeds, Form::words}};
}

}  // namespace thimble::testing
