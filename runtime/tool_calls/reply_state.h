// Following a reply that may have calls, a byte at a time. A byte is taken only if the reply can
// still be finished after it. The same steps judge a token and, given an output, report it.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/sampling/json_schema/automaton.h"
#include "runtime/tool_calls/dialects.h"
#include "runtime/tool_calls/toolset.h"

namespace thimble::tool_calls {

struct Rules {
  const Toolset& toolset;
  SparePaths& spares;
  ReplyOutput* output = nullptr;
};

class ReplyState {
 public:
  enum class Phase : uint8_t {
    text,       // Free, until the marker.
    only_text,  // Free to the end.
    lead,       // The marker may come only now.
    response,   // The value of the response schema.
    before_name,
    name,
    after_name,
    arguments,
    after_call,
  };

  void restart(const Toolset& toolset);
  void begin_token(ReplyOutput* output = nullptr);

  // Becomes what `before` is after one more byte. False if that cannot come next.
  bool follow(const Rules& rules, const ReplyState& before, uint8_t byte);
  void assign(const ReplyState& other);

  bool is_whole(const Rules& rules) const;
  json_schema::PlainRoom plain_room(const Rules& rules) const;
  // A token that has one of these must be followed, whatever the room says.
  std::string_view telling_bytes(const Syntax& syntax) const {
    return at_.phase == Phase::arguments ? at_.arguments.telling_bytes(syntax) : "";
  }

  Phase phase() const { return at_.phase; }
  bool is_free() const {
    return at_.phase == Phase::text || at_.phase == Phase::only_text || at_.may_be_text;
  }
  bool may_give_text() const { return is_free() || at_.may_be_response; }
  // The latest bytes of text, which may yet turn out to open a call.
  uint32_t doubtful_bytes() const { return at_.phase == Phase::text ? at_.read : at_.shared_bytes; }

 private:
  struct Cursor {
    Phase phase = Phase::text;
    uint8_t read = 0;           // Of the phase's string, or of a name.
    uint8_t spaces = 0;         // Before anything else in the reply.
    uint16_t shared_bytes = 0;  // Read both as a call and as the response or as text.
    bool may_be_text = false;
    bool may_be_response = false;
    bool may_go_on = false;  // After a call: the bytes so far start `between`...
    bool may_close = false;  // ...or they start `closing`, or only add white space to it.
    bool token_started_call = false;
    uint16_t token_json_bytes = 0;
    uint16_t tool = 0;  // In a name, the first that still matches.
    Arguments arguments;
  };

  bool take_text(const Rules& rules, char byte);
  bool take_either(const Rules& rules, const ReplyState& before, char byte);
  bool take_call_or_text(const Rules& rules, char byte);
  void settle_on_call(ReplyOutput* output);
  bool take_frame(const Toolset& toolset, char byte);
  bool take_name(const Toolset& toolset, char byte);
  bool take_after_call(const Syntax& syntax, char byte);
  bool opens_arguments(const Toolset& toolset, char byte) const;
  bool start_call(const Rules& rules, char byte);
  bool take_arguments(const Rules& rules, const json_schema::Paths& before, char byte);
  void enter(Phase phase);
  void end_marker(const Syntax& syntax);

  Cursor at_;
  json_schema::Paths paths_;  // Of the arguments or the response. Elsewhere it is stale.
};

}  // namespace thimble::tool_calls
