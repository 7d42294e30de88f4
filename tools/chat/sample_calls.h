// An assistant's message of made-up calls, to see what a template writes around them.
#pragma once

#include <span>
#include <string_view>

#include "tools/chat/turn.h"

namespace thimble::host::chat {

// Each call has this one argument.
constexpr std::string_view kSampleKey = "zq_key";
constexpr std::string_view kSampleValue = "zq_value";

class SampleCalls {
 public:
  struct Call {
    std::string_view id;
    std::string_view name;
  };

  explicit SampleCalls(std::span<const Call> calls) {
    for (const auto& [id, name] : calls) {
      const Json function = {{"name", name}, {"arguments", {{kSampleKey, kSampleValue}}}};
      object_["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
    }
  }
  SampleCalls(const SampleCalls&) = delete;
  SampleCalls& operator=(const SampleCalls&) = delete;

  Turn turn() const { return {.role = "assistant", .origin = kReplyOrigin, .message = &message_}; }

 private:
  Json object_ = {{"role", "assistant"}, {"content", ""}};
  Message message_ = {.role = THIMBLE_ROLE_ASSISTANT, .object = &object_};
};

}  // namespace thimble::host::chat
