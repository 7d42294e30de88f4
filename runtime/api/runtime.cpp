#include "runtime/api/runtime.h"

#include <algorithm>
#include <memory>

#include "runtime/compute/loader.h"
#include "runtime/compute/paged_tables.h"
#include "runtime/session/snapshot.h"
#include "runtime/store/parker.h"

namespace thimble {
namespace {

// What objects that hold pointers are charged on every target.
constexpr uint64_t kSessionBytes = 1792;
constexpr uint64_t kSequenceBytes = 64;

Engine make_engine(Arena& arena, const ModelFile& model, const Plan& plan,
                   const kv::Shape& cache_shape) {
  const session::Settings& settings = plan.settings;
  platform::Workers* workers = take_workers(arena);
  const uint64_t bytes = std::max(
      {Decoder::workspace_bytes(model, cache_shape, settings.batch_tokens),
       model.has_encoder() ? vision::Encoder::workspace_bytes(model, settings.batch_tokens) : 0,
       session::SnapshotScratch::workspace_bytes(cache_shape.channels),
       store::Parker::scratch_bytes(cache_shape.channels),
       settings.schema_bytes > 0 ? json_schema::kScratchBytes : 0});
  return {*plan.load.kernels, workers, arena.take<uint8_t>(Purpose::workspace, bytes), bytes};
}

}  // namespace

Runtime::Runtime(Arena& arena, const ModelFile& model, const Plan& plan)
    : model_(take_weights(arena, model, plan.residency.first_block, plan.residency.end_block,
                          plan.load)),
      plan_(plan),
      cache_shape_(kv::Shape(model.decoder(), plan.settings.cache).with_chunks(plan.cache_chunks)),
      engine_(make_engine(arena, model_, plan, cache_shape_)),
      scratch_(arena.take<uint8_t>(Purpose::activations, 0)),
      decoder_(arena, engine_, model_, plan.settings.batch_tokens),
      context_{
          .model = model_,
          .settings = plan_.settings,
          .engine = engine_,
          .decoder = decoder_,
          .cache_shape = cache_shape_,
          .pool = pool_,
          .encoder = make_encoder_context(arena),
          .logits = arena.take<float>(
              Purpose::logits, uint64_t{plan.settings.sessions} * model.decoder().vocabulary()),
          .speculation = make_speculation(arena),
          .token_classes = arena.take<uint8_t>(
              Purpose::schemas, plan.settings.schema_bytes > 0 ? model.decoder().vocabulary() : 0),
          .sequences =
              arena.reserve<Sequence, kSequenceBytes>(Purpose::sessions, plan.settings.sessions)},
      sessions_(arena.reserve<session::Session, kSessionBytes>(Purpose::sessions,
                                                               plan.settings.sessions)),
      store_memory_(arena, plan.settings.stored_sessions),
      pool_(arena, cache_shape_, plan.pool_capacity(cache_shape_), engine_.kernels,
            cache_shape_.fork_footprint() * plan.settings.sessions),
      draft_model_memory_(arena.take<uint8_t>(Purpose::drafts, plan.draft_model_bytes)) {
  for (uint32_t i = 0; i < plan.settings.sessions; ++i) {
    arena.construct(arena.placing() ? &sessions_[i] : nullptr, context_);
  }
  // The first schema finds that the tokens have no classes yet.
  if (arena.placing() && plan.settings.schema_bytes > 0) context_.token_classes[0] = 0;
  if (!kLlamaOnly && plan.residency.paged_bytes > 0) {
    engine_.tables = arena.reserve<PagedTables, PagedTables::kChargedBytes>(Purpose::runtime);
    arena.construct(engine_.tables, model_);
  }
  plan_.ledger = arena.ledger();
}

// The encoder never runs during a step of the decoder, so it takes the same memory and some more.
vision::EncoderContext Runtime::make_encoder_context(Arena& arena) {
  vision::EncoderContext encoder_context{engine_, model_, plan_.settings.batch_tokens,
                                         plan_.remembers_patches};
  const uint64_t shared_bytes = arena.ledger().bytes(Purpose::activations);
  const uint64_t bytes = std::max(encoder_context.scratch_bytes(), shared_bytes);
  arena.take<uint8_t>(Purpose::activations, bytes - shared_bytes);
  if (arena.placing()) encoder_context.scratch = {scratch_, static_cast<size_t>(bytes)};
  return encoder_context;
}

// A pass with drafts has few tokens, so it leaves most of the activations idle. The logits follow
// those, and then whatever more it needs.
session::Speculation Runtime::make_speculation(Arena& arena) {
  const uint32_t draft_tokens = plan_.settings.draft_tokens;
  const auto lay_out = [&](Arena& own) {
    return session::Speculation(own, draft_tokens, model_.decoder().vocabulary(),
                                decoder_.held_columns());
  };
  Arena own;
  const session::Speculation measured = lay_out(own);
  const uint64_t bytes = own.ledger().total_bytes();
  const uint64_t used_bytes = decoder_.used_bytes(1 + draft_tokens);
  const uint64_t idle_bytes = arena.ledger().bytes(Purpose::activations) +
                              arena.ledger().bytes(Purpose::logits) - used_bytes;
  arena.take<uint8_t>(Purpose::drafts, saturating_subtract(bytes, idle_bytes));
  if (!arena.placing()) return measured;
  own = Arena({scratch_ + used_bytes, static_cast<size_t>(bytes)});
  return lay_out(own);
}

Runtime::~Runtime() {
  context_.store->before_destroy();
  if (engine_.workers != nullptr) std::destroy_at(engine_.workers);
}

void set_tap(thimble_runtime* runtime, Tap tap) { unwrap(runtime).engine().tap = tap; }

}  // namespace thimble
