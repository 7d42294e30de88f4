// Expressions as one nondeterministic automaton, by Thompson's construction.
#pragma once

#include <cstdint>

#include "runtime/sampling/regex/workspace.h"

namespace thimble::regex {

struct Instruction {
  enum class Op : uint8_t {
    entry,  // Of a part.
    character,
    fork,  // Goes on, and also jumps.
    jump,
    leave,  // A jump to the end of a group that is still open.
    at_start,
    at_end,
    match,
  };

  static constexpr uint16_t kAnyCharacter = UINT16_MAX;

  Op op;
  uint8_t part = 0;
  bool marked = false;
  int16_t offset = 0;               // Relative, so that code can be copied.
  uint16_t atom = kAnyCharacter;    // Its place in the text.
  alignas(8) uint64_t classes = 0;  // A bit for each that the atom matches.
};

// A part is an expression or a lookahead. A text has to match all of them but the negated ones, and
// none of those.
struct Program {
  explicit Program(Workspace& workspace) : code(workspace) {}

  bool is_negated(const Instruction& instruction) const {
    return (negated_parts >> instruction.part & 1U) != 0;
  }

  Stack<Instruction> code;
  uint32_t parts = 0;
  uint32_t negated_parts = 0;  // A bit for each.
  uint32_t least_characters = 0;
  uint32_t most_characters = UINT32_MAX;
};

// Adds the expression that starts at text[first]. The text itself starts with a newline.
void parse(Workspace& workspace, const uint32_t* text, uint32_t first, bool negated,
           Program& program);

}  // namespace thimble::regex
