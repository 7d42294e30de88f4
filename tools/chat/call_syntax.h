// How a model writes its tool calls.
#pragma once

#include <string>
#include <string_view>

#include "thimble/thimble.h"
#include "tools/chat/turn.h"

namespace thimble::host::chat {

// A thimble_call_syntax that owns its strings.
struct CallSyntax {
  static CallSyntax preset(thimble_syntax_preset preset);
  static CallSyntax plain() { return preset(THIMBLE_SYNTAX_SMOLLM2); }

  thimble_call_syntax borrow() const;
  bool takes_several() const { return !between.empty(); }

  // Adds a message's tool_calls, as the model would have written them. Only the markers count as
  // the template's text.
  void write(const Json& calls, Origin origin, Rendering& out) const;

  // Where the calls end in a text, given a place within the last argument. Otherwise npos.
  size_t end_of_calls(std::string_view text, size_t within) const;

  int32_t dialect = THIMBLE_DIALECT_JSON;
  std::string marker;
  std::string before_name;
  std::string after_name;
  std::string between;
  std::string closing;
  std::string quote;
  bool marker_leads = false;
};

// With the spaces that Python writes, since models have learnt those.
std::string to_spaced_text(const Json& value);

}  // namespace thimble::host::chat
