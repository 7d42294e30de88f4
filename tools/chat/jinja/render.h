// Jinja, as transformers sets it up for chat templates. Debian has no library for it, and none
// anywhere says which bytes of the result came from the template.
#pragma once

#include <string>
#include <vector>

#include "tools/chat/jinja/parser.h"
#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

struct Rendering {
  std::string text;
  std::vector<Origin> origins;  // One for each byte.
};

// The heap bounds its time, memory and recursion. Several threads may render one tree, each with a
// heap of its own. Throws Error.
Rendering render(Heap& heap, const Node& root, const Dict& variables);

}  // namespace thimble::jinja
