// The runtime: a loaded model, its worker threads and its sessions, all in the caller's arena.
#ifndef THIMBLE_RUNTIME_H
#define THIMBLE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include "thimble/model.h"
#include "thimble/plan.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// It corresponds to llama.cpp's llama_model and llama_context together.
typedef struct thimble_runtime thimble_runtime;

// Loads the model, verifies its checksums and starts the worker threads. A null config means the
// defaults. If the config gives no size, the KV cache shrinks to fit the arena.
//
// The arena starts at a multiple of THIMBLE_ALIGNMENT, and need not be zeroed. It is borrowed until
// thimble_destroy, and so is the file if the config sets in_place or the plan has paged_bytes.
//
// Errors: those of thimble_plan_memory, and these. *runtime is then null, and nothing is borrowed.
//   BUDGET       the arena is smaller than the plan; `needed` is the plan's size
//   MISALIGNED   the arena is not aligned
//   CORRUPT      the weights are damaged
//   IO           the file could not be read, or a thread could not be started
//   UNSUPPORTED  on bare metal, threads were asked for but the port has no tasks
thimble_status thimble_create(const thimble_file* file, const thimble_config* config, void* arena,
                              size_t arena_bytes, thimble_runtime** runtime);

// Stops the runtime's threads, after which the arena is the caller's again. No other call on it may
// be in progress. Its sessions need not be closed first, but must not be used or closed afterwards.
void thimble_destroy(thimble_runtime* runtime);

// Reports what thimble_create really placed in the arena. It never changes afterwards.
thimble_status thimble_memory_used(const thimble_runtime* runtime, thimble_plan* used);

// Returns the name of the kernel set in use, as a static string. Null for a null runtime.
const char* thimble_kernels(const thimble_runtime* runtime);

// Returns how many threads compute, counting the caller's. Zero for a null runtime.
uint32_t thimble_threads(const thimble_runtime* runtime);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_RUNTIME_H
