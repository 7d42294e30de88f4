#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "tools/chat/messages.h"
#include "tools/chat/tools.h"

namespace thimble::host::chat {

enum class Ending : uint8_t {
  reply_opening,
  last_turn,          // Nothing follows it.
  continued_message,  // The last message is left open, for the reply to go on from.
};

// All that a chat's prompt is made from. It borrows what it names.
struct Conversation {
  std::span<const Message> messages;
  // They go on from a reply in the session. A system message that opened that session may be given
  // again, since it can bear on how later turns are written.
  bool follows_reply = false;
  const Message* earlier_system = nullptr;
  thimble_text rest{};  // Its read function, if it has one, gives more of the last message.

  const ToolUse* tools = nullptr;
  bool tools_are_listed = false;  // The session that these messages follow has been shown them.
  // Tools, calls and results go to the template as they are, even if the model then misses some.
  bool verbatim = false;
  const Json* arguments = nullptr;  // The template's, as an object.
  Ending ending = Ending::reply_opening;
  bool has_schema = false;
  bool shows_special_tokens = false;
  std::function<void(uint64_t bytes)> admit;  // Is told how much memory composing is to hold.

  bool may_call() const { return tools != nullptr && tools->may_call(); }
  // Whether this prompt shows the model the tools. Nothing can come between a call and its result.
  bool lists_tools() const {
    return may_call() && !(follows_reply && (tools_are_listed || messages.front().is_result()));
  }
};

}  // namespace thimble::host::chat
