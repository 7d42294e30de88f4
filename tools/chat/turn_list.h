// A chat's turns. Whatever its template cannot write of tools, calls and results is written here,
// into the text of ordinary turns.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tools/chat/conversation.h"
#include "tools/chat/tool_format.h"

namespace thimble::host::chat {

class TurnList {
 public:
  // It borrows the chat and the format. Throws a Failure.
  TurnList(const Conversation& chat, const ToolFormat& format, bool takes_system);
  TurnList(const TurnList&) = delete;
  TurnList& operator=(const TurnList&) = delete;

  const std::vector<Turn>& turns() const { return turns_; }  // They point into this.
  const ToolFormat& format() const { return format_; }
  bool template_writes_calls() const { return template_writes_calls_; }
  uint64_t held_bytes() const { return held_bytes_; }

 private:
  void add_message(const Message& message, Origin origin);
  void add_calls(const Message& message, Origin origin);
  void add_result(const Message& message);
  void add_listing(bool takes_system);
  void add_system_listing();
  void make_room(uint64_t text_bytes, uint64_t passing_bytes = 0);
  Turn written_turn(std::string_view role, Origin origin) const;

  const Conversation& chat_;
  const ToolFormat& format_;
  bool template_writes_calls_;
  std::vector<Turn> turns_;
  std::deque<Rendering> written_;
  bool in_results_ = false;  // The last turn is one of results that were written here.
  uint64_t held_bytes_ = 0;
};

}  // namespace thimble::host::chat
