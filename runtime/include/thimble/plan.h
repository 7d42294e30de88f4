// A runtime's settings, and the memory plan that follows from them. These calls take no lock.
#ifndef THIMBLE_PLAN_H
#define THIMBLE_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/model.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// How the KV cache stores keys and values.
typedef enum thimble_cache_type {
  // INT8, but for the newest tokens of some models. Old values go to INT4 when room is short.
  THIMBLE_CACHE_TIERED = 0,
  // All in FP16. It is closer to the original model, but holds about half as many tokens.
  THIMBLE_CACHE_FP16 = 1
} thimble_cache_type;

// The eviction score. A full KV cache evicts the slots that score lowest. A slot is one token in
// one KV head of one layer.
typedef enum thimble_policy {
  THIMBLE_POLICY_DEFAULT = 0,  // Mean attention, and learned importance or else the key's novelty.
  THIMBLE_POLICY_SUM = 1,      // The total attention that the slot has received.
  THIMBLE_POLICY_MAX = 2,      // The most attention that any one token gave it.
  THIMBLE_POLICY_MEAN = 3,     // Its total attention, divided by the tokens that have followed it.
  THIMBLE_POLICY_WINDOW = 4    // No score: the oldest slots leave first.
} thimble_policy;

// Which tables stay on storage, of those from which a token reads one row.
typedef enum thimble_paging {
  THIMBLE_PAGE_NONE = 0,
  THIMBLE_PAGE_PER_LAYER = 1,  // The per-layer embedding, which is half of Gemma 4 E2B.
  THIMBLE_PAGE_ALL = 2         // Also the token embedding, unless it is tied or the model sees.
} thimble_paging;

#define THIMBLE_MAX_DRAFT_TOKENS 7
#define THIMBLE_MAX_CHECKPOINTS 16
#define THIMBLE_MAX_QUESTION_TOKENS 65536
#define THIMBLE_NO_CHECKPOINTS UINT32_MAX

// Give the same config to thimble_plan_memory and to thimble_create. Neither keeps a pointer in it.
typedef struct thimble_config {
  uint32_t struct_size;

  // The size of the KV cache. A sequence may outgrow it, but the cache then evicts, and the model
  // forgets detail. Zero leaves a size unset.
  //
  // Without a store, set at most one of the three. With none, each session holds 4,096 tokens, or
  // fewer if memory is short. With a store each is an upper limit, and they combine. The defaults
  // are then 512 MiB of cache in all, and 4,096 tokens a session.
  uint64_t budget_bytes;  // The whole arena. The cache gets what the rest leaves.
  uint64_t cache_bytes;   // The cache of all sessions together, with any recurrent state.
  // The tokens that a session holds before any values go to INT4; with a store, before any are
  // evicted, unless cache_tokens_in_int8 is set. It is capped at the model's trained context.
  uint32_t cache_tokens;

  int32_t cache_type;  // A thimble_cache_type. Zero is tiered.
  int32_t policy;      // A thimble_policy.
  // Evicts this fraction of all unpinned slots, even with room to spare, so that attention has less
  // to read. It must be below 1. Zero evicts only when the cache is full.
  float evict_ratio;
  // One weight for each layer, by which a full cache is divided among the layers. With a count of
  // zero, it is divided by the retrieval scores that the converter measured.
  const float* layer_shares;
  uint32_t layer_share_count;

  // The sessions that can be open at once, at most 1,024. Each has an equal share of the cache.
  // Zero means 1; with a store, as many as get 2,048 tokens each, from 1 to 4.
  uint32_t sessions;
  // The most tokens that one step computes, at most 4,096. A larger batch prefills faster, but
  // takes more memory and makes a step longer. The logits do not depend on it. Zero means 128.
  uint32_t batch_tokens;
  // The threads that compute, counting the caller's, at most 64. Neither the plan nor the logits
  // depend on it. Zero means one for each fast core that the process may use; on bare metal, 1.
  uint32_t threads;
  // A name from thimble_kernel_set. All sets give the same logits. Null means the fastest.
  const char* kernels;
  // Uses the model where it is, in flash or in a mapping, so that it does not count against the
  // budget. The file is then borrowed until the runtime is destroyed. False copies it to the arena.
  bool in_place;

  // Keeps closed sessions by id, in the free part of the cache. See store.h.
  bool store;
  // The most sessions that the store keeps, open or closed, at most 65,536. Setting it also turns
  // the store on. Zero means 100.
  uint32_t stored_sessions;
  // How many of its latest token ids a session keeps, to match a new prompt against. Of earlier
  // tokens it keeps only a few hashes, so an edit there recomputes more. Zero means 4,096.
  uint32_t history_tokens;

  // For video: keeps only the first frame and this many of the latest. With zero, any frame may
  // survive, by its eviction scores.
  uint32_t window_frames;
  // For video: the most control tokens of frames that are protected from eviction. They leave less
  // room for patches. Zero means a sixth of the cache.
  uint32_t special_tokens;
  // For video: keeps the vision encoder's keys and values for each session, so that a frame encodes
  // only the patches that changed. It takes memory from the cache, and is dropped if too little
  // would be left; the plan's remembers_patches says which. False encodes every patch.
  bool remember_patches;

  // Room in each session for a compiled JSON Schema, at most THIMBLE_MAX_SCHEMA_BYTES.
  // thimble_schema_check says how much a schema needs. With zero, thimble_constrain takes none.
  uint32_t schema_bytes;

  // Optional: a smaller model with the same vocabulary, which drafts what cannot be looked up. It
  // needs draft_tokens. It is loaded into the same arena, with a KV cache of 256 tokens
  // that the sessions take turns in. With in_place, its file is borrowed too.
  const thimble_file* draft_model;
  // Speculative decoding: the most guesses at a reply's next tokens that one forward pass checks,
  // at most THIMBLE_MAX_DRAFT_TOKENS. They come from the session's own tokens, from text that its
  // schema forces, and from a table in the model. Right guesses save passes, and no guess ever
  // changes a reply or a snapshot. Without a draft model they take no memory from the cache, so a
  // budget may grant fewer; the plan says how many. Zero turns it off.
  uint32_t draft_tokens;

  // For a model with recurrent layers, or with sliding layers beside global ones. Their state
  // cannot be rewound, so each session keeps this many copies of it from earlier positions. An
  // edited prompt is computed again from the last of them before the edit. They are not part of
  // cache_bytes, and a budget may grant fewer; the plan says how many. Zero means 3, and
  // THIMBLE_NO_CHECKPOINTS none. The most is THIMBLE_MAX_CHECKPOINTS.
  uint32_t checkpoints;

  // A thimble_paging. A paged table is outside the arena and the budget, and the logits are the
  // same. Its rows are fetched through the file's `read`, and are verified when first needed. So
  // if the plan has paged_bytes, the file is borrowed until the runtime is destroyed, and a step
  // can fail with IO or CORRUPT. Such a step cancels the work of all its sessions, and resets those
  // that had tokens in it.
  int32_t paging;

  // Room beside each session's KV cache for a question and its reply, which run in a temporary
  // fork. A question of up to this many tokens, at most THIMBLE_MAX_QUESTION_TOKENS, is held whole,
  // with the reply's latest 96. Zero means 32 for a model that takes frames, and otherwise no room.
  uint32_t question_tokens;

  // A slot that is evicted by its score gives its value to the survivor with the nearest key, if
  // that is near enough. It takes time and no memory. A microcontroller and a geometry model
  // refuse it.
  bool merge_slots;
  // With a store: counts cache_tokens as without one, before any values go to INT4. Only such
  // tokens can be reused exactly.
  bool cache_tokens_in_int8;
} thimble_config;

#define THIMBLE_MAX_PARTS 32

// One line of a plan.
typedef struct thimble_part {
  const char* purpose;  // A static string, such as "weights" or "cache_data".
  uint64_t bytes;
} thimble_part;

// What a model costs under a config, and what that buys.
typedef struct thimble_plan {
  uint32_t struct_size;
  uint64_t arena_bytes;    // The size of the arena to give to thimble_create.
  uint64_t minimum_bytes;  // The least budget_bytes that runs, with the rest of this config.
  uint64_t cache_bytes;    // The part of the arena that is KV cache.
  // The tokens that a session holds before any is evicted, with no pins and no evict_ratio.
  uint32_t cache_tokens;
  uint32_t sessions;         // How many can be open at once.
  uint32_t stored_sessions;  // How many the store can keep. Zero without a store.
  uint32_t part_count;
  thimble_part parts[THIMBLE_MAX_PARTS];  // The first part_count of them sum to arena_bytes.
  bool remembers_patches;                 // Whether the config's remember_patches was granted.
  // How much a config with no size lost because the machine is short of memory; usually zero. A
  // smaller cache evicts sooner, so tell the user, or give a size.
  uint64_t cut_to_fit_machine_bytes;
  uint32_t draft_tokens;  // How many of the config's were granted.
  uint32_t checkpoints;   // For each session. Zero for a model that needs none.
  uint64_t paged_bytes;   // Of the weights: those that stay on storage.
} thimble_plan;

// Returns the memory that this process could take now: the least that the machine and its control
// groups have to spare. On bare metal it returns SIZE_MAX.
uint64_t thimble_available_bytes(void);

// Works out the arena that a model needs under a config. A null config means the defaults. It reads
// no weights. The plan is the same on every target, unless it was cut to fit the machine, so a host
// can size a board's static arena.
//
// Errors: the file errors of model.h, for either model, and:
//   BUDGET            budget_bytes or cache_bytes is too small; `needed` is the least that runs
//   INVALID_ARGUMENT  a field is out of range, or two sizes are set without a store
//   LIMIT             a count is above its maximum
//   MISMATCH          the draft model has another vocabulary
//   UNSUPPORTED       this CPU has no such kernels, the file is a geometry model, or a
//                     microcontroller is given a draft model, THIMBLE_PAGE_ALL or merge_slots
thimble_status thimble_plan_memory(const thimble_file* file, const thimble_config* config,
                                   thimble_plan* plan);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_PLAN_H
