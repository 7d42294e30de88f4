// Turns a reply's steps into its reasoning, its answer and its tool calls.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "thimble/thimble.h"
#include "tools/chat/reasoning.h"
#include "tools/host/json.h"

namespace thimble::host::chat {

// More of a call. Unlike an event's, it may be kept, and passed to another thread.
struct CallDelta {
  uint32_t index = 0;  // Of the call in its reply.
  std::string name;    // Only in a call's first delta.
  std::string arguments;
  bool ends = false;
};

// A delta of the call that the list ends in is merged into it.
void append_deltas(const thimble_event& event, std::vector<CallDelta>& deltas);

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, once the call is whole.
  bool whole = false;
};

Json to_json(const ToolCall& call);  // In OpenAI's shape.

// Its parts come in this order in a reply.
struct ReplyDelta {
  std::string reasoning;
  std::string answer;
  std::vector<CallDelta> calls;
};

class ReplyAssembler {
 public:
  explicit ReplyAssembler(ReplySplitter splitter) : splitter_(std::move(splitter)) {}

  ReplyDelta push(std::string_view text, std::span<const CallDelta> calls, bool last);
  ReplyDelta push(const thimble_event& event);

  // So far. Each gets a random id as it starts.
  const std::vector<ToolCall>& calls() const { return calls_; }

 private:
  ReplySplitter splitter_;
  std::vector<ToolCall> calls_;
};

}  // namespace thimble::host::chat
