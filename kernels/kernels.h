// The arithmetic of a forward pass, as one table of functions for each instruction set.
//
// Every set gives the same bits as kernels/scalar, which is the specification. Integer sums are
// exact. Float sums have a fixed order: lanes run across outputs, and a reduction has 16 lanes,
// which fold as 8, 4, 2, 1. There is no fused multiply-add. Callers hold a platform::FloatMode.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "format/linear.h"
#include "format/tiles.h"
#include "kernels/page.h"

namespace thimble::kernels {

// A dot product is exact in 32 bits over this many columns: 512 * 127 * 255 * 127 < 2^31, counting
// in sixteenths for the zero points. Longer rows add their spans as floats, in order.
constexpr uint32_t kSpanColumns = 512;
constexpr uint32_t kSpanUnits = kSpanColumns / kUnitColumns;

// One token's activations for 64 columns.
struct InputUnit {
  std::array<int8_t, kUnitColumns> codes;
  std::array<int16_t, 2> half_sums;  // Of the first 32 codes and the last, for the zero points.
};

// In an input of more tokens, a set may order the units' bytes to suit its own matmuls.
constexpr uint32_t kMostPlainTokens = 4;

// For each half of each run of a bounded unit: -128 times the sum of its codes, in 16 bits. That
// undoes the 128 which makes a weight unsigned.  kernels/steps.h has the bounds.
constexpr uint32_t kRunColumns = 16;
using RunStarts = std::array<std::array<int16_t, 2>, kUnitColumns / kRunColumns>;

// The input of a matmul, in the form or forms that its matrices take.
struct Input {
  uint32_t tokens = 0;
  InputUnit* units = nullptr;  // [unit][token]
  float* scales = nullptr;     // [token]
  float* floats = nullptr;     // [token][column]

  // [unit][token]. With it the codes are bounded: they are about 1.6 times as coarse, and a CPU
  // without dot products multiplies them by int8 weights nearly as fast as by int4.
  RunStarts* run_starts = nullptr;
};

enum class Combine : uint8_t {
  store,     // out = product
  add,       // out = out + product
  multiply,  // out = out * product
  glu,       // out = sigmoid(out) * product
  swiglu,    // out = silu(out) * product
  geglu,     // out = gelu(out) * product, in its tanh form
  gelu,      // out = gelu(product), in its tanh form
  erf_gelu,  // out = gelu(product), as it is defined
};

struct Output {
  float* values = nullptr;  // [token][row of the matrix]
  size_t stride = 0;
  Combine combine = Combine::store;
  const float* bias = nullptr;  // [row of the matrix]. It is part of the product.
};

struct StripRange {
  uint32_t first = 0;
  uint32_t end = 0;
};

// For one token, a matmul reads its strips in this many equal streams: a core reads memory faster
// from a few places at once, since its prefetcher runs only so far ahead in each.
constexpr uint32_t kStreamCount = 3;

// From this many tokens on, a matmul may take a panel of strips at once. It then does best with a
// range of whole panels.
constexpr uint32_t kLeastPanelTokens = 20;
constexpr uint32_t kMostPanelStrips = 2;

// A matmul's workspace: one unpacked span of a strip or a panel, then its sums for each token.
constexpr uint32_t kUnpackedSpanBytes = 11 * kKiB;
constexpr uint32_t kPanelSpanBytes = 17 * kKiB;
constexpr uint32_t kStripSumsBytes = kStripRows * sizeof(float);
constexpr uint32_t strip_workspace_bytes(uint32_t tokens) {
  return kUnpackedSpanBytes + tokens * kStripSumsBytes;
}
constexpr uint32_t matmul_workspace_bytes(uint32_t tokens) {
  return tokens < kLeastPanelTokens ? strip_workspace_bytes(tokens)
                                    : kPanelSpanBytes + tokens * kMostPanelStrips * kStripSumsBytes;
}

// Queries in both forms that keys take, scaled so that a product is a logit in base 2.
struct QueryHeader {
  float scale;
  std::array<int16_t, 2> half_sums;  // They undo the 128 that is added to keys.
};
struct Queries {
  uint32_t rows = 0;
  float* floats = nullptr;  // [row][channel]
  int8_t* codes = nullptr;  // [row][channel]
  QueryHeader* headers = nullptr;
};

// Attention's weights for a run of pages: a float for each row, page and slot.
struct Weights {
  float* values = nullptr;
  uint32_t rows = 0;
  size_t stride = 0;  // Floats from one row to the next.

  float* row(uint32_t index) const { return values + index * stride; }
};

// The logit of a slot that is empty, or later than the query.
constexpr float kHiddenLogit = -1e30F;

// A slot's score counts attention in these units.
constexpr float kScoreUnit = 0x1p18F;
enum class Reduction : uint8_t { sum, max };

// Consecutive tokens of one head of the gated delta rule. For each, with a state S:
//
//   S = decay * S;  S += key * (beta * (value - key' S))';  value = query' S
struct DeltaRun {
  uint32_t key_size = 0;
  uint32_t value_size = 0;
  uint32_t tokens = 0;       // At least one.
  uint32_t kept_tokens = 0;  // Those after the first so many leave no trace on the state.
  const float* queries = nullptr;
  const float* keys = nullptr;
  float* values = nullptr;
  size_t stride = 0;  // From a token to the next, in all three.
  const float* decays = nullptr;
  const float* betas = nullptr;
};

// The state is strips of value columns, padded with zeros: [strip][key channel][column].
constexpr uint32_t kDeltaStripColumns = 16;
constexpr uint32_t kDeltaWorkspaceStrips = 2;
constexpr uint32_t delta_state_floats(uint32_t key_size, uint32_t value_size) {
  return key_size * round_up(value_size, kDeltaStripColumns);
}
constexpr uint32_t delta_workspace_floats(uint32_t key_size) {
  return key_size * kDeltaWorkspaceStrips * kDeltaStripColumns;
}

struct KernelSet {
  const char* name;

  // About how many tokens it multiplies by a matrix in the time that reading one from memory takes.
  // It is measured for avx512-vnni and avx2, and estimated for the rest.
  float tokens_per_read;

  // ---- Matmul ----

  // Writes one token of `input`, in each form whose pointer is set: the norm, the scale, the
  // offset, and for integers the Hadamard transform and quantization. `workspace` holds the padded
  // columns.
  void (*prepare_input)(const float* row, const InputTransform& transform, const Input& input,
                        uint32_t token, float* workspace);

  // Multiplies some strips by every token. Writes no row past the matrix's last. Indexed by
  // WeightType; `workspace` is aligned and has matmul_workspace_bytes.
  using Multiply = void (*)(const Matrix& matrix, StripRange strips, const Input& input,
                            const Output& output, uint8_t* workspace);
  std::array<Multiply, 4> multiply;

  // ---- Vectors, of any length unless it says otherwise ----

  float (*dot)(const float* a, const float* b, uint32_t count);
  float (*maximum)(const float* values, uint32_t count);  // Of at least one finite value.
  bool (*all_finite)(const float* values, uint32_t count);

  // out = out * keep + values * weight
  void (*blend)(float* out, float keep, const float* values, float weight, uint32_t count);

  // values = values * (factor * weights). Null weights are ones.
  void (*rescale)(float* values, uint32_t count, float factor, const float* weights);

  // values = 2^((values - shift) * scale), which must not pass 1. Returns their sum.
  float (*exponentiate)(float* values, uint32_t count, float shift, float scale);

  // RoPE: rotates channels i and i + pairs by rotation[i] (a cosine) and rotation[i + pairs] (a
  // sine).
  void (*rotate)(float* head, const float* rotation, uint32_t pairs);

  // The orthonormal Hadamard transform, which is its own inverse, in blocks of the largest power of
  // two up to 64 that divides `count`, a multiple of 16.
  void (*hadamard)(float* values, uint32_t count);

  // ---- Slots of a page, in whatever precision it has ----

  void (*write_key)(const PageMemory& memory, Page& page, uint32_t slot, const float* key);
  void (*read_key)(const PageMemory& memory, const Page& page, uint32_t slot, float* key);
  // Only the scalar set's is for int4, which otherwise comes from int8.
  void (*write_value)(const PageMemory& memory, Page& page, uint32_t slot, const float* value);
  void (*read_value)(const PageMemory& memory, const Page& page, uint32_t slot, float* value);

  // Copies a slot's integer value between pages of one precision, or from int8 to int4.
  void (*copy_value)(const PageMemory& memory, const Page& from, uint32_t from_slot, Page& to,
                     uint32_t to_slot);

  // Fill an int8 page from a full FP16 one, as reading and writing each slot would.
  void (*quantize_keys)(const PageMemory& memory, const Page& from, Page& to);
  void (*quantize_values)(const PageMemory& memory, const Page& from, Page& to);

  // ---- Attention ----

  // Multiplies one row of queries.floats by `scale`, and fills in its codes and header.
  void (*prepare_query)(const Queries& queries, uint32_t row, uint32_t channels, float scale);

  // The logit of every query and slot; kHiddenLogit for empty slots.
  void (*qk_product)(const PageRun& pages, const Queries& queries, const Weights& logits);

  // Raises each row's peak to its largest logit in these pages. Then each logit becomes the
  // weight 2^(logit - peak), and `sums` takes each row's sum of them.
  void (*exponentiate_logits)(const PageRun& pages, const Weights& logits, float* peaks,
                              float* sums);

  // out[row][channel] = the sum over slots of weight * value, for at most kSegmentPages. Empty
  // slots must weigh zero.
  void (*pv_product)(const PageRun& pages, const Weights& weights, float* out);

  // Each token has `group` rows. Its attention to a slot is the sum of their weights times their
  // factors, rounded; the slot's score takes the sum, or the largest, of these.
  void (*accumulate_scores)(const PageRun& pages, const Weights& weights, const float* factors,
                            uint32_t group, Reduction reduction);

  // ---- For the newer families, and null if kLlamaOnly ----

  // What a matmul would leave, had its output held `before`. `out` may be either input.
  void (*combine)(Combine how, const float* before, const float* products, float* out,
                  uint32_t count);

  // values = cap * tanh(values / cap). One that was not finite becomes a NaN.
  void (*soft_cap)(float* values, uint32_t count, float cap);

  // One token of a depthwise convolution: out = bias + the sum of inputs[tap] * that tap's weights,
  // which are `stride` apart. The bias may be null.
  void (*convolve)(std::span<const float* const> inputs, const float* weights, size_t stride,
                   const float* bias, float* out, uint32_t count);

  // `workspace` has delta_workspace_floats.
  void (*delta_rule)(const DeltaRun& run, float* state, float* workspace);

  // ---- Roofs, for benchmarks ----

  // Runs the shortest INT4 multiply-and-add sequence on registers. Returns the multiply-adds done.
  uint64_t (*spin_multiply_adds)(uint32_t rounds);

  // Reads whole tiles as fast as it can, and returns the exclusive or of their words.
  uint32_t (*sweep_tiles)(const uint8_t* data, size_t tiles);
};

// The sets that this CPU and its operating system can run, fastest first; null past the last.
const KernelSet* supported_set(uint32_t index);

const KernelSet& scalar_set();

}  // namespace thimble::kernels
