// Pinning tokens in a session's KV cache, and seeing what the cache holds.
//
// The cache has a fixed size. As it fills, it requantizes older tokens and then evicts. Its unit is
// the slot: one token in one KV head of one layer. Each head chooses which of its slots to keep.
#ifndef THIMBLE_KV_CACHE_H
#define THIMBLE_KV_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Protects `tokens` tokens of the sequence from eviction, starting at first_position. They may lie
// ahead of the sequence's end, or behind it if none has been evicted. Pins leave less room for
// other tokens, and last until a reset, or a rewind past them. The first four tokens and an opening
// system prompt are pinned already.
//
// Errors:
//   BUDGET            the cache is too small; `needed` is the cache_bytes that would hold the pins
//   LIMIT             there would be over 16 separate ranges, or too much of the trained context
//   WRONG_STATE       part of the range has been evicted, or a question about frames is open
//   INVALID_ARGUMENT  the range ends past 2^63 - 1
thimble_status thimble_pin(thimble_session* session, uint64_t first_position, uint32_t tokens);

// Where a slot is kept. A token starts hot, turns warm, and then has to compete for the archive.
// The precisions are those of THIMBLE_CACHE_TIERED.
typedef enum thimble_tier {
  THIMBLE_TIER_PINNED = 0,   // The pinned start of the sequence. Other pins stay in the archive.
  THIMBLE_TIER_ARCHIVE = 1,  // Old slots, with INT8 keys and INT8 or INT4 values.
  THIMBLE_TIER_WARM = 2,     // Up to 96 recent tokens, in INT8.
  THIMBLE_TIER_HOT = 3       // The page of 32 tokens that is being written.
} thimble_tier;
#define THIMBLE_TIER_COUNT 4

// What kind of token a slot holds.
typedef enum thimble_kind {
  THIMBLE_KIND_TEXT = 0,
  THIMBLE_KIND_PATCH = 1,   // One of an image's tokens.
  THIMBLE_KIND_SPECIAL = 2  // A control token in a sequence of frames.
} thimble_kind;
#define THIMBLE_KIND_COUNT 3

// Sums over the KV heads of one layer, or of all.
typedef struct thimble_cache_stats {
  uint32_t struct_size;
  uint64_t tier_slots[THIMBLE_TIER_COUNT];  // Indexed by thimble_tier.
  uint64_t tier_bytes[THIMBLE_TIER_COUNT];  // Whole pages, with their scales and scores.
  uint64_t slots;                           // Held now, in all tiers.
  uint64_t bytes;
  double mean_slots;           // The slots that the average KV head holds.
  uint64_t requantized_slots;  // So far. A slot counts each time that it is rounded again.
  uint64_t evicted_slots;      // So far.
  // So far, how often a head's positions were compacted to keep them within the trained context.
  uint64_t folds;
  uint64_t saved_bytes;                     // Against an FP16 cache that held the whole sequence.
  uint64_t kind_slots[THIMBLE_KIND_COUNT];  // Held now, indexed by thimble_kind.
} thimble_cache_stats;

#define THIMBLE_ALL_LAYERS UINT32_MAX

// Counts what the cache holds in one layer, or in THIMBLE_ALL_LAYERS. It looks at every slot, so it
// is for reports, not for each step. A recurrent layer holds no slots, and nor does one that reads
// another's. A sliding layer that is kept as a ring never counts as evicting, and is left out of
// the mean_slots of THIMBLE_ALL_LAYERS.
//
// Errors: INVALID_ARGUMENT if the model has no such layer.
thimble_status thimble_cache_statistics(const thimble_session* session, uint32_t layer,
                                        thimble_cache_stats* stats);

// Counts the slots that are left of one video frame, by thimble_kind, in one layer or in
// THIMBLE_ALL_LAYERS. `frame` is the number that thimble_watch reported.
//
// Errors: NOT_FOUND if there is no such frame. INVALID_ARGUMENT if there is no such layer.
thimble_status thimble_count_frame_slots(const thimble_session* session, uint32_t layer,
                                         uint64_t frame, uint64_t kind_slots[THIMBLE_KIND_COUNT]);

#define THIMBLE_NO_FRAME UINT64_MAX

typedef struct thimble_slot {
  uint64_t position;    // Of its token in the sequence, from 0.
  int32_t tier;         // A thimble_tier.
  bool pinned;          // Whether a pin protects it, in any tier.
  int32_t kind;         // A thimble_kind.
  uint64_t frame;       // The frame that it belongs to, or THIMBLE_NO_FRAME.
  uint32_t tile_token;  // For a frame's patch, its index among the tile's tokens. Otherwise zero.
} thimble_slot;

// Calls `visit` for each slot that one KV head holds, oldest first. A layer may have fewer
// heads than the model's kv_heads, or none; the others are empty.
//
// Errors: INVALID_ARGUMENT if the model has no such layer or head.
thimble_status thimble_list_slots(thimble_session* session, uint32_t layer, uint32_t kv_head,
                                  void (*visit)(void* context, const thimble_slot* slot),
                                  void* context);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_KV_CACHE_H
