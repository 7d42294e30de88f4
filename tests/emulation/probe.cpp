#include "tests/emulation/probe.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "format/checksum.h"
#include "platform/port.h"

namespace thimble::testing {
namespace {

constexpr uint32_t kStreamTokens = 1100;
constexpr uint32_t kMostCallTokens = 45;
constexpr uint32_t kMostVocabulary = 512;
constexpr uint64_t kArchiveBytes = 48 * 1024;  // Beyond the least budget.

alignas(THIMBLE_ALIGNMENT) std::array<uint8_t, 4 << 20> arena;
std::array<float, kMostCallTokens * kMostVocabulary> logits;

void report(const char* key, const char* value) {
  std::array<char, 128> line{};
  char* end = line.data();
  for (const char* piece : {"probe ", key, " ", value})
    end = std::copy_n(piece, std::strlen(piece), end);
  platform::log_line(line.data());
}

void report(const char* key, uint64_t value) {
  std::array<char, 24> digits{};
  std::to_chars(digits.data(), &digits.back(), value);
  report(key, digits.data());
}

void check(const thimble_status& status) {
  if (status.code != THIMBLE_OK) platform::abort_with(status.reason);
}

void report_choice() {
  report("default_kernels", thimble_kernel_set(0));
  thimble_list_kernels(
      [](void*, const thimble_kernels_info* set) {
        if (set->support == THIMBLE_SUPPORT_DISABLED) report(set->name, "disabled");
      },
      nullptr);
}

void report_selfcheck(const char* kernels) {
  thimble_selfcheck_report found = THIMBLE_INIT(thimble_selfcheck_report);
  check(thimble_selfcheck(kernels, arena.data(), arena.size(), &found));
  report("wrong_kernel", found.wrong_kernel != nullptr ? found.wrong_kernel : "none");
  report("comparisons", found.comparisons);
  report("digest", found.digest);
}

thimble_runtime* load(const thimble_file& model, const char* kernels) {
  thimble_config config = THIMBLE_INIT(thimble_config);
  config.kernels = kernels;
  thimble_plan plan = THIMBLE_INIT(thimble_plan);
  check(thimble_plan_memory(&model, &config, &plan));
  report("default_arena_bytes", plan.arena_bytes);

  config.budget_bytes = plan.minimum_bytes + kArchiveBytes;
  thimble_runtime* runtime = nullptr;
  check(thimble_create(&model, &config, arena.data(), arena.size(), &runtime));
  check(thimble_memory_used(runtime, &plan));
  for (uint32_t i = 0; i < plan.part_count; ++i) report(plan.parts[i].purpose, plan.parts[i].bytes);
  return runtime;
}

// Calls of every length in turn take the kernels through all their tiles.
uint64_t hash_logits(thimble_session* session, uint32_t vocabulary) {
  THIMBLE_ASSERT(vocabulary <= kMostVocabulary);
  uint64_t hash = 0;
  uint32_t count = 0;
  for (uint32_t position = 0; position < kStreamTokens; position += count) {
    count = count % kMostCallTokens + 1;
    std::array<uint32_t, kMostCallTokens> tokens{};
    for (uint32_t i = 0; i < count; ++i)
      tokens[i] = ((position + i) * 2654435761U >> 8U) % vocabulary;
    check(thimble_evaluate(session, tokens.data(), count, logits.data()));
    hash = std::rotl(hash, 1) ^ checksum(logits.data(), sizeof(float) * count * vocabulary);
  }
  return hash;
}

// The sampler has arithmetic of its own.
uint64_t hash_reply(thimble_session* session) {
  const uint32_t prompt = 7;
  const thimble_sampling sampling = {.struct_size = sizeof sampling,
                                     .max_tokens = 40,
                                     .temperature = 0.9F,
                                     .top_p = 0.9F,
                                     .repetition_penalty = 1.1F,
                                     .seed = 1,
                                     .ignore_stop_tokens = true};
  check(thimble_prompt_tokens(session, &prompt, 1));
  check(thimble_generate(session, &sampling));
  uint64_t hash = 0;
  thimble_event event = THIMBLE_INIT(thimble_event);
  do {
    check(thimble_step(session, &event));
    hash = hash * 1009 + event.token;
  } while (event.state != THIMBLE_STATE_IDLE);
  return hash;
}

}  // namespace

void run_probe(const thimble_file& model, const char* kernels) {
  report_choice();
  if (model.bytes == 0) return;
  report_selfcheck(kernels);

  thimble_model_info shape = THIMBLE_INIT(thimble_model_info);
  check(thimble_describe(&model, &shape));
  thimble_runtime* runtime = load(model, kernels);
  thimble_session* session = nullptr;
  check(thimble_session_open(runtime, &session));
  report("kernels", thimble_kernels(runtime));
  report("logits_hash", hash_logits(session, shape.vocabulary));
  report("reply_hash", hash_reply(session));

  thimble_cache_stats cache = THIMBLE_INIT(thimble_cache_stats);
  check(thimble_cache_statistics(session, THIMBLE_ALL_LAYERS, &cache));
  report("requantized_slots", cache.requantized_slots);
  report("evicted_slots", cache.evicted_slots);
  report("folds", cache.folds);
  thimble_destroy(runtime);
}

}  // namespace thimble::testing
