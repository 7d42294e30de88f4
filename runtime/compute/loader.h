// Getting a model from where the caller has it to where it runs.
//
// `Loaded` is the class that runs one kind of model. It lives in the arena, and its constructor,
// Loaded(arena, model, plan), is the layout. It has kChargedBytes, an engine(), and weights(): the
// parts of the model that it got from take_weights. Its plan has `load` and `ledger`.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "arena/arena.h"
#include "format/model_file.h"
#include "kernels/kernels.h"
#include "platform/status.h"
#include "platform/workers.h"
#include "thimble/thimble.h"

namespace thimble {

struct LoadOptions {
  const kernels::KernelSet* kernels = nullptr;
  uint32_t threads = 0;  // Zero leaves it to the platform.
  bool in_place = false;
  platform::Workers* workers = nullptr;  // Another model's, if this one is to start none.
};

// Through the file's `read`, if it has one.
Status copy_bytes(const thimble_file& file, uint64_t offset, uint64_t bytes, uint8_t* copy);

// Only the second reads a geometry model's tables, so only its callers link their checks.
Result<ModelFile> open_model(const thimble_file* file);
Result<ModelFile> open_any_model(const thimble_file* file);

// The model with only these blocks of its weights, and room for them unless they stay in place.
ModelFile take_weights(Arena& arena, const ModelFile& model, uint32_t first_block,
                       uint32_t end_block, const LoadOptions& options);

// Null while the arena only measures.
platform::Workers* take_workers(Arena& arena);

Status check_arena(std::span<uint8_t> memory, const Ledger& planned);

// Takes room for the file's head unless it stays in place, and opens it there.
Result<ModelFile> load_head(Arena& arena, const thimble_file& file, const ModelFile& model,
                            const LoadOptions& options);

// Starts the workers if they are its own, and has them copy and verify the weights.
Status load_weights(const thimble_file& file, std::span<const ModelFile> parts,
                    const LoadOptions& options, platform::Workers& workers);

// It and load() are out of line, so that their locals are never on the stack together.
template <class Loaded, class Plan>
[[gnu::noinline]] Ledger measure(const ModelFile& model, const Plan& plan) {
  Arena arena;
  if (!plan.load.in_place) arena.take<uint8_t>(Purpose::metadata, model.head_bytes());
  arena.construct(arena.reserve<Loaded, Loaded::kChargedBytes>(Purpose::runtime), model, plan);
  return arena.ledger();
}

template <class Loaded, class Plan>
[[gnu::noinline]] Result<Loaded*> load(const thimble_file& file, const ModelFile& model,
                                       const Plan& plan, std::span<uint8_t> memory) {
  THIMBLE_TRY(check_arena(memory, plan.ledger));
  Arena arena(memory);
  const Result<ModelFile> head = load_head(arena, file, model, plan.load);
  THIMBLE_TRY(head.status());
  auto* loaded = new (arena.reserve<Loaded, Loaded::kChargedBytes>(Purpose::runtime))
      Loaded(arena, *head, plan);
  arena.seal();
  const Status status = load_weights(file, loaded->weights(), plan.load, *loaded->engine().workers);
  if (status.ok()) return loaded;
  std::destroy_at(loaded);
  return status;
}

}  // namespace thimble
