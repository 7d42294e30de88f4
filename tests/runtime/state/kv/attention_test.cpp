// Attention on the pages as they are stored, against a softmax over the naive model's survivors.
#include "runtime/layers/paged_attention.h"

#include <doctest/doctest.h>

#include <numeric>

#include "tests/runtime/state/kv/checked_stream.h"

namespace thimble::testing {
namespace {

using kv::Policy;

class AttendedStream : public CheckedStream {
 public:
  AttendedStream(Rig& rig, uint64_t first_position, uint32_t threads)
      : CheckedStream(rig, 1, first_position),
        group_(shape_.group),
        workspace_(static_cast<size_t>(PagedAttention::workspace_bytes(shape_, kPageSlots)), 0xFF),
        engine_{rig.pool().kernels(), &workers_, workspace_.data(), workspace_.size()},
        attention_(engine_, shape_) {
    REQUIRE(workers_.start(threads).ok());
  }

  double worst_output_error = 0;
  double worst_score_error = 0;

 private:
  void run_layer(uint32_t layer, uint32_t tokens) override {
    const size_t size = shape_.head_size;
    const size_t key_columns = shape_.kv_heads * size;
    const Vector queries = random_vector(random_, tokens * key_columns * group_);
    const Vector keys = random_vector(random_, tokens * key_columns, kKeyMean);
    Vector values = random_vector(random_, keys.size());
    Vector rotations;
    for (uint32_t token = 0; token < tokens; ++token) {
      std::ranges::copy(rotation(now() + token), std::back_inserter(rotations));
    }
    Vector out(queries.size());
    const std::vector<kv::Kind> kinds(tokens);
    attention_.attend(cache_, layer, cache_.position(), tokens,
                      {{Vector(queries).data(), key_columns * group_},
                       {Vector(keys).data(), key_columns},
                       {values.data(), key_columns},
                       {rotations.data(), size},
                       {out.data(), key_columns * group_},
                       kinds.data()});

    const auto part = [&](const Vector& all, size_t index) {
      return Vector(&all[index * size], &all[index * size] + size);
    };
    for (uint32_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      const uint32_t index = layer * shape_.kv_heads + kv_head;
      follow_maintenance(index, tokens);
      NaiveHead& head = heads_[index];
      for (uint32_t token = 0; token < tokens; ++token) {
        const size_t row = token * shape_.kv_heads + kv_head;
        head.append(now() + token, part(keys, row), part(values, row), is_pinned(now() + token));
      }

      // Values are taken as stored: check_contents bounds their error, which would drown the rest.
      const std::vector<HeldSlot> held = slots_of(cache_.head(index), now() + tokens);
      REQUIRE(held.size() == head.slots.size());
      Survivors survivors;
      for (size_t i = 0; i < held.size(); ++i) {
        survivors.keys.push_back(rig_.rotated(head.slots[i].key, head.slots[i].place));
        survivors.values.push_back(rig_.value_in(held[i].slot()));
      }

      std::vector<NaiveEvidence> expected;
      expected.reserve(head.slots.size());
      for (const NaiveSlot& slot : head.slots) expected.push_back(slot.evidence);
      for (uint32_t token = 0; token < tokens; ++token) {
        std::vector<double> received(held.size() - tokens + token + 1);
        for (size_t member = 0; member < group_; ++member) {
          const size_t row = (token * shape_.kv_heads + kv_head) * group_ + member;
          const Vector query = rig_.rotated(part(queries, row), now() + token);
          worst_output_error =
              std::max(worst_output_error,
                       relative_error(part(out, row), survivors.attend(query, received)));
        }
        for (size_t i = 0; is_scored(shape_.options.policy) && i < received.size(); ++i) {
          const double credit = received[i] / group_ * kernels::kScoreUnit;
          expected[i].credit(shape_.options.policy, static_cast<uint32_t>(std::lround(credit)));
        }
      }
      adopt_scores(head, held, expected, tokens);
    }
  }

  // Each token's credit may round the other way. The real scores then decide who leaves.
  void adopt_scores(NaiveHead& head, const std::vector<HeldSlot>& held,
                    const std::vector<NaiveEvidence>& expected, uint32_t tokens) {
    for (size_t i = 0; i < held.size(); ++i) {
      if (held[i].tier == kv::pinned) continue;
      const double score = expected[i].attention;
      const double gained =
          shape_.options.policy == Policy::max ? score : score - head.slots[i].evidence.attention;
      const double error = std::abs(held[i].score() - score) - tokens;
      worst_score_error = std::max(worst_score_error, error / std::max(gained, 1.0));
      head.slots[i].evidence.attention = held[i].score();
    }
  }

  struct Survivors {
    // Over as many slots as `received` has, to which it adds their probabilities.
    Vector attend(const Vector& query, std::vector<double>& received) const {
      std::vector<double> weights(received.size());
      for (size_t i = 0; i < weights.size(); ++i) {
        weights[i] = std::exp(dot(query, keys[i]) / std::sqrt(static_cast<double>(query.size())));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      Vector out(query.size());
      for (size_t i = 0; i < weights.size(); ++i) {
        const auto probability = static_cast<float>(weights[i] / total);
        received[i] += probability;
        for (size_t channel = 0; channel < out.size(); ++channel)
          out[channel] += probability * values[i][channel];
      }
      return out;
    }

    std::vector<Vector> keys;
    std::vector<Vector> values;
  };

  uint32_t group_;
  platform::Workers workers_;
  convert::Bytes workspace_;
  Engine engine_;
  PagedAttention attention_;
};

void check_attention(RigSpec spec, uint64_t first_position, uint32_t pinned_tokens,
                     uint32_t threads) {
  for (const bool tiered : {false, true}) {
    CAPTURE(tiered);
    spec.options.tiered = tiered;
    Rig rig(spec);
    AttendedStream stream(rig, first_position, threads);
    REQUIRE(stream.pin({first_position, first_position + pinned_tokens}) == Code::ok);
    stream.write(spec.context_tokens + 200);
    for (int token = 0; token < 5; ++token) stream.write(1);
    CHECK(rig.cache().head(0).state().pinned_shift > 0);
    CHECK(stream.worst_output_error < (tiered ? 0.12 : 3e-3));
    CHECK(stream.worst_score_error < (tiered ? 0.15 : 5e-3));
  }
}

TEST_CASE("output and scores are a naive softmax's, before and after folds") {
  for (const Policy policy : {Policy::novel_mean, Policy::max, Policy::window}) {
    CAPTURE(static_cast<int>(policy));
    check_attention({.group = 3,
                     .head_size = 24,
                     .context_tokens = 256,
                     .options = {.policy = policy},
                     .spare_chunks = 12},
                    0, 40, 1);
  }
}

TEST_CASE("so they are beyond 2^32, with a ratio and a layer of FP16 keys") {
  check_attention({.layers = 2,
                   .kv_heads = 1,
                   .head_size = 64,
                   .context_tokens = 256,
                   .fp16_key_layers = 1,
                   .options = {.policy = Policy::mean, .evict_ratio = 0.3F},
                   .spare_chunks = 200},
                  (uint64_t{1} << 32U) - 96, 9, 2);
}

TEST_CASE("so they are when the sinks and the hot page are INT8") {
  const schema::ImportanceT unfitted;
  check_attention({.group = 3, .context_tokens = 256, .spare_chunks = 12, .importance = &unfitted},
                  0, 9, 2);
}

TEST_CASE("so they are when the pinned pages fill more than a segment") {
  check_attention({.kv_heads = 1, .group = 2, .context_tokens = 768, .spare_chunks = 140}, 0,
                  kernels::kSegmentPages * kPageSlots + 20, 3);
}

}  // namespace
}  // namespace thimble::testing
