// Values as text, the way Python writes them.
#pragma once

#include <optional>

#include "tools/chat/jinja/arguments.h"

namespace thimble::jinja {

Text to_text(Heap& heap, const Value& value);  // str()
Text to_repr(Heap& heap, const Value& value);

// The arguments of json.dumps().
struct JsonStyle {
  std::optional<Text> indent;
  Text comma;
  Text colon;
  bool ascii = false;
  bool sorts_keys = false;
};
Text to_json(Heap& heap, const Value& value, const JsonStyle& style);

Text format_with_percents(Heap& heap, const Text& pattern, const Value& values);
Text format_with_braces(Heap& heap, const Text& pattern, const Arguments& arguments);

}  // namespace thimble::jinja
