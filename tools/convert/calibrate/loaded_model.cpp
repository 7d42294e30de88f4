#include "tools/convert/calibrate/loaded_model.h"

#include <algorithm>

#include "platform/workers.h"
#include "runtime/api/runtime.h"
#include "runtime/models/vision/encoder.h"
#include "runtime/models/vision/tiling.h"
#include "tools/convert/base/failure.h"

namespace thimble::convert {

void check(const thimble_status& status) {
  if (status.code != THIMBLE_OK) fail("the checkpoint does not run: {}", status.reason);
}

LoadedModel::LoadedModel(std::span<const uint8_t> model, uint32_t sessions, uint32_t tokens,
                         uint32_t threads, thimble_cache_type cache_type, uint64_t most_bytes) {
  const thimble_file file = {model.data(), model.size()};
  thimble_config config = THIMBLE_INIT(thimble_config);
  config.cache_type = cache_type;
  config.cache_tokens = tokens;
  config.policy = THIMBLE_POLICY_WINDOW;
  config.sessions = sessions;
  config.threads = std::min(threads, platform::kMaxThreads);
  config.in_place = true;
  config.checkpoints = THIMBLE_NO_CHECKPOINTS;  // No session here goes back.
  thimble_plan plan = THIMBLE_INIT(thimble_plan);
  check(thimble_plan_memory(&file, &config, &plan));
  while (plan.arena_bytes > most_bytes && config.sessions > 1) {
    config.sessions /= 2;
    check(thimble_plan_memory(&file, &config, &plan));
  }

  arena_.resize(addressable(plan.arena_bytes));
  thimble_runtime* runtime = nullptr;
  check(thimble_create(&file, &config, arena_.data(), arena_.size(), &runtime));
  runtime_.reset(runtime);
  sessions_.resize(config.sessions);
  for (thimble_session*& session : sessions_) check(thimble_session_open(runtime, &session));
}

Tokens LoadedModel::tokenize(std::string_view text) const {
  const auto append = [](void* context, const uint32_t* run, size_t count) {
    auto& out = *static_cast<Tokens*>(context);
    out.insert(out.end(), run, run + count);
  };
  const thimble_text input = {text.data(), text.size()};
  Tokens tokens;
  check(thimble_tokenize(sessions_.front(), &input, append, &tokens));
  return tokens;
}

void LoadedModel::evaluate(thimble_session* session, std::span<const uint32_t> tokens,
                           const Tap& tap) const {
  set_tap(runtime_.get(), tap);
  const thimble_status status = thimble_evaluate(session, tokens.data(), tokens.size(), nullptr);
  set_tap(runtime_.get(), {});
  check(status);
}

void LoadedModel::encode(const thimble_image& image, const Tap& tap, float* rows) const {
  vision::EncoderContext context = unwrap(runtime_.get()).context().encoder;
  context.remembers = false;
  Bytes scratch(addressable(context.scratch_bytes()));
  context.scratch = scratch;
  Arena arena(context.scratch);
  vision::Encoder encoder(arena, context);
  const auto patches =
      encoder.cut(image, vision::frame_tile(*context.model.model().vision(), image));
  set_tap(runtime_.get(), tap);
  encoder.encode(patches, {}, /*cancelled=*/0, rows);
  set_tap(runtime_.get(), {});
}

}  // namespace thimble::convert
