#pragma once

#include <cstdint>
#include <span>

#include "platform/mutex.h"
#include "runtime/models/decoder/decoder.h"
#include "runtime/models/vision/vision_state.h"
#include "runtime/prompt/prompt_reader.h"
#include "runtime/session/speculation.h"
#include "runtime/session/store_hooks.h"

namespace thimble::session {

// What a thimble_config says of sessions, checked, and with its defaults filled in.
struct Settings {
  kv::Options cache;
  uint32_t sessions = 0;
  uint32_t stored_sessions = 0;  // Zero without a store.
  uint32_t batch_tokens = 0;
  uint32_t history_tokens = 0;
  uint32_t window_frames = 0;
  uint32_t special_tokens = 0;  // Zero leaves it to the cache's size.
  uint64_t vision_transfer_bytes = 0;
  uint32_t schema_bytes = 0;
  uint32_t draft_tokens = 0;
  uint32_t checkpoints = 0;  // Zero unless the model has a FixedState.
};

// What the sessions of one runtime share, which it hands down to them.
struct Context {
  const ModelFile& model;
  const Settings& settings;
  Engine& engine;
  Decoder& decoder;
  const kv::Shape& cache_shape;
  kv::PagePool& pool;
  vision::EncoderContext encoder;

  float* logits;  // A row for each session.
  Speculation speculation;
  uint8_t* token_classes;  // For every session's json_schema::Constraint.
  Sequence* sequences;     // One for each session.

  // Null until a program asks for images, so that one which does not links no encoder.
  decltype(&vision::VisionState::encode_tile) encode_tile = nullptr;
  const prompt::ImageCalls* image_calls = nullptr;

  struct : StoreHooks {
  } no_store;
  StoreHooks* store = &no_store;
  mutable platform::Mutex mutex;

  uint32_t vocabulary() const { return model.decoder().vocabulary(); }
  Status require_encoder() const {
    if (model.has_encoder()) return {};
    return {Code::unsupported, "the model takes only text: it has no vision encoder"};
  }
  Status admit_images(std::span<const thimble_message> messages,
                      std::span<const thimble_prompt_part> parts) const {
    if (!prompt::has_images(messages, parts) || encode_tile != nullptr) return {};
    THIMBLE_TRY(require_encoder());
    return {Code::wrong_state, "a message has images, but thimble_enable_images was not called"};
  }
};

}  // namespace thimble::session
