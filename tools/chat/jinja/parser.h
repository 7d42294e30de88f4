#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// Statements, and from `constant` on expressions. Each comment gives a node's `text` in capitals,
// and then its children.
enum class Syntax : uint8_t {
  block,      // statements
  scope,      // statement
  print,      // value
  branch,     // condition, block, condition, block...
  loop,       // target, sequence, condition, block, block for an empty sequence
  set,        // target, value. A target is a variable, an attribute or a tuple of targets.
  jump,       // BREAK or CONTINUE
  constant,   // Its `value`.
  string,     // TEXT
  variable,   // NAME
  list,       // items
  tuple,      // items
  dict,       // key, value, key, value...
  macro,      // list of variables and keywords, block
  capture,    // block, whose output it gives
  choice,     // condition, value, value
  logic,      // AND, OR or NOT; one or two operands
  operation,  // OPERATOR; two operands
  chain,      // operand, and for each comparison a keyword: its operator and the next operand
  attribute,  // NAME; subject
  index,      // subject, key
  slice,      // subject, start, stop, step
  keyword,    // NAME, or * or ** to spread; value
  call,       // function, arguments
  filter,     // FILTER; subject, arguments
  test,       // TEST; subject, arguments
};

struct Node {
  Syntax syntax;
  uint16_t height = 0;
  uint32_t line = 0;
  std::string text;
  std::vector<Node> children;
  Value value;
};

// The tree's height is bounded, so it may be walked by recursion. Throws Error.
Node parse(std::string_view source);

// Whether a template names this variable.
bool mentions(const Node& root, std::string_view variable);

}  // namespace thimble::jinja
