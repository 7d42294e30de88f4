// What each tier loses, and what it saves.
#include <doctest/doctest.h>

#include "runtime/state/kv/statistics.h"
#include "tests/runtime/state/kv/rig.h"

namespace thimble::testing {
namespace {

// Writes more tokens to a cache of one head, and returns its statistics.
thimble_cache_stats write(Rig& rig, uint32_t tokens) {
  kv::Cache& cache = rig.cache();
  const Vector ones(rig.shape().head_size, 1);
  for (uint32_t token = 0; token < tokens; ++token, rig.state().commit(1)) {
    const uint64_t now = cache.position();
    if (cache.renew_budgets()) cache.trim(0, rig.ranks());
    if (now % kPageSlots == 0) cache.maintain(0, now, rig.ranks());
    append_text(cache.head(0), cache.pins(), now, ones.data(), ones.data(), ones.data());
  }
  return count_heads(cache, 0, 1);
}

TEST_CASE("each tier's round trip is within its bound, at any scale and with an outlier") {
  for (const uint32_t head_size : {8U, 24U, 64U, 96U, 128U, 256U}) {
    CAPTURE(head_size);
    Rig rig({.kv_heads = 1, .head_size = head_size});
    kv::PagePool& pool = rig.pool();
    const kernels::KernelSet& kernels = pool.kernels();
    kv::PagePool::Cursors cursors;
    kernels::Page& hot = pool[pool.take(kv::kFp16Format, cursors)];
    const uint32_t cooled_id = pool.take(rig.shape().int8_format(0), cursors);
    kernels::Page& cooled = pool[cooled_id];

    std::mt19937 random(head_size);
    std::vector<Vector> vectors;
    for (uint32_t slot = 0; slot < kPageSlots; ++slot) {
      Vector& vector = vectors.emplace_back(random_vector(random, head_size));
      if (slot % 4 == 0) vector[slot % head_size] = 10;
      for (float& value : vector) value = std::ldexp(value, static_cast<int>(slot / 2) - 7);
      Vector stored(rig.shape().channels);
      kv::to_stored_basis(kernels, rig.shape().head_size, vector.data(), {}, stored.data());
      kernels.write_key(pool.memory(), hot, slot, stored.data());
      kernels.write_value(pool.memory(), hot, slot, stored.data());
      hot.slots = ++cooled.slots;
      CHECK(kv::copy_slot(kernels, pool.memory(), {hot, slot}, {cooled, slot}));
    }
    const auto check_page = [&](kernels::Page& page, double key_bound, double value_bound) {
      for (uint32_t slot = 0; slot < kPageSlots; ++slot) {
        CHECK(relative_error(rig.key_in({page, slot}), vectors[slot]) < key_bound);
        CHECK(relative_error(rig.value_in({page, slot}), vectors[slot]) < value_bound);
      }
    };
    check_page(hot, 1e-3, 1e-3);
    check_page(cooled, 0.02, 0.01);
    const uint64_t int8_chunks = pool.taken().chunks;
    pool.requantize_to_int4(cooled_id, cursors);
    CHECK(pool.taken().chunks == int8_chunks - 1);
    check_page(cooled, 0.02, 0.2);

    // A slot that fills a hole loses nothing.
    CHECK_FALSE(kv::copy_slot(kernels, pool.memory(), {cooled, 29}, {cooled, 2}));
    CHECK(rig.key_in({cooled, 2}) == rig.key_in({cooled, 29}));
    CHECK(rig.value_in({cooled, 2}) == rig.value_in({cooled, 29}));
  }
}

TEST_CASE("ageing frees bytes: at 4,096 tokens the tiers take 40% fewer than FP16") {
  RigSpec spec{.kv_heads = 1, .head_size = 64, .spare_chunks = 1100};
  Rig tiered(spec);
  spec.options.tiered = false;
  Rig fp16(spec);
  const thimble_cache_stats small = write(tiered, 4096);
  const thimble_cache_stats large = write(fp16, 4096);
  CHECK(small.slots == 4096);
  CHECK(large.slots == 4096);
  CHECK(small.bytes * 100 <= large.bytes * 60);
  CHECK(small.saved_bytes + small.bytes ==
        4096 / kPageSlots * fp16.pool().bytes(kv::kFp16Format.footprint()));
  CHECK(small.requantized_slots == 4096 - kv::kSinkSlots - small.tier_slots[kv::hot]);
  CHECK(large.requantized_slots == 0);

  const kv::Capacity taken = tiered.pool().taken();
  CHECK(small.bytes ==
        taken.pages * sizeof(kernels::Page) + taken.chunks * tiered.pool().memory().chunk_bytes());
}

TEST_CASE("values are narrowed only when room is short, and before anything is evicted") {
  for (const uint32_t spare_chunks : {30U, 61U, 200U}) {
    CAPTURE(spare_chunks);
    Rig rig({.kv_heads = 1, .spare_chunks = spare_chunks});
    const kv::Shape& shape = rig.shape();
    const auto int4_pages = [&] {
      const kernels::PageRun run = rig.cache().head(0).pages();
      uint32_t pages = 0;
      for (uint32_t i = 0; i < run.count; ++i)
        pages += run[i].value_precision == kv::Precision::int4 ? 1 : 0;
      return pages;
    };
    write(rig, shape.tokens_held(shape.int8_row));
    CHECK(int4_pages() == 0);
    const thimble_cache_stats full =
        write(rig, shape.tokens_held(shape.int4_row) - shape.tokens_held(shape.int8_row));
    CHECK(int4_pages() > 0);
    CHECK(full.evicted_slots == 0);
    CHECK(full.bytes == rig.pool().bytes(rig.cache().head(0).footprint()));
    CHECK(write(rig, 1).evicted_slots > 0);
  }
}

}  // namespace
}  // namespace thimble::testing
