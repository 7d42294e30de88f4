// Model files: opening one, and inspecting it without loading it. These calls take no lock.
#ifndef THIMBLE_MODEL_H
#define THIMBLE_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// A .thm file that is addressable as memory. thimble_file_open fills one in from a path. For a
// model in flash, set `data` and `bytes` yourself and leave the rest at zero.
//
// Every call that reads one checks its header and metadata first, and can fail with these "file
// errors":
//   NOT_A_MODEL   it is empty, or another kind of file
//   TRUNCATED     it is shorter than its header says
//   CORRUPT       it is damaged
//   UNSUPPORTED   it needs a later release
//   MISALIGNED    `data` is not a multiple of THIMBLE_ALIGNMENT
//   LIMIT         it is larger than the address space
typedef struct thimble_file {
  const void* data;
  uint64_t bytes;
  // Optional. Copies part of the file to `out`, and returns false if it cannot. Several threads may
  // call it at once: while the model loads, and in steps, for paged tables. With null, weights are
  // copied from `data`, which makes a mapped file resident beside its copy in the arena.
  bool (*read)(void* context, uint64_t offset, void* out, size_t bytes);
  void* context;  // Passed to `read`.
} thimble_file;

// Maps the file at `path` read-only, without checking its contents. Not in bare-metal builds.
//
// Errors: IO if it cannot be opened or mapped. NOT_A_MODEL if it is a folder.
thimble_status thimble_file_open(const char* path, thimble_file* file);

// Unmaps a file from thimble_file_open and zeroes the struct. Any other file is left alone. A file
// may be closed once thimble_create has returned, unless the config set in_place or the plan has
// paged_bytes. Not in bare-metal builds.
void thimble_file_close(thimble_file* file);

// Checks every byte against the file's checksums. thimble_create does the same as it loads.
//
// Errors: the file errors. CORRUPT also covers the weights.
thimble_status thimble_file_verify(const thimble_file* file);

// A model's hyperparameters. The strings point into the file, and last until it is closed.
typedef struct thimble_model_info {
  uint32_t struct_size;
  const char* name;
  const char* architecture;
  const char* chat_format;  // The name of its chat template. Null if it takes only raw text.
  uint64_t identity;        // A hash of the whole file. A snapshot is tied to it.
  uint64_t parameters;
  uint32_t layers;
  uint32_t width;         // hidden_size in transformers; n_embd in llama.cpp.
  uint32_t hidden_width;  // intermediate_size in transformers; n_ff in llama.cpp.
  uint32_t query_heads;
  uint32_t kv_heads;
  uint32_t head_size;
  uint32_t vocabulary;      // The number of token ids, and so of logits in a row.
  uint32_t context_tokens;  // The context that it was trained on. A sequence may be longer.

  // The vision encoder. All zero for a model that takes only text. A tile is the square image that
  // the encoder takes in one pass.
  uint32_t tile_pixels;   // Along one side of a tile.
  uint32_t tile_patches;  // The patches that a tile is cut into.
  uint32_t tile_tokens;   // The tokens that the decoder gets for a tile, in row-major order.
  uint32_t encoder_layers;
  uint32_t encoder_width;  // The encoder's hidden size.
  uint32_t patch_pixels;   // Along one side of a patch.

  // True for a model that turns frames into poses and depth; see geometry.h. It takes no text, so
  // its vocabulary and context_tokens are zero.
  bool geometry;
} thimble_model_info;

// Fills in `info` from the file's metadata. It reads no weights.
//
// Errors: the file errors.
thimble_status thimble_describe(const thimble_file* file, thimble_model_info* info);

// One weight matrix.
typedef struct thimble_tensor_info {
  const char* name;  // Points into the file.
  const char* type;  // "int4", "int8", "fp16" or "fp32".
  uint32_t rows;
  uint32_t columns;
  uint32_t group_columns;  // The columns that share a scale. Zero unless the type is int4.
  uint64_t bytes;          // As stored, with the scales.
} thimble_tensor_info;

// Calls `visit` for each weight matrix, in the file's order. It reads no weights.
//
// Errors: the file errors.
thimble_status thimble_list_tensors(const thimble_file* file,
                                    void (*visit)(void* context, const thimble_tensor_info* tensor),
                                    void* context);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_MODEL_H
