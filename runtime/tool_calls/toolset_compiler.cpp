#include "runtime/tool_calls/toolset_compiler.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "arena/checked.h"
#include "format/checksum.h"
#include "runtime/sampling/json_schema/compiler.h"
#include "runtime/tool_calls/toolset.h"

namespace thimble::tool_calls {
namespace {

uint64_t checksum_of(const uint8_t* toolset, uint32_t bytes) {
  constexpr size_t kOwnBytes = sizeof(ToolsetHeader::checksum);
  return checksum(toolset + kOwnBytes, bytes - kOwnBytes);
}

class ToolsetCompiler {
 public:
  ToolsetCompiler(const thimble_tools& given, json_schema::Value list, std::span<uint8_t> memory,
                  Fault& fault)
      : given_(given), list_(list), memory_(memory), fault_(fault) {}

  Result<ToolsetSize> run(Syntax syntax) {
    if (given_.single_call || given_.choice == THIMBLE_TOOL_CHOICE_NAMED) syntax.between = {};
    THIMBLE_TRY(add_tables(syntax));
    const size_t grammar_offset = round_up(used_bytes_, json_schema::Grammar::kAlignment);
    json_schema::Builder builder(json_schema::Grammar(memory_.subspan(grammar_offset)));
    THIMBLE_TRY(add_tools(builder));
    THIMBLE_TRY(add_response(builder));
    const uint32_t peak_bytes = builder.needed_bytes();
    builder.pack();
    header_.grammar = {static_cast<uint32_t>(grammar_offset), builder.needed_bytes()};
    header_.bytes = header_.grammar.offset + header_.grammar.bytes;
    auto* header = new (memory_.data()) ToolsetHeader(header_);
    header->checksum = checksum_of(memory_.data(), header_.bytes);
    return ToolsetSize{header_.bytes, header_.grammar.offset + peak_bytes};
  }

 private:
  Tool* tools() const { return reinterpret_cast<Tool*>(memory_.data() + sizeof(ToolsetHeader)); }

  Status add_tables(const Syntax& syntax) {
    size_t text_bytes = 0;
    for (const auto string : kSyntaxStrings) text_bytes += (syntax.*string).size() + 1;
    for (json_schema::Children entries(list_); entries.next(); ++header_.tool_count)
      text_bytes += ListedTool(entries.value()).bare_name().size() + 1;
    used_bytes_ = sizeof(ToolsetHeader) + header_.tool_count * sizeof(Tool);
    const size_t bytes = round_up(used_bytes_ + text_bytes, json_schema::Grammar::kAlignment);
    if (bytes > memory_.size()) return {Code::limit, "the tools are too large for their buffer"};
    std::memset(memory_.data(), 0, bytes);

    header_.choice = static_cast<uint8_t>(given_.choice);
    header_.dialect = static_cast<uint8_t>(syntax.dialect);
    header_.marker_leads = syntax.marker_leads ? 1 : 0;
    for (size_t i = 0; i < kSyntaxStrings.size(); ++i)
      header_.strings[i] = add_text(syntax.*kSyntaxStrings[i]);
    Tool* tool = tools();
    for (json_schema::Children entries(list_); entries.next(); ++tool) {
      const std::string_view name = ListedTool(entries.value()).bare_name();
      if (std::any_of(tools(), tool, [&](const Tool& other) { return name_of(other) == name; })) {
        fault_ = {name, name};
        return {Code::invalid_argument, "two tools have one name"};
      }
      new (tool) Tool{.name = add_text(name)};
    }
    return {};
  }

  Extent add_text(std::string_view text) {
    const Extent extent{static_cast<uint32_t>(used_bytes_), static_cast<uint32_t>(text.size())};
    std::ranges::copy(text, reinterpret_cast<char*>(memory_.data() + used_bytes_));
    used_bytes_ += text.size() + 1;
    return extent;
  }
  std::string_view name_of(const Tool& tool) const {
    return {reinterpret_cast<const char*>(memory_.data() + tool.name.offset), tool.name.bytes};
  }

  Status add_tools(json_schema::Builder& builder) {
    if (given_.choice == THIMBLE_TOOL_CHOICE_NONE) return {};
    bool found = false;
    Tool* tool = tools();
    for (json_schema::Children entries(list_); entries.next(); ++tool) {
      if (given_.choice == THIMBLE_TOOL_CHOICE_NAMED && name_of(*tool) != given_.name) continue;
      THIMBLE_TRY(add_parameters(builder, ListedTool(entries.value()), *tool));
      found = true;
    }
    fault_ = {};
    return found ? Status{} : Status{Code::invalid_argument, "no tool has the name that is chosen"};
  }

  Status add_parameters(json_schema::Builder& builder, const ListedTool& listed, Tool& tool) {
    const json_schema::Options options{
        .lenient = listed.strict.empty() ? given_.lenient : listed.strict == "false",
        .any_order = true,
        .types = json_schema::kObject};
    const bool takes_none = listed.parameters.empty();
    fault_.tool = listed.bare_name();
    const Result<json_schema::NodeId> root = json_schema::add_schema(
        builder, takes_none ? "{}" : listed.parameters, options, fault_.part);
    if (takes_none) fault_.part = {};
    tool.parameters = *root;
    tool.is_allowed = 1;
    return root.status();
  }

  // A reply that must call has no other value.
  Status add_response(json_schema::Builder& builder) {
    if (given_.response_schema == nullptr || given_.choice >= THIMBLE_TOOL_CHOICE_REQUIRED)
      return {};
    const Result<json_schema::NodeId> root =
        json_schema::add_schema(builder, {given_.response_schema, given_.response_schema_bytes},
                                {.lenient = given_.lenient_response}, fault_.part);
    header_.response = *root;
    header_.has_response = 1;
    return root.status();
  }

  const thimble_tools& given_;
  json_schema::Value list_;
  std::span<uint8_t> memory_;
  Fault& fault_;
  ToolsetHeader header_;
  size_t used_bytes_ = 0;
};

}  // namespace

Result<ToolsetSize> compile_toolset(const thimble_tools& tools, const Syntax& syntax,
                                    std::span<uint8_t> memory, Fault& fault) {
  if (tools.choice < THIMBLE_TOOL_CHOICE_AUTO || tools.choice > THIMBLE_TOOL_CHOICE_NAMED)
    return Status{Code::invalid_argument, "there is no such choice of tool"};
  if (tools.choice == THIMBLE_TOOL_CHOICE_NAMED && tools.name == nullptr)
    return Status{Code::invalid_argument, "a named choice of tool has no name"};
  const Result<json_schema::Value> list = check_list({tools.list, tools.list_bytes}, fault);
  THIMBLE_TRY(list.status());
  return ToolsetCompiler(tools, *list, memory, fault).run(syntax);
}

Result<uint32_t> verify_toolset(std::span<const uint8_t> memory) {
  ToolsetHeader header;
  if (memory.size() >= sizeof header) std::memcpy(&header, memory.data(), sizeof header);
  if (header.bytes < sizeof header || header.bytes > memory.size() ||
      header.checksum != checksum_of(memory.data(), header.bytes))
    return Status{Code::corrupt, "the bytes are not compiled tools"};
  return header.bytes;
}

}  // namespace thimble::tool_calls
