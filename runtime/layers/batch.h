// The tokens that go through the layers together.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "runtime/compute/rows.h"
#include "runtime/layers/patch_token.h"
#include "runtime/state/sequence_state.h"

namespace thimble {

// One sequence's part in a batch.
struct Sequence {
  SequenceState* state = nullptr;
  std::span<const uint32_t> tokens;
  uint32_t logit_rows = 0;               // Logits are wanted for this many of the last tokens.
  uint64_t maintenance_nanoseconds = 0;  // The decoder adds to it.
  const float* patch_rows = nullptr;     // The embedding of each patch token, end to end.
  bool of_frames = false;                // Its control tokens are special.
  uint32_t drafts = 0;  // The last so many tokens are guesses, and leave no trace on the state.
  uint32_t offset = 0;  // Tokens of the same pass that another thread takes, before these.

  uint64_t position() const { return state->position() + offset; }

  // A run of its tokens, which is longer than the drafts.
  Sequence part(uint32_t first, uint32_t end, uint32_t hidden_size) const {
    Sequence run = *this;
    run.tokens = tokens.subspan(first, end - first);
    run.patch_rows += std::ranges::count_if(tokens.first(first), is_patch) * hidden_size;
    run.drafts = end == tokens.size() ? drafts : 0;
    run.offset = first;
    return run;
  }
};

// The sequences' tokens lie one after another, a row to each.
struct Batch {
  std::span<Sequence> sequences;
  uint32_t tokens = 0;
  Rows rotations;  // RoPE's cosines and sines at each token's position, table beside table.
  uint32_t table_columns = 0;
  kv::Kind* kinds = nullptr;
  bool logit_rows_only = false;  // The others have been dropped.

  Rows rotations_by(uint32_t table) const { return rotations.from_column(table * table_columns); }

  // Calls visit(sequence, first_row, tokens) for each that has rows. They are its last tokens'.
  template <class Visit>
  void for_each_sequence(const Visit& visit) const {
    uint32_t row = 0;
    for (Sequence& sequence : sequences) {
      const uint32_t count =
          logit_rows_only ? sequence.logit_rows : static_cast<uint32_t>(sequence.tokens.size());
      if (count > 0) visit(sequence, row, count);
      row += count;
    }
  }
};

}  // namespace thimble
