#include "tests/support/runner.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#include "format/model_file.h"
#include "runtime/api/runtime.h"
#include "tests/support/importance.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/write/model_builder.h"

namespace thimble::testing {
namespace {

constexpr size_t kGuardBytes = 4096;
constexpr uint8_t kGuard = 0xA5;

}  // namespace

void must(const thimble_status& status) {
  if (!api::ok(status)) throw std::runtime_error(status.reason);
}

Tokens random_tokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (uint32_t& token : tokens) {
    token = kTinyFirstByteToken +
            static_cast<uint32_t>(random() % (kTinyTokenCount - kTinyFirstByteToken));
  }
  return tokens;
}

std::string random_words(size_t bytes, uint32_t seed) {
  std::mt19937 random(seed);
  std::string text(bytes, ' ');
  for (char& letter : text) letter = "etaoinshrlu1.   "[random() % 16];
  return text;
}

const TinyModel& usual_model() {
  static const TinyModel model = make_tiny_model();
  return model;
}

const TinyModel& learned_model() {
  static const TinyModel model = edited(usual_model(), add_importance);
  return model;
}

const TinyModel& usual_vision_model() {
  static const TinyModel model = make_tiny_model({.vision = TinyVision{}});
  return model;
}

TinyModel edited(const TinyModel& model, const std::function<void(schema::ModelT&)>& edit) {
  const Result<ModelFile> file = ModelFile::open(model.bytes.data(), model.bytes.size());
  if (!file.ok()) throw std::runtime_error(file.status().reason);
  schema::ModelT metadata;
  file->model().UnPackTo(&metadata);
  edit(metadata);
  convert::Bytes bytes = convert::write_head(metadata, file->weight_bytes());
  const uint8_t* weights = file->weights();
  bytes.insert(bytes.end(), weights, weights + file->weight_bytes());
  return {bytes};
}

thimble_config sized(thimble_config config) {
  config.struct_size = sizeof config;
  config.threads = std::max(config.threads, 1U);
  return config;
}

thimble_sampling sized_sampling(thimble_sampling sampling) {
  sampling.struct_size = sizeof sampling;
  return sampling;
}

thimble_plan plan_of(const TinyModel& model, const thimble_config& config) {
  const thimble_file file = model.file();
  const thimble_config whole = sized(config);
  auto plan = api::defaults<thimble_plan>();
  must(thimble_plan_memory(&file, &whole, &plan));
  return plan;
}

thimble_config smallest(const TinyModel& model, thimble_config config) {
  config.budget_bytes = plan_of(model, config).minimum_bytes;
  return sized(config);
}

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return !a.empty() && a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

void Reply::add(const thimble_event& event) {
  if (event.token != THIMBLE_NO_TOKEN) tokens.push_back(event.token);
  text.append(event.text, event.text_bytes);
  if (event.finish != THIMBLE_FINISH_NONE) finish = event.finish;
  evicted_slots += event.evicted_slots;
}

Runner::Runner(const TinyModel& model, const thimble_config& config, Fill fill)
    : plan_(plan_of(model, config)),
      memory_(static_cast<size_t>(plan_.arena_bytes) + 2 * kGuardBytes, kGuard),
      sessions_(plan_.stored_sessions > 0 ? 0 : plan_.sessions) {
  const std::span arena(&memory_[kGuardBytes], static_cast<size_t>(plan_.arena_bytes));
  uint32_t noise = 1;
  for (uint8_t& byte : arena) {
    noise = noise * 1664525 + 1013904223;
    byte = fill == Fill::noise ? static_cast<uint8_t>(noise >> 24U) : fill == Fill::ones ? 0xFF : 0;
  }
  const thimble_file file = model.file();
  auto info = api::defaults<thimble_model_info>();
  must(thimble_describe(&file, &info));
  vocabulary_ = info.vocabulary;
  const thimble_config whole = sized(config);
  must(thimble_create(&file, &whole, arena.data(), arena.size(), &runtime_));
  unwrap(runtime_).context().decoder.pipeline().never_rest();
  for (thimble_session*& session : sessions_) must(thimble_session_open(runtime_, &session));
}

Runner::~Runner() { thimble_destroy(runtime_); }

bool Runner::took_pipeline() const {
  return unwrap(runtime_).context().decoder.pipeline().has_run();
}

bool Runner::stayed_in_arena() const {
  const std::span all(memory_);
  return std::ranges::count(all.first(kGuardBytes), kGuard) == kGuardBytes &&
         std::ranges::count(all.last(kGuardBytes), kGuard) == kGuardBytes;
}

Logits Runner::evaluate(std::span<const uint32_t> tokens, size_t index) const {
  Logits logits(tokens.size() * vocabulary_);
  must(thimble_evaluate(session(index), tokens.data(), tokens.size(), logits.data()));
  return logits;
}

Tokens Runner::tokenize(const std::string& text) const {
  const auto keep = [](void* context, const uint32_t* run, size_t count) {
    std::copy_n(run, count, std::back_inserter(*static_cast<Tokens*>(context)));
  };
  Tokens tokens;
  const thimble_text input = api::text(text);
  must(thimble_tokenize(session(), &input, keep, &tokens));
  return tokens;
}

thimble_event Runner::step() const {
  auto event = api::defaults<thimble_event>();
  must(thimble_step(session(), &event));
  return event;
}

Reply Runner::finish() const {
  for (Reply reply;;) {
    const thimble_event event = step();
    reply.add(event);
    if (event.state == THIMBLE_STATE_IDLE) return reply;
  }
}

Reply Runner::reply(const thimble_sampling& sampling) const {
  const thimble_sampling whole = sized_sampling(sampling);
  must(thimble_generate(session(), &whole));
  return finish();
}

Reply Runner::reply_to(std::span<const uint32_t> prompt, const thimble_sampling& sampling) const {
  must(thimble_prompt_tokens(session(), prompt.data(), prompt.size()));
  return reply(sampling);
}

Reply Runner::chat(const std::vector<thimble_message>& messages,
                   const thimble_sampling& sampling) const {
  must(thimble_prompt_chat(session(), messages.data(), messages.size()));
  return reply(sampling);
}

thimble_session_stats Runner::statistics(size_t index) const {
  auto stats = api::defaults<thimble_session_stats>();
  must(thimble_session_statistics(session(index), &stats));
  return stats;
}

thimble_cache_stats Runner::cache(uint32_t layer) const {
  auto stats = api::defaults<thimble_cache_stats>();
  must(thimble_cache_statistics(session(), layer, &stats));
  return stats;
}

std::vector<thimble_slot> Runner::slots(uint32_t layer, uint32_t kv_head) const {
  const auto keep = [](void* context, const thimble_slot* slot) {
    static_cast<std::vector<thimble_slot>*>(context)->push_back(*slot);
  };
  std::vector<thimble_slot> slots;
  must(thimble_list_slots(session(), layer, kv_head, keep, &slots));
  return slots;
}

}  // namespace thimble::testing
