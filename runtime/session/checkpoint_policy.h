// Where a stream leaves checkpoints: at the places that a later prompt is likeliest to depart from.
#pragma once

#include <algorithm>
#include <cstdint>

#include "arena/checked.h"
#include "runtime/state/kv/shape.h"

namespace thimble::session {

// A template may render the opening of a reply in another way once the reply is history, as those
// of thinking models do. So the checkpoint at a prompt's end stands at least this far before it.
constexpr uint32_t kReplyOpeningTokens = 16;

// An edit or a turn's start earns a checkpoint of its own if the nearest is this far before it.
constexpr uint32_t kLeastCheckpointGain = 128;

// Each is zero if the stream has none.
struct Landmarks {
  uint64_t pinned_end = 0;  // The end of the system prompt.
  uint64_t last_edit = 0;   // Another question about the same document would depart there again.
  uint64_t turn_start = 0;  // An undo goes back there, and so does another question after examples.
  uint64_t prompt_end = 0;  // A retry departs there, and so may the next turn.

  // The first position from this one on that should have a checkpoint, or UINT64_MAX.
  constexpr uint64_t next_checkpoint(uint64_t position) const {
    uint64_t next = UINT64_MAX;
    for (const uint64_t mark : {pinned_end, last_edit, saturating_subtract(turn_start, 1),
                                saturating_subtract(prompt_end, kReplyOpeningTokens)}) {
      const uint64_t page_start = mark - mark % kv::kPageSlots;
      if (page_start > 0 && page_start >= position) next = std::min(next, page_start);
    }
    return next;
  }
};

}  // namespace thimble::session
