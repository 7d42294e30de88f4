// A look inside the forward pass of any model, for the converter's calibration. Not public.
#pragma once

#include <cstdint>

#include "format/linear.h"
#include "format/llama_only.h"
#include "runtime/compute/rows.h"

struct thimble_geometry;
struct thimble_runtime;

namespace thimble {

enum class Site : uint8_t {
  layer_input,   // The residual stream. A tap may overwrite it, to run one layer alone.
  linear_input,  // Before its transform. Linear layers that are computed together show it once.
  queries,       // After RoPE; head after head.
  keys,          // Likewise.
  values,        // Head after head.
  layer_output,  // The residual stream.

  // With per-layer inputs. A tap may overwrite both.
  embedding,      // The copy that every layer projects.
  per_layer_row,  // The table's row for a layer, with its scale.
};

// The run of layers that a layer belongs to. The last two are a geometry model's.
enum class Stack : uint8_t { decoder, encoder, trunk, camera };

struct TappedRows {
  Site site;
  Rows rows;  // One for each token of the batch, in order.
  uint32_t tokens;
  uint32_t columns;
  uint32_t layer = 0;              // At the other sites.
  const Linear* linear = nullptr;  // At linear_input: the first of those that read it.
  Stack stack = Stack::decoder;    // `layer` counts from the first of these.
};

// Called on the thread that called the runtime.
struct Tap {
  void (*visit)(void* context, const TappedRows& rows) = nullptr;
  void* context = nullptr;
  // Unless it is negative, this is the only vision block to run. But a stack's first block takes
  // its input from the stacks before, so they then run too.
  int32_t lone_layer = -1;
  Stack lone_stack = Stack::decoder;

  bool skips(Stack stack, uint32_t layer) const {
    if (lone_layer < 0 || (lone_layer == 0 && stack < lone_stack)) return false;
    return stack != lone_stack || layer != static_cast<uint32_t>(lone_layer);
  }
  bool is_set() const { return !kLlamaOnly && visit != nullptr; }  // No converter runs there.
  [[gnu::always_inline]] void show(const TappedRows& rows) const {
    if (is_set()) visit(context, rows);
  }
};

void set_tap(thimble_runtime* runtime, Tap tap);
void set_tap(thimble_geometry* geometry, Tap tap);

}  // namespace thimble
