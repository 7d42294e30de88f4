// Snapshots whose checksums are right, and whose contents no stream could have left.
#include <doctest/doctest.h>

#include <functional>
#include <map>

#include "runtime/runtime.h"
#include "tests/support/flash.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

using Tampering = std::function<void(const cache::Head& head)>;

// Saves a stream after its last head has been tampered with, and loads that in its place.
thimble_status reload(const Runner& runner, const Tampering& tamper) {
  runner.evaluate(random_tokens(300));
  const cache::Cache& cache = unwrap(runner.session()).cache();
  tamper(cache.head(cache.shape().heads - 1));
  Flash flash;
  const thimble_storage storage = flash.storage();
  must(thimble_session_save(runner.session(), &storage));
  return thimble_session_load(runner.session(), &storage);
}

TEST_CASE("slots that are out of their place are refused, and leave no page behind") {
  const std::map<std::string, Tampering> tamperings = {
      {"a hot slot in the prefix",
       [](const cache::Head& head) { head.pages(cache::hot)[0].positions[0] = 1; }},
      {"a gap in the warm ring",
       [](const cache::Head& head) { --head.pages(cache::warm)[0].positions[0]; }},
      {"an archived slot ahead",
       [](const cache::Head& head) { head.pages(cache::archive)[0].positions[0] = 400; }},
      {"an archived slot in the rings",
       [](const cache::Head& head) { head.pages(cache::archive)[0].positions[0] = 299; }},
      {"a short prefix", [](const cache::Head& head) { --head.pages(cache::pinned)[0].slots; }},
      {"a lost count", [](const cache::Head& head) { --head.state().evicted_slots; }}};
  const Runner runner(usual_model(), {.cache_tokens = 128});
  CHECK(reload(runner, [](const cache::Head&) {}).code == THIMBLE_OK);
  for (const auto& tampering : tamperings) {
    CAPTURE(tampering.first);
    thimble_session_reset(runner.session());
    CHECK(reload(runner, tampering.second).code == THIMBLE_ERROR_CORRUPT);
    CHECK(unwrap(runner.runtime()).pool().taken().pages == 0);
  }
}

TEST_CASE("slots that falsely claim to be pinned cannot outgrow the cache") {
  const Runner runner(usual_model(), {.cache_tokens = 128});
  must(reload(runner, [](const cache::Head& head) {
    head.for_each_unsettled([](cache::Slot slot) { slot.set_tag(slot.tag().with_pin()); });
  }));
  runner.evaluate(random_tokens(300));
  const cache::Cache& cache = unwrap(runner.session()).cache();
  CHECK(cache.is_sound());
  CHECK(cache.room().fits_in(cache.shape().quota));
}

}  // namespace
}  // namespace thimble::testing
