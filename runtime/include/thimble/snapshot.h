// Snapshots: saving a session with its KV cache to a file or to flash, and loading it again.
//
// A snapshot holds the conversation unencrypted. A save or a load holds the runtime's lock until it
// is done.
#ifndef THIMBLE_SNAPSHOT_H
#define THIMBLE_SNAPSHOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/model.h"
#include "thimble/plan.h"
#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Storage for one snapshot, as two banks, such as two regions of flash. A save erases the bank that
// does not hold the latest snapshot, and writes its header last. A power cut therefore leaves
// either the old snapshot or the new one.
//
// Every field but `context` must be set, or the call fails with INVALID_ARGUMENT. `bank` is 0 or 1.
// Each function returns false if it failed, and the call then fails with IO.
typedef struct thimble_storage {
  uint32_t struct_size;
  void* context;        // Passed to each function.
  uint64_t bank_bytes;  // Of each bank. Allow for a session's KV cache, its history and 1% more.
  // Afterwards the bank must read as all zeros or all ones.
  bool (*erase)(void* context, uint32_t bank);
  // Each byte is written once after an erase. Offsets and sizes are multiples of 32. The bytes must
  // be safe from a power cut when it returns.
  bool (*write)(void* context, uint32_t bank, uint64_t offset, const void* data, size_t bytes);
  bool (*read)(void* context, uint32_t bank, uint64_t offset, void* out, size_t bytes);
} thimble_storage;

// Saves an idle session. It ends any question about frames.
//
// Errors:
//   WRONG_STATE  the session is not idle
//   IO           the storage failed, or a bank is too small
//   UNSUPPORTED  the storage holds a snapshot from a later release, which is left alone
thimble_status thimble_session_save(thimble_session* session, const thimble_storage* storage);

// Replaces an idle session with the latest snapshot. Under the same config it goes on exactly as
// the saved session would have, except that its next video frame is encoded whole. The KV cache may
// have another size. What does not fit is evicted, and counted in load_evicted_slots.
//
// Errors:
//   WRONG_STATE         the session is not idle
//   NOT_FOUND           there is no snapshot
//   MISMATCH            the model, cache_type, policy, evict_ratio, layer_shares or window_frames
//                       differs from the snapshot's
//   BUDGET              its pins do not fit; `needed` is the cache_bytes that would hold them
//   CORRUPT, TRUNCATED  it is damaged
//   UNSUPPORTED         it is from a later release
//   IO                  the storage failed
//
// The snapshot is read twice, first to check it, so an error leaves the session as it was. There
// are two exceptions, which leave it empty: storage that fails on the second reading, and a
// snapshot that passes its checksums but contradicts itself.
thimble_status thimble_session_load(thimble_session* session, const thimble_storage* storage);

// thimble_session_save, to a file that is replaced atomically. Not in bare-metal builds.
//
// Errors: the same. IO also if the file exists and is neither empty nor a snapshot; it is kept.
thimble_status thimble_session_save_file(thimble_session* session, const char* path);

// thimble_session_load, from a file. Not in bare-metal builds.
//
// Errors: the same. NOT_FOUND means that there is no such file.
thimble_status thimble_session_load_file(thimble_session* session, const char* path);

// Sets a number of the caller's own, which later saves store and thimble_snapshot_describe reads. A
// reset or a load sets it to zero.
void thimble_session_label(thimble_session* session, uint32_t label);

// What a snapshot's header says. Put one of its sizes in the config to give a session the KV cache
// that it had.
typedef struct thimble_snapshot_info {
  uint32_t struct_size;
  uint32_t label;         // From thimble_session_label, or zero.
  uint64_t cache_bytes;   // For a config without a store.
  uint32_t cache_tokens;  // For a config with a store. It is right to within a page of 32 tokens.
} thimble_snapshot_info;

// Reads the latest snapshot's header, with no runtime. The config's own sizes are ignored, and a
// null config means the defaults. The snapshot's body is not checked.
//
// Errors: those of thimble_plan_memory for the model and the config. MISMATCH if the snapshot is of
// another model. NOT_FOUND, CORRUPT, TRUNCATED, UNSUPPORTED and IO as for thimble_session_load.
thimble_status thimble_snapshot_describe(const thimble_file* model, const thimble_config* config,
                                         const thimble_storage* storage,
                                         thimble_snapshot_info* info);

// thimble_snapshot_describe, for a file, with the same errors. It takes 9 KiB of stack. Not in
// bare-metal builds.
thimble_status thimble_snapshot_describe_file(const thimble_file* model,
                                              const thimble_config* config, const char* path,
                                              thimble_snapshot_info* info);

// Gives only the label, and so needs no model. It is far quicker, with the same stack and the same
// errors of the file. Not in bare-metal builds.
thimble_status thimble_snapshot_label_file(const char* path, uint32_t* label);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_SNAPSHOT_H
