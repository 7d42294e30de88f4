// Feeds a cache seeded keys and values, and checks every promise after every step.
#pragma once

#include <doctest/doctest.h>

#include <map>
#include <string>

#include "kernels/rotation.h"
#include "tests/runtime/state/kv/naive_head.h"

namespace thimble::testing {

class CheckedStream {
 public:
  CheckedStream(Rig& rig, uint32_t seed, uint64_t first_position = 0, uint32_t session = 0)
      : rig_(rig),
        shape_(rig.shape()),
        state_(rig.state(session)),
        cache_(state_.cache()),
        random_(seed),
        pins_{{first_position, first_position + kv::kSinkSlots}} {
    state_.reset(first_position);
    for (uint32_t head = 0; head < shape_.heads; ++head)
      heads_.emplace_back(rig, cache_.head(head));
  }
  CheckedStream(const CheckedStream&) = delete;
  CheckedStream& operator=(const CheckedStream&) = delete;
  virtual ~CheckedStream() = default;

  uint64_t now() const { return cache_.position(); }
  const NaiveHead& head(uint32_t index) const { return heads_[index]; }

  void write(uint64_t tokens) {
    for (const uint64_t end = now() + tokens; now() < end;) {
      step(static_cast<uint32_t>(std::min(end - now(), kPageSlots - now() % kPageSlots)));
    }
    for (const NaiveHead& head : heads_) head.check_contents(now());
  }

  Code pin(kv::Range range) {
    const auto within = [&](const NaiveSlot& slot) {
      return range.first <= slot.position && slot.position < range.end;
    };
    const uint64_t past = std::min(range.end, now()) - std::min(range.first, now());
    const bool all_held = std::ranges::all_of(heads_, [&](const NaiveHead& head) {
      return static_cast<uint64_t>(std::ranges::count_if(head.slots, within)) == past;
    });
    const Code code = cache_.pin(range).code;
    if (code == Code::ok || code == Code::wrong_state) REQUIRE(all_held == (code == Code::ok));
    if (code != Code::ok) return code;
    pins_.push_back(range);
    for (NaiveHead& head : heads_) {
      for (NaiveSlot& slot : head.slots) slot.pinned = slot.pinned || within(slot);
    }
    return code;
  }

  kv::Capacity footprint() const {
    kv::Capacity room;
    for (uint32_t head = 0; head < shape_.heads; ++head) {
      const kernels::PageRun run = cache_.head(head).pages();
      for (uint32_t i = 0; i < run.count; ++i)
        room = room + kv::Capacity{kv::format_of(run[i]).chunks(), 1};
    }
    return room;
  }

 protected:
  // Takes one layer through a step that stays within a page. Attention is made up here.
  virtual void run_layer(uint32_t layer, uint32_t tokens) {
    for (uint32_t index = layer * shape_.kv_heads; index < (layer + 1) * shape_.kv_heads; ++index) {
      if (now() % kPageSlots == 0) cache_.maintain(index, now(), rig_.ranks());
      follow_maintenance(index);
      for (uint64_t position = now(); position < now() + tokens; ++position) {
        const Vector key = random_vector(random_, shape_.head_size, kKeyMean);
        const Vector value = random_vector(random_, shape_.head_size);
        append_text(cache_.head(index), cache_.pins(), position, rotation(position).data(),
                    key.data(), value.data());
        heads_[index].append(position, key, value, is_pinned(position));
      }
      score_at_random(index, now() + tokens);
    }
  }

  // Keys lean one way, as a real head's do, so that novelty varies.
  static constexpr float kKeyMean = 0.5F;

  Vector rotation(uint64_t position) const {
    Vector made(shape_.head_size);
    kernels::make_rotation(shape_.rope_frequencies(0), position, made.data());
    return made;
  }

  bool is_pinned(uint64_t position) const {
    return std::ranges::any_of(pins_, [&](const kv::Range& range) {
      return range.first <= position && position < range.end;
    });
  }

  // The real head may since have been given some of the step's tokens.
  void follow_maintenance(uint32_t index, uint32_t appended_tokens = 0) {
    if (now() % kPageSlots != 0) return;
    NaiveHead& head = heads_[index];
    const uint64_t evicted_before = head.evicted;
    const size_t evictable =
        head.follow_evictions(now() + appended_tokens, ago(shape_.ring_slots() - kPageSlots));
    head.follow_compaction(now());
    REQUIRE((evictable == 0 || head.evicted + 1 >= ratio_slots()));
    check_room_was_short(head, evicted_before);
    if (now() % kv::kHalfLifeTokens != 0) return;
    for (NaiveSlot& slot : head.slots) slot.evidence.pass_half_life(shape_.options.policy);
  }

  Rig& rig_;
  const kv::Shape& shape_;
  SequenceState& state_;
  kv::Cache& cache_;
  std::mt19937 random_;
  std::vector<NaiveHead> heads_;

 private:
  void step(uint32_t tokens) {
    CAPTURE(now());
    const bool renewed = cache_.renew_budgets();
    for (uint32_t index = 0; renewed && index < shape_.heads; ++index) {
      const uint64_t evicted_before = heads_[index].evicted;
      cache_.trim(index, rig_.ranks());
      heads_[index].follow_evictions(now(), ago(shape_.ring_slots()));
      check_room_was_short(heads_[index], evicted_before);
    }
    REQUIRE(cache_.step_limit_tokens() >= tokens);
    for (uint32_t layer = 0; layer < shape_.heads / shape_.kv_heads; ++layer) {
      run_layer(layer, tokens);
      REQUIRE(footprint().fits_in(shape_.quota));
    }
    const uint64_t start = now();
    state_.commit(tokens);
    for (uint32_t index = 0; index < shape_.heads; ++index) {
      for (NaiveSlot& slot : heads_[index].slots) {
        slot.evidence.exposure += static_cast<double>(now() - std::max(start, slot.position));
      }
      heads_[index].check_records(now(), cache_.pins().prefix().end);
      check_pinned_pages(index);
    }
  }

  // Coarse, and often nothing, so that there are ties.
  void score_at_random(uint32_t index, uint64_t end) {
    const kv::Policy policy = shape_.options.policy;
    const std::vector<HeldSlot> held = slots_of(cache_.head(index), end);
    REQUIRE(held.size() == heads_[index].slots.size());
    for (size_t i = 0; is_scored(policy) && i < held.size(); ++i) {
      if (held[i].tier == kv::pinned) continue;
      const auto bits = static_cast<uint32_t>(random_());
      const uint32_t credit = bits % 4 != 0 ? 0 : (bits >> 2U) % 16 * 333;
      heads_[index].slots[i].evidence.credit(policy, credit);
      uint32_t& score = held[i].score();
      score = reduction_of(policy) == kernels::Reduction::max ? std::max(score, credit)
                                                              : score + credit;
    }
  }

  uint64_t ago(uint64_t tokens) const { return now() - std::min(now(), tokens); }

  // The ratio's share of all the unpinned slots ever written.
  uint64_t ratio_slots() const {
    const auto pinned = std::ranges::count_if(heads_[0].slots, [&](const NaiveSlot& slot) {
      return slot.pinned && slot.position < now();
    });
    const uint64_t written = now() - pins_[0].first;
    return static_cast<uint64_t>(double{shape_.options.evict_ratio} *
                                 static_cast<double>(written - pinned));
  }

  // Beyond the ratio, slots leave only a head that must be folded, or a cache that is full.
  void check_room_was_short(const NaiveHead& head, uint64_t evicted_before) const {
    if (head.evicted <= std::max(evicted_before, ratio_slots())) return;
    if (head.folds > 0 || now() - pins_[0].first >= shape_.context_tokens) return;
    const kv::Pins& pins = cache_.pins();
    const uint64_t archived = now() + kPageSlots - shape_.ring_slots() - pins.prefix().end;
    const kv::Capacity unevicted =
        shape_.fixed_footprint() + shape_.int8_row * pins.prefix_pages() +
        shape_.int4_row * divide_up(archived + 1 - ratio_slots(), kPageSlots);
    REQUIRE_FALSE(unevicted.fits_in(shape_.quota));
  }

  // Once it has its slots, not a byte of a pinned page changes.
  void check_pinned_pages(uint32_t index) {
    const kernels::PageRun run = cache_.head(index).pages(kv::pinned);
    for (uint32_t i = 0; i < run.count; ++i) {
      const kernels::Page& page = run[i];
      std::string bytes(reinterpret_cast<const char*>(&page), sizeof page);
      for (const auto& chunks : {page.key_chunks, page.value_chunks}) {
        for (const uint32_t id : chunks) {
          bytes.append(reinterpret_cast<const char*>(run.memory.chunk(id)),
                       run.memory.chunk_bytes());
        }
      }
      const auto first_seen = pinned_pages_.try_emplace({index, i, page.slots}, bytes).first;
      REQUIRE((first_seen->second == bytes));
    }
  }

  std::vector<kv::Range> pins_;
  std::map<std::array<uint32_t, 3>, std::string> pinned_pages_;
};

}  // namespace thimble::testing
