// The part of the C API that pins and reports what a session's cache holds.
#include "runtime/api/calls.h"
#include "runtime/state/kv/statistics.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

static_assert(int{kv::pinned} == THIMBLE_TIER_PINNED && int{kv::archive} == THIMBLE_TIER_ARCHIVE &&
              int{kv::warm} == THIMBLE_TIER_WARM && int{kv::hot} == THIMBLE_TIER_HOT);

static_assert(static_cast<int>(kv::Kind::patch) == THIMBLE_KIND_PATCH &&
              static_cast<int>(kv::Kind::special) == THIMBLE_KIND_SPECIAL);

Status require_head(const Session& session, uint32_t layer, uint32_t kv_head) {
  const schema::Decoder& decoder = session.context().model.decoder();
  if (layer < decoder.layers()->size() && kv_head < decoder.kv_heads()) return {};
  return {Code::invalid_argument, "the model has no such layer or head"};
}

// Calls body(cache, first_head, heads) for one layer, which may have none, or for the tiered cache.
template <class Body>
Status for_layer(const Session& session, uint32_t layer, const Body& body) {
  if (layer == THIMBLE_ALL_LAYERS) return body(session.cache(), 0, session.cache().shape().heads);
  THIMBLE_TRY(require_head(session, layer, 0));
  const kv::Cache& cache = session.stream().state().cache_of(layer);
  const kv::Shape& shape = cache.shape();
  return body(cache, shape.first_head(layer), shape.has_layer(layer) ? shape.kv_heads : 0);
}

}  // namespace

thimble_status thimble_pin(thimble_session* session, uint64_t first_position, uint32_t tokens) {
  return call_on(session, [&](Session& own) { return own.stream().pin(first_position, tokens); });
}

thimble_status thimble_cache_statistics(const thimble_session* session, uint32_t layer,
                                        thimble_cache_stats* stats) {
  return call_on(session, [&](const Session& own) -> Status {
    return for_layer(own, layer, [&](const kv::Cache& cache, uint32_t first_head, uint32_t heads) {
      thimble_cache_stats counts = count_heads(cache, first_head, heads);
      own.stream().state().for_each_cache([&](const kv::Cache& other) {
        if (layer == THIMBLE_ALL_LAYERS && &other != &cache) add_rings(other, counts);
      });
      return write_struct(counts, stats);
    });
  });
}

thimble_status thimble_count_frame_slots(const thimble_session* session, uint32_t layer,
                                         uint64_t frame, uint64_t kind_slots[THIMBLE_KIND_COUNT]) {
  return call_on(session, [&](const Session& own) -> Status {
    THIMBLE_TRY(require(kind_slots));
    const Result<kv::Range> positions = own.frames().positions_of(frame);
    THIMBLE_TRY(positions.status());
    return for_layer(own, layer, [&](const kv::Cache& cache, uint32_t first_head, uint32_t heads) {
      std::fill_n(kind_slots, THIMBLE_KIND_COUNT, 0);
      count_kinds(cache, first_head, heads, *positions, kind_slots);
      return Status{};
    });
  });
}

thimble_status thimble_list_slots(thimble_session* session, uint32_t layer, uint32_t kv_head,
                                  void (*visit)(void* context, const thimble_slot* slot),
                                  void* context) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(visit));
    THIMBLE_TRY(require_head(own, layer, kv_head));
    const kv::Cache& cache = own.stream().state().cache_of(layer);
    const kv::Shape& shape = cache.shape();
    if (!shape.has_layer(layer) || kv_head >= shape.kv_heads) return {};
    auto* ranks = reinterpret_cast<kv::RankedSlot*>(own.context().engine.workspace);
    auto report = [&](thimble_slot& slot) {
      own.frames().locate(slot);
      visit(context, &slot);
    };
    list_slots(
        cache, shape.first_head(layer) + kv_head, ranks,
        [](void* reporter, thimble_slot& slot) {
          (*static_cast<decltype(report)*>(reporter))(slot);
        },
        &report);
    return {};
  });
}
