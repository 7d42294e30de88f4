// Tools in memory of their own, and what a reply's bytes come to under them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/tool_calls/reply_state.h"
#include "tests/fuzz/choices.h"
#include "thimble/thimble.hpp"

namespace thimble::testing {

constexpr int32_t kPresets = THIMBLE_SYNTAX_FUNCTION_GEMMA + 1;

// Between them they have every type, and names that start alike.
constexpr std::string_view kHouseTools = R"([
  {"type": "function", "function": {"name": "set", "description": "Sets a \"level\", or: not.",
    "parameters": {"type": "object", "required": ["room"], "properties": {
      "room": {"enum": ["hall", "a<b", "it's\n\"x\"", "é"]},
      "level": {"type": "integer", "minimum": -5, "maximum": 100},
      "on": {"type": "boolean"}}}}},
  {"type": "function", "function": {"name": "set.note", "parameters": {"properties": {
      "text": {"type": "string", "maxLength": 6},
      "tag": {"type": ["string", "null", "integer"], "maxLength": 5},
      "at": {"type": "array", "maxItems": 2, "items": {"type": "object", "required": ["k"],
             "properties": {"k": {"type": ["string", "boolean"], "maxLength": 2}}}}}}}},
  {"name": "stop"}])";

// The texts are borrowed.
inline thimble_tools tools_of(std::string_view list, int32_t preset = THIMBLE_SYNTAX_HERMES,
                              int32_t choice = THIMBLE_TOOL_CHOICE_AUTO) {
  return {.struct_size = sizeof(thimble_tools),
          .choice = choice,
          .list = list.data(),
          .list_bytes = list.size(),
          .syntax = thimble_preset_syntax(preset)};
}

struct Call {
  std::string name;
  std::string arguments;
  bool whole = true;

  bool operator==(const Call&) const = default;
};

// False if the deltas break a promise of thimble_call_delta.
inline bool add_deltas(std::vector<Call>& calls, std::span<const thimble_call_delta> deltas) {
  for (const thimble_call_delta& delta : deltas) {
    if (delta.starts != (calls.empty() || calls.back().whole)) return false;
    if (delta.starts) calls.push_back({delta.name});
    const std::string_view more(delta.arguments, delta.arguments_bytes);
    if (delta.index != calls.size() - 1 || delta.name != calls.back().name ||
        (delta.ends && delta.cut) || !utf8::is_valid(more))
      return false;
    calls.back().arguments += more;
    calls.back().whole = delta.ends;
  }
  return true;
}

class CompiledTools {
 public:
  explicit CompiledTools(const thimble_tools& tools, size_t capacity = 1 << 17)
      : memory_(capacity / sizeof(uint64_t), 0xA5A5A5A5A5A5A5A5),
        status(thimble_compile_tools(&tools, memory_.data(), capacity, &report)) {}

  uint8_t* data() { return reinterpret_cast<uint8_t*>(memory_.data()); }

 private:
  std::vector<uint64_t> memory_;

 public:
  thimble_tools_report report = api::defaults<thimble_tools_report>();
  thimble_status status;
};

// Each byte is a token.
class ReplyReader {
 public:
  explicit ReplyReader(CompiledTools& tools) : toolset_(tools.data()) { now_->restart(toolset_); }

  bool allows(char byte) { return next_->follow({toolset_, *spares_}, *now_, byte); }
  bool take(std::string_view more) {
    for (const char byte : more) {
      if (!allows(byte)) return false;
      output_->begin_token();
      next_->follow({toolset_, *spares_, output_.get()}, *now_, byte);
      now_.swap(next_);
      now_->begin_token(output_.get());
      bytes += byte;
      text += now_->may_give_text() ? output_->release_text_before(now_->doubtful_bytes())
                                    : output_->release_text();
      deltas_are_sound = add_deltas(calls, output_->deltas()) && deltas_are_sound;
    }
    return true;
  }
  void flush() {
    output_->begin_token();
    text += output_->release_text();
  }
  bool is_whole() { return now_->is_whole({toolset_, *spares_}); }

  // Takes any byte that is allowed, but mostly one that means something. False if there is none.
  bool take_any(Choices& choices) {
    constexpr std::string_view kTelling = "\"\"''\\,,}}])<<>/\n\n[{=:|NT-1";
    auto byte = static_cast<char>(choices.one_in(3) ? choices.below(256)
                                                    : kTelling[choices.below(kTelling.size())]);
    for (uint32_t tried = 0; tried < 256; ++tried, byte = static_cast<char>(byte + 1U)) {
      if (take({&byte, 1})) return true;
    }
    return false;
  }

  std::string bytes;
  std::string text;
  std::vector<Call> calls;
  bool deltas_are_sound = true;

 private:
  tool_calls::Toolset toolset_;
  std::unique_ptr<tool_calls::SparePaths> spares_ = std::make_unique<tool_calls::SparePaths>();
  std::unique_ptr<tool_calls::ReplyOutput> output_ = std::make_unique<tool_calls::ReplyOutput>();
  std::unique_ptr<tool_calls::ReplyState> now_ = std::make_unique<tool_calls::ReplyState>();
  std::unique_ptr<tool_calls::ReplyState> next_ = std::make_unique<tool_calls::ReplyState>();
};

}  // namespace thimble::testing
