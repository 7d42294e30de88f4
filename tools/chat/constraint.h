// What a reply is held to: tools, a schema, or both. It is compiled with no session, so that
// nobody's tokens wait for it.
#pragma once

#include <cstdint>

#include "thimble/thimble.hpp"
#include "tools/chat/call_syntax.h"
#include "tools/chat/tools.h"
#include "tools/host/model/compiled_schema.h"

namespace thimble::host::chat {

using host::ReplySchema;

class Constraint {
 public:
  // Each takes `most_bytes` while it compiles. Throws a Failure that quotes what is at fault.
  Constraint(const ReplySchema& schema, uint32_t most_bytes);
  Constraint(const ToolUse& tools, const CallSyntax& syntax, const ReplySchema& schema,
             uint32_t most_bytes);

  api::Status apply_to(api::Session& session) const;
  uint32_t schema_bytes() const { return static_cast<uint32_t>(compiled_.size()); }
  bool may_call() const { return may_call_; }

 private:
  Compiled compiled_;
  bool has_tools_ = false;
  bool may_call_ = false;
};

}  // namespace thimble::host::chat
