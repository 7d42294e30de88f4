#include <doctest/doctest.h>

#include "kernels/rotation.h"
#include "tests/runtime/state/kv/rig.h"

namespace thimble::testing {
namespace {

// Every key is the same before RoPE, so a stored one shows where it has been turned to. A value
// shows which position it was written for.
class Stream {
 public:
  explicit Stream(const RigSpec& spec) : rig_(spec), key_(spec.head_size, 1) {}

  SequenceState& state() { return rig_.state(); }
  kv::Cache& cache() { return rig_.cache(); }

  void write(uint32_t tokens, std::mt19937& random) {
    for (; tokens > 0; --tokens, state().commit(1)) {
      const uint64_t now = cache().position();
      const bool renewed = cache().renew_budgets();
      const kv::Capacity promised = rig_.pool().taken() + cache().most_growth(1);
      Vector rotation(key_.size());
      kernels::make_rotation(rig_.shape().rope_frequencies(0), now, rotation.data());
      for (uint32_t index = 0; renewed && index < rig_.shape().heads; ++index)
        cache().trim(index, rig_.ranks());
      for (uint32_t index = 0; index < rig_.shape().heads; ++index) {
        if (now % kPageSlots == 0) cache().maintain(index, now, rig_.ranks());
        const kv::Head head = cache().head(index);
        append_text(head, cache().pins(), now, rotation.data(), key_.data(), value_at(now).data());
        const kernels::PageRun hot = head.pages(kv::hot);
        hot[hot.count - 1].scores[now % kPageSlots] = static_cast<uint32_t>(random() % 100'000);
      }
      REQUIRE(rig_.pool().taken().fits_in(promised));
    }
  }

  void check() {
    const uint64_t now = cache().position();
    CHECK(cache().footprint().chunks == rig_.pool().taken().chunks);
    for (uint32_t index = 0; index < rig_.shape().heads && now > 0; ++index) {
      const kv::Head head = cache().head(index);
      const std::vector<HeldSlot> slots = slots_of(head, now);
      CHECK(slots.size() + head.state().evicted_slots == now);
      uint64_t next_place = 0;
      double worst_key = 0;
      double worst_value = 0;
      bool ordered = true;
      for (const HeldSlot& held : slots) {
        const bool pinned = held.tier == kv::pinned;
        const uint64_t place = pinned ? held.position + head.state().pinned_shift
                                      : now - held.slot().tag().distance(now);
        ordered = ordered && place >= next_place && place < now &&
                  now - place <= rig_.shape().context_tokens;
        next_place = place + 1;
        worst_key =
            std::max(worst_key, relative_error(rig_.key_in(held.slot()),
                                               rig_.rotated(key_, pinned ? held.position : place)));
        worst_value = std::max(worst_value,
                               relative_error(rig_.value_in(held.slot()), value_at(held.position)));
      }
      CHECK(ordered);
      CHECK(worst_key < 0.1);
      CHECK(worst_value < error_bound(kv::Precision::int4));
      const auto prefix = static_cast<size_t>(std::min(now, cache().pins().prefix().end));
      CHECK(slots[prefix - 1].position == prefix - 1);
    }
  }

 private:
  Vector value_at(uint64_t position) const {
    std::minstd_rand seeder(static_cast<uint32_t>(position + 1));
    Vector value(key_.size());
    for (float& one : value) one = static_cast<float>(seeder() % 101) - 50;
    return value;
  }

  Rig rig_;
  Vector key_;
};

TEST_CASE("after any rewinds, slots are in order, turned to their places, and within the quota") {
  uint64_t folds = 0;
  for (uint32_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto below = [&](uint64_t limit) { return static_cast<uint32_t>(random() % limit); };
    Stream stream({.context_tokens = seed % 2 == 0 ? 768U : 256U,
                   .retrieval_scores = {1, 0.1F},
                   .options = {.tiered = seed % 5 != 0, .evict_ratio = seed % 4 == 3 ? 0.4F : 0},
                   .spare_chunks = std::array{0U, 40U, 300U}[seed % 3]});
    REQUIRE(stream.cache().pin({0, 4 + below(60)}).ok());
    for (uint32_t round = 0; round < 16; ++round) {
      stream.write(1 + below(round % 3 == 0 ? 900 : 60), random);
      stream.check();
      folds += stream.cache().head(0).state().compactions;
      const uint64_t now = stream.cache().position();
      const uint64_t edit = now - 1 - below(round % 5 == 4 ? now : std::min<uint64_t>(now, 250));
      const uint64_t target = rewind_target(stream.cache(), edit);
      CHECK(target <= edit);
      stream.state().rewind(target);
      stream.cache().unpin_from(edit);
      stream.check();
    }
  }
  CHECK(folds > 0);
}

TEST_CASE("with room to spare, a rewind evicts nothing, then or later") {
  std::mt19937 random(1);
  Stream stream({.spare_chunks = 600});
  stream.write(900, random);
  for (const uint64_t edit : {890, 864, 700, 300, 290}) {
    stream.state().rewind(rewind_target(stream.cache(), edit));
    CHECK(edit - stream.cache().position() < kPageSlots);
    stream.write(static_cast<uint32_t>(edit % 7 * 40 + 32), random);
    CHECK(stream.cache().evicted_slots() == 0);
  }
}

}  // namespace
}  // namespace thimble::testing
