#include <doctest/doctest.h>

#include <chrono>
#include <thread>

#include "runtime/store/parking_policy.h"
#include "tests/runtime/session/client.h"

namespace thimble::testing {
namespace {

void configure(const Runner& runner, thimble_parking parking) {
  parking.struct_size = sizeof parking;
  must(thimble_parking_configure(runner.runtime(), &parking));
}

// Returns the steps that it took.
uint32_t park(const Runner& runner, const char* id, int32_t level) {
  must(thimble_park(runner.runtime(), id, level));
  return park_all(runner);
}

void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

TEST_CASE("lossless parking changes no bit, with eviction under way, whole or cut short") {
  for (const auto& [model, type] : {std::pair(&usual_model(), THIMBLE_CACHE_TIERED),
                                    {&usual_model(), THIMBLE_CACHE_FP16},
                                    {&learned_model(), THIMBLE_CACHE_TIERED}}) {
    const Runner runner(
        *model, {.cache_bytes = 2 * kMiB, .cache_tokens = 160, .cache_type = type, .store = true});
    configure(runner, {.step_bytes = 10'000});
    const Client unbroken(runner, "unbroken");
    for (uint32_t turn = 0; turn < 8; ++turn) {
      const Tokens tokens = random_tokens(75, turn);
      unbroken.append(tokens);
      Client(runner, "parked").append(tokens);
      const uint64_t before = describe(runner, "parked").bytes;
      if (turn % 2 == 0) {
        must(thimble_park(runner.runtime(), "parked", THIMBLE_PARK_LOSSLESS));
        for (int step = 0; step < 2; ++step) must(thimble_parking_step(runner.runtime(), nullptr));
      } else {
        CHECK(park(runner, "parked", THIMBLE_PARK_LOSSLESS) > 3);
        CHECK(describe(runner, "parked").parked == THIMBLE_PARK_LOSSLESS);
        CHECK(describe(runner, "parked").bytes < before);
      }
    }
    CHECK(unbroken.cache().evicted_slots > 0);
    CHECK(same_bits(Client(runner, "parked").probe(), unbroken.probe()));

    const thimble_store_stats stats = store_statistics(runner);
    CHECK(stats.parkings == 4);
    CHECK(stats.parking_failures == 4);
    CHECK(stats.unparkings == 8);
    CHECK(stats.bytes_after_parking < stats.bytes_before_parking);
    CHECK(stats.bytes_after_lz4 < stats.bytes_before_lz4);
    CHECK(stats.bytes_after_lz4 > stats.bytes_before_lz4 / 2);
  }
}

TEST_CASE("lossy parking halves an FP16 cache, and barely changes what follows") {
  const TinyModel model = make_tiny_model({.head_size = 64, .context_tokens = 2048}, "fp32");
  for (const size_t count : {30, 64, 1024}) {
    const Tokens tokens = random_tokens(count);
    const Runner plain(model, {.cache_type = THIMBLE_CACHE_FP16});
    Client(plain).append(tokens);
    const uint64_t fp16_bytes = plain.cache().bytes;
    const Logits expected = Client(plain).probe();
    for (const int32_t type : {THIMBLE_CACHE_TIERED, THIMBLE_CACHE_FP16}) {
      const Runner runner(
          model, {.cache_bytes = 8 * kMiB, .cache_type = type, .sessions = 1, .store = true});
      for (const int32_t level : {THIMBLE_PARK_PRECISION, THIMBLE_PARK_HYBRID}) {
        CAPTURE(count);
        CAPTURE(type);
        CAPTURE(level);
        Client(runner, "a").send(tokens, THIMBLE_REUSE_OFF);
        const uint64_t before = describe(runner, "a").bytes;
        if (count == 30) park(runner, "a", THIMBLE_PARK_LOSSLESS);  // It may go deeper later.
        park(runner, "a", level);
        const uint64_t after = describe(runner, "a").bytes;
        CHECK(after == store_statistics(runner).used_bytes);
        CHECK(after <= (count == 1024 ? fp16_bytes / 2 : before * 4 / 5));
        const double kl = mean_kl(expected, Client(runner, "a").probe());
        CHECK(kl > 0);
        // Random weights spread attention thinly, so INT4 values cost more than in a real model.
        CHECK(kl < (count == 1024 ? 0.03 : 0.005));
      }
    }
  }
}

TEST_CASE("a session is unparked in bounded steps, while another goes on") {
  const Runner runner(usual_model(),
                      {.cache_bytes = 4 * kMiB, .cache_type = THIMBLE_CACHE_FP16, .store = true});
  configure(runner, {.step_bytes = 20'000});
  Client(runner, "parked").append(random_tokens(400));
  park(runner, "parked", THIMBLE_PARK_HYBRID);
  const Client parked(runner, "parked");
  const Client active(runner, "active");
  active.append(random_tokens(4));
  const thimble_sampling sampling = exactly(100);
  const std::array sessions = {parked.get(), active.get()};
  for (thimble_session* session : sessions) must(thimble_generate(session, &sampling));
  uint32_t steps = 0;
  for (std::array<thimble_event, 2> events{api::defaults<thimble_event>()};
       parked.statistics().generated_tokens == 0; ++steps) {
    must(thimble_step_batch(sessions.data(), 2, events.data()));
  }
  CHECK(steps > 10);
  CHECK(active.statistics().generated_tokens == steps);
}

TEST_CASE("an evaluation unparks a session at once, even if it has no tokens") {
  const Runner runner(usual_model(), {.cache_bytes = 2 * kMiB, .store = true});
  Client(runner, "a").append(random_tokens(100));
  park(runner, "a", THIMBLE_PARK_LOSSLESS);
  const Client client(runner, "a");
  CHECK(store_statistics(runner).unparkings == 0);
  must(thimble_evaluate(client.get(), nullptr, 0, nullptr));
  CHECK(store_statistics(runner).unparkings == 1);
}

TEST_CASE("a session that is open is not parked, and stays as it was") {
  const Runner runner(usual_model(), {.cache_bytes = 2 * kMiB, .store = true});
  const Client client(runner, "a");
  const Client twin(runner, "b");
  client.append(random_tokens(100));
  twin.append(random_tokens(100));
  configure(runner, {.level = THIMBLE_PARK_HYBRID, .idle_milliseconds = 1, .least_bytes = 1});
  nap();
  CHECK(thimble_park(runner.runtime(), "a", THIMBLE_PARK_HYBRID).code == THIMBLE_ERROR_WRONG_STATE);
  CHECK(thimble_park(runner.runtime(), "a", 9).code == THIMBLE_ERROR_INVALID_ARGUMENT);
  CHECK(park_all(runner) == 0);
  CHECK(store_statistics(runner).parking_failures == 1);
  CHECK(same_bits(client.probe(), twin.probe()));
}

TEST_CASE("the auto level chooses by age and size, skips the small and spares the busy") {
  constexpr uint64_t kMinute = 60'000;
  const thimble_parking usual = store::with_defaults({.level = THIMBLE_PARK_AUTO});
  CHECK(store::level_due(usual, {kMinute / 4, 1, 32 * kMiB}) == THIMBLE_PARK_NONE);
  CHECK(store::level_due(usual, {kMinute, 1, kMiB}) == THIMBLE_PARK_LOSSLESS);
  CHECK(store::level_due(usual, {kMinute, 1, 32 * kMiB}) == THIMBLE_PARK_PRECISION);
  CHECK(store::level_due(usual, {6 * kMinute, 1, kMiB}) == THIMBLE_PARK_PRECISION);
  CHECK(store::level_due(usual, {6 * kMinute, 1, 32 * kMiB}) == THIMBLE_PARK_HYBRID);
  CHECK(store::level_due(usual, {30 * kMinute, 1, kMiB}) == THIMBLE_PARK_HYBRID);
  CHECK(store::level_due(usual, {99 * kMinute, 1, 100 * kKiB}) == THIMBLE_PARK_NONE);
  CHECK(store::level_due(usual, {kMinute, 16, kMiB}) == THIMBLE_PARK_NONE);
  CHECK(store::level_due(usual, {2 * kMinute, 16, kMiB}) == THIMBLE_PARK_LOSSLESS);
  CHECK(store::level_due(store::with_defaults({}), {99 * kMinute, 1, 99 * kMiB}) ==
        THIMBLE_PARK_LOSSLESS);
}

TEST_CASE("an idle call, or the worker, parks what the thresholds say") {
  const Runner runner(usual_model(), {.cache_bytes = 4 * kMiB, .store = true});
  for (const auto& [id, count] :
       {std::pair{"small", 5}, {"middling", 150}, {"large", 450}, {"busy", 150}}) {
    Client(runner, id).append(random_tokens(count));
  }
  for (int use = 0; use < 3; ++use) must(thimble_store_touch(runner.runtime(), "busy"));
  thimble_parking parking = {.level = THIMBLE_PARK_AUTO,
                             .idle_milliseconds = UINT32_MAX,
                             .least_bytes = describe(runner, "small").bytes + 1,
                             .busy_uses = 4,
                             .use_half_life_milliseconds = UINT32_MAX,
                             .old_milliseconds = UINT32_MAX,
                             .very_old_milliseconds = UINT32_MAX,
                             .large_bytes = describe(runner, "large").bytes};
  configure(runner, parking);
  CHECK(park_all(runner) == 0);

  parking.idle_milliseconds = 1;
  configure(runner, parking);
  nap();
  park_all(runner);
  CHECK(describe(runner, "small").parked == THIMBLE_PARK_NONE);
  CHECK(describe(runner, "busy").parked == THIMBLE_PARK_NONE);
  CHECK(describe(runner, "middling").parked == THIMBLE_PARK_LOSSLESS);
  CHECK(describe(runner, "large").parked == THIMBLE_PARK_PRECISION);
  CHECK(store_statistics(runner).parked_sessions == 2);

  parking.very_old_milliseconds = 1;
  configure(runner, parking);
  must(thimble_parking_start(runner.runtime()));
  for (int naps = 0; naps < 20'000 && store_statistics(runner).parkings < 4; ++naps) nap();
  CHECK(describe(runner, "middling").parked == THIMBLE_PARK_HYBRID);
  CHECK(describe(runner, "large").parked == THIMBLE_PARK_HYBRID);
}

}  // namespace
}  // namespace thimble::testing
