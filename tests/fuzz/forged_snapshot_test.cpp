// Snapshots whose checksums are right, and whose contents no stream could have left.
#include <doctest/doctest.h>

#include <functional>
#include <map>

#include "runtime/api/runtime.h"
#include "runtime/state/kv/validation.h"
#include "tests/fuzz/forgery.h"
#include "tests/runtime/session/client.h"
#include "tests/support/flash.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

using Tampering = std::function<void(const kv::Head& head)>;

// Saves a stream after its last head has been tampered with, and loads that in its place.
thimble_status reload(const Runner& runner, const Tampering& tamper) {
  runner.evaluate(random_tokens(300));
  const kv::Cache& cache = session::unwrap(runner.session()).cache();
  tamper(cache.head(cache.shape().heads - 1));
  Flash flash;
  const thimble_storage storage = flash.storage();
  must(thimble_session_save(runner.session(), &storage));
  return thimble_session_load(runner.session(), &storage);
}

TEST_CASE("slots that are out of their place are refused, and leave no page behind") {
  const std::map<std::string, Tampering> tamperings = {
      {"a hot slot in the prefix",
       [](const kv::Head& head) { head.pages(kv::hot)[0].positions[0] = 1; }},
      {"a gap in the warm ring",
       [](const kv::Head& head) { --head.pages(kv::warm)[0].positions[0]; }},
      {"an archived slot ahead",
       [](const kv::Head& head) { head.pages(kv::archive)[0].positions[0] = 400; }},
      {"an archived slot in the rings",
       [](const kv::Head& head) { head.pages(kv::archive)[0].positions[0] = 299; }},
      {"a short prefix", [](const kv::Head& head) { --head.pages(kv::pinned)[0].slots; }},
      {"a lost count", [](const kv::Head& head) { --head.state().evicted_slots; }}};
  const Runner runner(usual_model(), {.cache_tokens = 128});
  CHECK(reload(runner, [](const kv::Head&) {}).code == THIMBLE_OK);
  for (const auto& tampering : tamperings) {
    CAPTURE(tampering.first);
    thimble_session_reset(runner.session());
    CHECK(reload(runner, tampering.second).code == THIMBLE_ERROR_CORRUPT);
    CHECK(unwrap(runner.runtime()).context().pool.taken().pages == 0);
  }
}

TEST_CASE("slots that falsely claim to be pinned cannot outgrow the cache") {
  const Runner runner(usual_model(), {.cache_tokens = 128});
  must(reload(runner, [](const kv::Head& head) {
    head.for_each_mutable_slot([](kv::Slot slot) { slot.set_tag(slot.tag().with_pin()); });
  }));
  runner.evaluate(random_tokens(300));
  const kv::Cache& cache = session::unwrap(runner.session()).cache();
  CHECK(is_valid(cache));
  CHECK(cache.footprint().fits_in(cache.shape().quota));
}

// Release 1.0 runs such a model as if it had none.
TEST_CASE("FP16 pages of a model with importance are rounded as they are read") {
  for (const size_t count : {3, 64, 150}) {
    CAPTURE(count);
    const Runner plain(usual_model());
    const Runner learned(learned_model());
    plain.evaluate(random_tokens(count));
    Flash flash;
    const thimble_storage storage = flash.storage();
    must(thimble_session_save(plain.session(), &storage));
    forge_identity(flash, unwrap(learned.runtime()).context().model.identity());
    must(thimble_session_load(learned.session(), &storage));

    const kv::Cache& cache = session::unwrap(learned.session()).cache();
    cache.for_each_page([](const kv::Head& head, uint32_t index) {
      CHECK(head.pages()[index].key_precision == kernels::Precision::int8);
    });
    CHECK(unwrap(learned.runtime()).context().pool.taken().chunks == cache.footprint().chunks);
    CHECK(mean_kl(plain.evaluate(random_tokens(40, 2)), learned.evaluate(random_tokens(40, 2))) <
          0.005);
  }
}

// A stream of frames ends with its log: four statistics, a count, and each run's four numbers.
struct Log {
  uint64_t frames, skipped_frames, latest_milliseconds, retired_specials, runs;
  uint64_t first_frame, start, run_frames, frame_tokens;
};

thimble_status load_with_log(const Runner& runner, uint32_t tokens, const Log& log) {
  thimble_session_reset(runner.session());
  runner.evaluate(random_tokens(tokens));
  Flash flash;
  const thimble_storage storage = flash.storage();
  must(thimble_session_save(runner.session(), &storage));

  // Before the pages' room come the empty log, and the key of no picture.
  std::string stream = read_stream(flash);
  const kv::Capacity room = session::unwrap(runner.session()).cache().footprint();
  const size_t end = stream.rfind({reinterpret_cast<const char*>(&room), sizeof room});
  constexpr size_t kEmptyBytes = offsetof(Log, first_frame) + sizeof(uint64_t);
  stream.replace(end - kEmptyBytes, kEmptyBytes, reinterpret_cast<const char*>(&log), sizeof log);
  forge_stream(flash, {reinterpret_cast<const uint8_t*>(stream.data()), stream.size()});
  return thimble_session_load(runner.session(), &storage);
}

TEST_CASE("a log of frames must agree with the stream") {
  const Runner runner(usual_vision_model());
  CHECK(load_with_log(runner, 80, {2, 0, 0, 0, 1, 0, 0, 2, 40}).code == THIMBLE_OK);
  CHECK(load_with_log(runner, 80, {3, 0, 0, 0, 1, 0, 0, 2, 40}).code == THIMBLE_ERROR_CORRUPT);
  constexpr uint64_t kWrapping = (uint64_t{1} << 63U) + 40;
  CHECK(load_with_log(runner, 80, {2, 0, 0, 0, 1, 0, 0, 2, kWrapping}).code ==
        THIMBLE_ERROR_CORRUPT);
  CHECK(load_with_log(runner, 0, {1, 0, 0, 0, 1, 0, 0, 0, 40}).code == THIMBLE_ERROR_CORRUPT);
}

TEST_CASE("a slot that falsely claims to be a patch is still placed within the tile") {
  const Runner runner(usual_vision_model());
  must(load_with_log(runner, 80, {1, 0, 0, 0, 1, 0, 0, 1, 80}));
  session::unwrap(runner.session()).cache().head(0).for_each_mutable_slot([](kv::Slot slot) {
    slot.set_tag({slot.tag().place(), 1, kv::Kind::patch, false});
  });
  for (const thimble_slot& slot : runner.slots(0, 0)) CHECK(slot.tile_token < 36);
}

}  // namespace
}  // namespace thimble::testing
