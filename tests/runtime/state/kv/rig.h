// Caches on a pool, for a decoder that has a shape but no weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>
#include <optional>
#include <random>
#include <vector>

#include "platform/cpu.h"
#include "runtime/state/sequence_state.h"
#include "tools/convert/base/buffers.h"

namespace thimble::testing {

using kv::kPageSlots;
using Vector = std::vector<float>;

struct RigSpec {
  uint32_t layers = 1;
  uint32_t kv_heads = 2;
  uint32_t group = 1;
  uint32_t head_size = 16;
  uint32_t context_tokens = 1U << 16U;
  uint32_t fp16_key_layers = 0;  // A bit for each.
  Vector retrieval_scores;       // For each head. Default: equal.
  kv::Options options;
  uint32_t spare_chunks = 0;  // Beyond the least cache that runs.
  uint32_t sessions = 1;
  const schema::ImportanceT* importance = nullptr;  // For every head.
};

struct HeldSlot {
  uint64_t position;
  kv::Tier tier;
  kernels::Page* page;
  uint32_t index;

  kv::Slot slot() const { return {*page, index}; }
  uint32_t& score() const { return page->scores[index]; }
};

class Rig {
 public:
  explicit Rig(const RigSpec& spec) {
    describe_decoder(spec);
    const kv::Shape least(*flatbuffers::GetRoot<schema::Decoder>(builder_.GetBufferPointer()),
                          spec.options);
    shape_ = least.with_chunks(least.least_chunks + spec.spare_chunks);
    Arena measuring;
    lay_out(measuring, spec.sessions);
    memory_.assign(static_cast<size_t>(measuring.ledger().total_bytes()), 0xFF);
    Arena placing(memory_);
    lay_out(placing, spec.sessions);
    ranks_.resize(kv::rank_bytes(shape_.head_pages) / sizeof(kv::RankedSlot));
  }

  const kv::Shape& shape() const { return shape_; }
  kv::PagePool& pool() { return *pool_; }
  SequenceState& state(uint32_t session = 0) { return states_[session]; }
  kv::Cache& cache(uint32_t session = 0) { return state(session).cache(); }
  kv::RankedSlot* ranks() { return ranks_.data(); }

  // What a slot holds, back in the head's own basis.
  Vector key_in(kv::Slot slot) const { return read(pool_->kernels().read_key, slot); }
  Vector value_in(kv::Slot slot) const { return read(pool_->kernels().read_value, slot); }

  Vector rotated(Vector vector, uint64_t position) const {
    const uint32_t pairs = shape_.head_size / 2;
    for (uint32_t i = 0; i < pairs; ++i) {
      const double turns = static_cast<double>(shape_.rope_frequencies(0)[i] * position);
      const double angle = turns * 0x1p-63 * std::numbers::pi;
      const double a = vector[i];
      const double b = vector[i + pairs];
      vector[i] = static_cast<float>(a * std::cos(angle) - b * std::sin(angle));
      vector[i + pairs] = static_cast<float>(a * std::sin(angle) + b * std::cos(angle));
    }
    return vector;
  }

 private:
  void describe_decoder(const RigSpec& spec) {
    schema::DecoderT decoder;
    decoder.kv_heads = spec.kv_heads;
    decoder.query_heads = spec.kv_heads * spec.group;
    decoder.head_size = spec.head_size;
    decoder.context_tokens = spec.context_tokens;
    for (uint32_t pair = 0; pair < spec.head_size / 2; ++pair) {
      const double radians = std::pow(1e4, -2.0 * pair / spec.head_size);
      decoder.rope_frequencies.push_back(
          static_cast<uint64_t>(radians / std::numbers::pi * 0x1p63));
    }
    for (uint32_t index = 0; index < spec.layers; ++index) {
      schema::LayerT& layer = *decoder.layers.emplace_back(std::make_unique<schema::LayerT>());
      layer.fp16_keys = (spec.fp16_key_layers >> index & 1U) != 0;
      for (uint32_t head = index * spec.kv_heads; head < (index + 1) * spec.kv_heads; ++head) {
        layer.retrieval_scores.push_back(
            spec.retrieval_scores.empty() ? 1 : spec.retrieval_scores[head]);
        if (spec.importance != nullptr)
          layer.importance.push_back(std::make_unique<schema::ImportanceT>(*spec.importance));
      }
    }
    builder_.Finish(schema::Decoder::Pack(builder_, &decoder));
  }

  void lay_out(Arena& arena, uint32_t sessions) {
    states_.clear();
    pool_.emplace(arena, shape_, shape_.quota * sessions, *kernels::supported_set(0));
    for (uint32_t i = 0; i < sessions; ++i) states_.emplace_back(arena, shape_, *pool_);
  }

  Vector read(decltype(kernels::KernelSet::read_key) reader, kv::Slot slot) const {
    Vector vector(shape_.channels);
    reader(pool_->memory(), slot.page, slot.index, vector.data());
    pool_->kernels().hadamard(vector.data(), shape_.channels);
    vector.resize(shape_.head_size);
    return vector;
  }

  platform::FloatMode float_mode_;
  flatbuffers::FlatBufferBuilder builder_;
  kv::Shape shape_;
  convert::Bytes memory_;
  std::optional<kv::PagePool> pool_;
  std::deque<SequenceState> states_;
  std::vector<kv::RankedSlot> ranks_;
};

inline void append_text(const kv::Head& head, const kv::Pins& pins, uint64_t position,
                        const float* rotation, const float* key, const float* value) {
  head.write(position, rotation, key, value);
  head.admit(pins, position, key, value, kv::Kind::text);
}

// Oldest first.
inline std::vector<HeldSlot> slots_of(const kv::Head& head, uint64_t now) {
  std::vector<HeldSlot> held;
  for (const kv::Tier tier : {kv::pinned, kv::archive, kv::warm, kv::hot}) {
    const kernels::PageRun run = head.pages(tier);
    const size_t first = held.size();
    for (uint32_t page = 0; page < run.count; ++page) {
      for (uint32_t slot = 0; slot < run[page].slots; ++slot) {
        held.push_back({now - kv::Slot{run[page], slot}.age(now), tier, &run[page], slot});
      }
    }
    // The other tiers must be in order as they are.
    if (tier == kv::archive)
      std::ranges::sort(std::span(held).subspan(first), {}, &HeldSlot::position);
  }
  return held;
}

// Close to normal, with a deviation of one.
inline Vector random_vector(std::mt19937& random, size_t size, float mean = 0) {
  Vector vector(size, mean);
  for (float& value : vector) {
    const auto bits = static_cast<uint32_t>(random());
    value += static_cast<float>((bits & 1023U) + (bits >> 10U & 1023U) + (bits >> 22U)) / 512 - 3;
  }
  return vector;
}

template <class A, class B>
double dot(const A& a, const B& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

// Never NaN, which would slip through a running maximum.
inline double relative_error(const Vector& vector, const Vector& expected) {
  double squares = 0;
  for (size_t i = 0; i < vector.size(); ++i) squares += std::pow(vector[i] - expected[i], 2);
  return std::isnan(squares) ? HUGE_VAL : std::sqrt(squares / dot(expected, expected));
}

// The most that storing a vector may change it, over its length.
constexpr double error_bound(kv::Precision precision) {
  return precision == kv::Precision::fp16 ? 1e-3 : precision == kv::Precision::int8 ? 0.02 : 0.25;
}

}  // namespace thimble::testing
