// Compiled tools. They hold no pointer, so they may be copied.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/grammar.h"
#include "runtime/tool_calls/syntax.h"

namespace thimble::tool_calls {

// Some bytes of the compiled tools.
struct Extent {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct Tool {
  Extent name;  // A null follows it.
  json_schema::NodeId parameters = 0;
  uint16_t is_allowed = 0;  // By the choice. Only then has it parameters.
};

// The tools follow it, and then what the extents refer to.
struct ToolsetHeader {
  uint64_t checksum = 0;  // Of all the bytes that follow it.
  uint32_t bytes = 0;
  uint32_t tool_count = 0;
  std::array<Extent, kSyntaxStrings.size()> strings;
  Extent grammar;
  json_schema::NodeId response = 0;
  uint16_t has_response = 0;
  uint16_t marker_leads = 0;
  uint8_t dialect = 0;
  uint8_t choice = 0;
};

// A view of them.
class Toolset {
 public:
  explicit Toolset(uint8_t* compiled)
      : header_(*reinterpret_cast<const ToolsetHeader*>(compiled)),
        grammar_({compiled + header_.grammar.offset, header_.grammar.bytes}) {
    for (size_t i = 0; i < kSyntaxStrings.size(); ++i)
      syntax_.*kSyntaxStrings[i] = text_of(header_.strings[i]);
    syntax_.dialect = static_cast<thimble_dialect>(header_.dialect);
    syntax_.marker_leads = header_.marker_leads != 0;
  }

  const json_schema::Grammar& grammar() const { return grammar_; }
  const Syntax& syntax() const { return syntax_; }
  bool may_call() const { return header_.choice != THIMBLE_TOOL_CHOICE_NONE; }
  bool must_call() const { return header_.choice >= THIMBLE_TOOL_CHOICE_REQUIRED; }
  bool has_response_schema() const { return header_.has_response != 0; }
  json_schema::NodeId response() const { return header_.response; }

  std::span<const Tool> tools() const {
    return {reinterpret_cast<const Tool*>(&header_ + 1), header_.tool_count};
  }
  std::string_view name_of(uint32_t tool) const { return text_of(tools()[tool].name); }

 private:
  std::string_view text_of(Extent extent) const {
    return {reinterpret_cast<const char*>(&header_) + extent.offset, extent.bytes};
  }

  const ToolsetHeader& header_;
  json_schema::Grammar grammar_;
  Syntax syntax_;
};

}  // namespace thimble::tool_calls
