#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "arena/checked.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

bool same_plan(const thimble_plan& a, const thimble_plan& b) {
  const auto same_part = [](const thimble_part& x, const thimble_part& y) {
    return std::strcmp(x.purpose, y.purpose) == 0 && x.bytes == y.bytes;
  };
  return a.arena_bytes == b.arena_bytes && a.minimum_bytes == b.minimum_bytes &&
         a.cache_bytes == b.cache_bytes && a.cache_tokens == b.cache_tokens &&
         std::equal(a.parts, a.parts + a.part_count, b.parts, b.parts + b.part_count, same_part);
}

thimble_status try_plan(const thimble_config& config,
                        const thimble_file& file = usual_model().file()) {
  const thimble_config whole = sized(config);
  auto plan = api::defaults<thimble_plan>();
  return thimble_plan_memory(&file, &whole, &plan);
}

thimble_status try_create(const thimble_file& file, const thimble_config* config,
                          std::span<uint8_t> arena) {
  thimble_runtime* runtime = nullptr;
  const thimble_status status = thimble_create(&file, config, arena.data(), arena.size(), &runtime);
  CHECK((runtime != nullptr) == api::ok(status));
  thimble_destroy(runtime);
  return status;
}

void check_need(const thimble_status& status, uint64_t needed, uint64_t available) {
  CHECK(status.code == THIMBLE_ERROR_BUDGET);
  CHECK(status.needed == needed);
  CHECK(status.available == available);
}

TEST_CASE("planned bytes are the bytes used, and within what was allowed") {
  constexpr std::array kShares = {0.0F, 3.0F};
  const std::array models = {
      usual_model(),
      make_tiny_model({.query_heads = 6, .head_size = 24, .context_tokens = 8192, .tied = false},
                      "fp16", 32, {"*up_proj*=int8"})};
  for (uint32_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto below = [&](uint32_t end) { return static_cast<uint32_t>(random() % end); };
    const TinyModel& model = models[below(2)];
    thimble_config config{.cache_type = static_cast<int32_t>(below(2)),
                          .policy = static_cast<int32_t>(below(5)),
                          .layer_shares = kShares.data(),
                          .layer_share_count = 2 * below(2),
                          .sessions = below(4),
                          .batch_tokens = below(1U << below(9)),
                          .threads = 1 + below(3),
                          .in_place = below(2) == 0};
    const thimble_plan least = plan_of(model, smallest(model, config));
    const uint32_t more = below(1U << below(22));
    if (seed % 4 == 1) config.budget_bytes = least.arena_bytes + more;
    if (seed % 4 == 2) config.cache_bytes = least.cache_bytes + more;
    if (seed % 4 == 3) config.cache_tokens = 1 + below(1000);

    const Runner runner(model, config);
    const thimble_plan& plan = runner.plan();
    runner.reply_to(random_tokens(70), exactly(2));
    CHECK(runner.stayed_in_arena());
    auto used = api::defaults<thimble_plan>();
    must(thimble_memory_used(runner.runtime(), &used));
    CHECK(same_plan(used, plan));
    CHECK(plan.minimum_bytes == least.arena_bytes);
    if (config.budget_bytes > 0) CHECK(plan.arena_bytes <= config.budget_bytes);
    if (config.cache_bytes > 0) CHECK(plan.cache_bytes <= config.cache_bytes);

    uint64_t all_bytes = 0;
    uint64_t cache_bytes = 0;
    for (const thimble_part& part : std::span(plan.parts, plan.part_count)) {
      all_bytes += part.bytes;
      if (std::string_view(part.purpose).starts_with("cache")) cache_bytes += part.bytes;
    }
    CHECK(all_bytes == plan.arena_bytes);
    CHECK(cache_bytes == plan.cache_bytes);

    config.threads = 64;
    config.kernels = "scalar";
    CHECK(same_plan(plan_of(model, config), plan));
  }
}

TEST_CASE("a budget is spent, until more could not help") {
  const uint64_t least_bytes = plan_of(usual_model(), {}).minimum_bytes;
  const thimble_plan most = plan_of(usual_model(), {.budget_bytes = UINT64_MAX});
  CHECK(most.cache_tokens == TinyShape{}.context_tokens);
  CHECK(most.arena_bytes < 2 * kMiB);
  CHECK(plan_of(usual_model(), {.cache_bytes = UINT64_MAX}).arena_bytes == most.arena_bytes);
  CHECK(plan_of(usual_model(), {.cache_tokens = UINT32_MAX}).cache_tokens == most.cache_tokens);
  for (uint64_t budget = least_bytes; budget < most.arena_bytes; budget += 3001) {
    const uint64_t bytes = plan_of(usual_model(), {.budget_bytes = budget}).arena_bytes;
    REQUIRE(bytes <= budget);
    REQUIRE(bytes + 8 * kKiB > budget);
  }
}

TEST_CASE("a store counts cache_tokens as INT4, however many, unless it is told otherwise") {
  const uint32_t context = TinyShape{}.context_tokens;
  const auto bytes = [](uint32_t tokens, bool in_int8) {
    const thimble_config config{
        .cache_tokens = tokens, .stored_sessions = 1, .cache_tokens_in_int8 = in_int8};
    return plan_of(usual_model(), config).cache_bytes;
  };
  CHECK(bytes(context + 1, false) == bytes(context, false));
  CHECK(bytes(context, true) > bytes(context, false));
}

TEST_CASE("the minimum runs to the end, and one byte less states the need") {
  const TinyModel& model = usual_model();
  for (const thimble_config& rest : {thimble_config{},
                                     {.cache_type = THIMBLE_CACHE_FP16},
                                     {.sessions = 2, .batch_tokens = 1, .in_place = true}}) {
    thimble_config config = smallest(model, rest);
    const uint64_t minimum = config.budget_bytes;
    const Runner runner(model, config);
    CHECK(runner.plan().arena_bytes == minimum);
    const Reply reply = runner.chat({user_says(random_words(700))}, exactly(200));
    CHECK(reply.tokens.size() == 200);
    CHECK(reply.evicted_slots > 0);
    CHECK(runner.stayed_in_arena());

    convert::Bytes arena(static_cast<size_t>(minimum - 1));
    check_need(try_create(model.file(), &config, arena), minimum, minimum - 1);
    config.budget_bytes = minimum - 1;
    check_need(try_plan(config), minimum, minimum - 1);
    check_need(try_create(model.file(), &config, arena), minimum, minimum - 1);

    const uint64_t cache_bytes = runner.plan().cache_bytes;
    config.budget_bytes = 0;
    config.cache_bytes = cache_bytes - 1;
    check_need(try_plan(config), cache_bytes, cache_bytes - 1);
  }
}

TEST_CASE("with no size named, the cache shrinks to the arena that it is given") {
  const uint64_t minimum = plan_of(usual_model(), {}).minimum_bytes;
  convert::Bytes arena(static_cast<size_t>(minimum));
  CHECK(api::ok(try_create(usual_model().file(), nullptr, arena)));
  arena.pop_back();
  check_need(try_create(usual_model().file(), nullptr, arena), minimum, minimum - 1);
}

TEST_CASE("a pointer that is not aligned earns a status") {
  const TinyModel& model = usual_model();
  convert::Bytes arena(static_cast<size_t>(plan_of(model, {}).arena_bytes) + THIMBLE_ALIGNMENT);
  for (const size_t offset : {1, 4, 32}) {
    CHECK(try_create(model.file(), nullptr, std::span(arena).subspan(offset)).code ==
          THIMBLE_ERROR_MISALIGNED);
    convert::Bytes shifted(offset + model.bytes.size());
    std::ranges::copy(model.bytes, &shifted[offset]);
    const thimble_file file{&shifted[offset], model.bytes.size()};
    CHECK(try_plan({}, file).code == THIMBLE_ERROR_MISALIGNED);
    CHECK(try_create(file, nullptr, arena).code == THIMBLE_ERROR_MISALIGNED);
  }
}

TEST_CASE("a model in place equals a copy, which needs its file no more") {
  const Tokens tokens = random_tokens(80);
  const Runner in_place(usual_model(), {.in_place = true});
  TinyModel original = usual_model();
  const Runner copied(original);
  std::ranges::fill(original.bytes, 0xFF);
  CHECK(same_bits(in_place.evaluate(tokens), copied.evaluate(tokens)));
  CHECK(in_place.chat({user_says("Hi")}, exactly(9)) == copied.chat({user_says("Hi")}, exactly(9)));
  CHECK(in_place.plan().arena_bytes + original.bytes.size() == copied.plan().arena_bytes);
}

TEST_CASE("weights are checked on the way in, and a read that fails is reported") {
  TinyModel model = usual_model();
  convert::Bytes arena(static_cast<size_t>(plan_of(model, {}).arena_bytes));
  model.bytes.back() ^= 1U;
  for (const bool in_place : {false, true}) {
    const thimble_config config = sized({.threads = 2, .in_place = in_place});
    CHECK(try_create(model.file(), &config, arena).code == THIMBLE_ERROR_CORRUPT);
  }

  // With a read function, the weights behind `data` are never looked at.
  thimble_file file = model.file();
  file.read = [](void* /*context*/, uint64_t offset, void* out, size_t bytes) {
    std::memcpy(out, &usual_model().bytes[static_cast<size_t>(offset)], bytes);
    return true;
  };
  CHECK(api::ok(try_create(file, nullptr, arena)));
  file.read = [](void*, uint64_t, void*, size_t) { return false; };
  CHECK(try_create(file, nullptr, arena).code == THIMBLE_ERROR_IO);
}

TEST_CASE("nothing is evicted up to the plan's cache_tokens, and something soon after") {
  constexpr std::array kShares = {1.0F, 0.0F};
  const TinyModel model = edited(usual_model(), [](schema::ModelT& metadata) {
    metadata.decoder->layers[1]->fp16_keys = true;
  });
  for (const uint32_t tokens : {1U, 150U, 257U, 512U}) {
    for (thimble_config config : {thimble_config{},
                                  {.cache_type = THIMBLE_CACHE_FP16},
                                  {.layer_shares = kShares.data(), .layer_share_count = 2}}) {
      CAPTURE(tokens);
      config.cache_tokens = tokens;
      const Runner runner(model, config);
      REQUIRE(runner.plan().cache_tokens >= tokens);
      runner.evaluate(random_tokens(runner.plan().cache_tokens));
      CHECK(runner.cache().evicted_slots == 0);
      runner.evaluate(random_tokens(1));
      CHECK(runner.cache().evicted_slots > 0);
    }
  }
}

TEST_CASE("the config's cache_tokens hold a chat too, with its pinned system prompt") {
  for (const uint32_t tokens : {128U, 250U, 400U}) {
    for (const int32_t type : {THIMBLE_CACHE_TIERED, THIMBLE_CACHE_FP16}) {
      const Runner runner(usual_model(), {.cache_tokens = tokens, .cache_type = type});
      runner.chat({user_says("Hi")}, exactly(1));
      runner.evaluate(random_tokens(static_cast<size_t>(tokens - runner.statistics().position)));
      CHECK(runner.cache().evicted_slots == 0);
    }
  }
}

}  // namespace
}  // namespace thimble::testing
