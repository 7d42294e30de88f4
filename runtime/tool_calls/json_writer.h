// Feeding JSON to a grammar, some bytes at a time and all or nothing.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/sampling/json_schema/automaton.h"
#include "runtime/tool_calls/reply_output.h"

namespace thimble::tool_calls {

using SparePaths = std::array<json_schema::Paths, 2>;

// Every token has to be followed.
constexpr json_schema::PlainRoom kNoPlainRoom{.only_strings = false};

class JsonWriter {
 public:
  // `before` stays as it is, and commit() leaves the outcome in `after`. The output may be null.
  JsonWriter(const json_schema::Grammar& grammar, const json_schema::Paths& before,
             json_schema::Paths& after, SparePaths& spares, ReplyOutput* output)
      : grammar_(grammar), now_(&before), after_(after), spares_(spares), output_(output) {}

  bool takes(std::string_view json) { return follow(json) != nullptr; }
  bool write(std::string_view json) {
    const json_schema::Paths* next = follow(json);
    if (next == nullptr) return false;
    now_ = next;
    written_bytes_ += static_cast<uint32_t>(json.size());
    if (output_ != nullptr) output_->add_arguments(json);
    return true;
  }
  void commit() {
    if (now_ != &after_) after_.assign(*now_);
  }

  bool is_whole() const { return now_->is_whole(grammar_); }
  uint32_t written_bytes() const { return written_bytes_; }

  json_schema::PlainRoom room_after(std::string_view json) {
    const json_schema::Paths* next = follow(json);
    return next != nullptr ? next->plain_room(grammar_) : json_schema::PlainRoom{};
  }

 private:
  // Of three buffers, one may hold the present, and the other two take turns.
  const json_schema::Paths* follow(std::string_view json) {
    const json_schema::Paths* paths = now_;
    for (const char byte : json) {
      json_schema::Paths* next = &after_;
      for (auto* spare = spares_.data(); next == now_ || next == paths;) next = spare++;
      if (!next->follow(grammar_, *paths, static_cast<uint8_t>(byte))) return nullptr;
      paths = next;
    }
    return paths;
  }

  const json_schema::Grammar& grammar_;
  const json_schema::Paths* now_;
  json_schema::Paths& after_;
  SparePaths& spares_;
  ReplyOutput* output_;
  uint32_t written_bytes_ = 0;
};

}  // namespace thimble::tool_calls
