// Compiles regular expressions, with no heap, no recursion and bounded work.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/sampling/regex/workspace.h"

namespace thimble::regex {

// Makes one automaton for the texts in which each expression is found, or for a negated one is not.
// Where engines differ, it leaves a text out.
class Compiler {
 public:
  static constexpr uint32_t kNoExpression = UINT32_MAX;

  // The memory starts and ends at multiples of Workspace::kAlignment.
  explicit Compiler(std::span<uint8_t> memory);

  void add(uint32_t character);
  void add_quoted(uint32_t character);  // It stands for itself.
  void end_expression(bool negated);

  // Leaves a DfaHeader and its tables at the start of the memory, and returns their bytes.
  uint32_t finish();

  const Workspace& workspace() const { return workspace_; }
  // The one that could not be parsed, counting from zero.
  uint32_t faulty_expression() const { return faulty_expression_; }

 private:
  Workspace workspace_;
  Stack<uint32_t> text_;
  uint32_t faulty_expression_ = kNoExpression;
};

}  // namespace thimble::regex
