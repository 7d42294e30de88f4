// The part of the C API that lets replies call tools. A program that calls none of it links none.
#include <algorithm>
#include <cstring>
#include <new>

#include "runtime/api/calls.h"
#include "runtime/api/filters.h"
#include "runtime/tool_calls/call_filter.h"
#include "runtime/tool_calls/plain_prompt.h"
#include "runtime/tool_calls/toolset_compiler.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

// A session's schema_bytes hold the toolset, and then its filter.
using tool_calls::CallFilter;

Result<tool_calls::Syntax> syntax_of(const thimble_tools& tools) {
  const Result<thimble_call_syntax> syntax = read_struct(
      tools.syntax != nullptr ? tools.syntax : tool_calls::preset_syntax(THIMBLE_SYNTAX_HERMES));
  THIMBLE_TRY(syntax.status());
  return tool_calls::check_syntax(*syntax);
}

Result<thimble_tools> read_tools(const thimble_tools* given) {
  THIMBLE_TRY(require(given));
  const Result<thimble_tools> tools = read_struct(given);
  THIMBLE_TRY(require_array(tools->list, tools->list_bytes));
  THIMBLE_TRY(require_array(tools->response_schema, tools->response_schema_bytes));
  return tools;
}

Status require_room(uint32_t toolset_bytes, std::span<const uint8_t> memory) {
  const uint64_t bytes = uint64_t{toolset_bytes} + CallFilter::kChargedBytes;
  if (bytes <= memory.size()) return {};
  return {Code::limit, "the tools are too large for their buffer", bytes, memory.size()};
}

// The compiler works in the filter's room too.
Result<tool_calls::ToolsetSize> compile_tools(const thimble_tools* given, std::span<uint8_t> memory,
                                              tool_calls::Fault& fault) {
  const Result<thimble_tools> tools = read_tools(given);
  THIMBLE_TRY(tools.status());
  const Result<tool_calls::Syntax> syntax = syntax_of(*tools);
  THIMBLE_TRY(syntax.status());
  const Result<tool_calls::ToolsetSize> size =
      tool_calls::compile_toolset(*tools, *syntax, memory, fault);
  THIMBLE_TRY(size.status());
  fault = {};
  THIMBLE_TRY(require_room(size->bytes, memory));
  return size;
}

// Returns the toolset's size.
Result<uint32_t> compile_tools_and_report(const thimble_tools* given, std::span<uint8_t> memory,
                                          thimble_tools_report* report) {
  if (report != nullptr) THIMBLE_TRY(require_sized(report));
  tool_calls::Fault fault;
  const Result<tool_calls::ToolsetSize> size = compile_tools(given, memory, fault);
  thimble_tools_report found{
      .schema_bytes = std::max(size->peak_bytes, size->bytes + CallFilter::kChargedBytes)};
  if (!size.ok()) {
    found = {.fault = fault.part.empty() ? nullptr : fault.part.data(),
             .fault_bytes = fault.part.size(),
             .tool = fault.tool.data(),
             .tool_bytes = fault.tool.size()};
  }
  if (report != nullptr) THIMBLE_TRY(write_struct(found, report));
  THIMBLE_TRY(size.status());
  return size->bytes;
}

void set_call_filter(Session& session, uint32_t toolset_bytes) {
  const session::Context& context = session.context();
  const schema::Model& model = context.model.model();
  uint8_t* const memory = session.schema_memory().grammar;
  session.generation().set_filter(new (memory + toolset_bytes) CallFilter(
      tool_calls::Toolset(memory), model, json_schema::Vocabulary(model, context.token_classes),
      reinterpret_cast<CallFilter::Walk::Scratch*>(context.engine.workspace)));
}

Status report_text(size_t needed_bytes, size_t capacity, size_t* bytes) {
  *bytes = needed_bytes;
  if (needed_bytes <= capacity) return {};
  return {Code::limit, "the text is too long for its buffer", needed_bytes, capacity};
}

}  // namespace

const thimble_call_syntax* thimble_preset_syntax(int32_t preset) {
  return tool_calls::preset_syntax(preset);
}

thimble_status thimble_set_tools(thimble_session* session, const thimble_tools* tools,
                                 thimble_tools_report* report) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(lift_filter(own));
    if (tools == nullptr) return {};
    const Result<std::span<uint8_t>> memory = filter_memory(own);
    THIMBLE_TRY(memory.status());
    const Result<uint32_t> bytes = compile_tools_and_report(tools, *memory, report);
    if (bytes.ok()) set_call_filter(own, *bytes);
    return bytes.status();
  });
}

thimble_status thimble_compile_tools(const thimble_tools* tools, void* compiled, size_t capacity,
                                     thimble_tools_report* report) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(compiled));
    const Result<std::span<uint8_t>> memory = compile_memory(compiled, capacity);
    THIMBLE_TRY(memory.status());
    return compile_tools_and_report(tools, *memory, report).status();
  });
}

thimble_status thimble_set_compiled_tools(thimble_session* session, const void* compiled,
                                          size_t bytes) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(lift_filter(own));
    THIMBLE_TRY(require(compiled));
    const Result<std::span<uint8_t>> memory = filter_memory(own);
    THIMBLE_TRY(memory.status());
    const Result<uint32_t> toolset_bytes =
        tool_calls::verify_toolset({static_cast<const uint8_t*>(compiled), bytes});
    THIMBLE_TRY(toolset_bytes.status());
    THIMBLE_TRY(require_room(*toolset_bytes, *memory));
    std::memcpy(memory->data(), compiled, *toolset_bytes);
    set_call_filter(own, *toolset_bytes);
    return {};
  });
}

thimble_status thimble_write_tools_prompt(const thimble_tools* tools, char* out, size_t capacity,
                                          size_t* bytes) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(bytes));
    THIMBLE_TRY(require_array(out, capacity));
    const Result<thimble_tools> given = read_tools(tools);
    THIMBLE_TRY(given.status());
    const Result<tool_calls::Syntax> syntax = syntax_of(*given);
    THIMBLE_TRY(syntax.status());
    tool_calls::Fault fault;
    const Result<json_schema::Value> list =
        tool_calls::check_list({given->list, given->list_bytes}, fault);
    THIMBLE_TRY(list.status());
    return report_text(tool_calls::write_tools_prompt(*list, *syntax, {out, capacity}), capacity,
                       bytes);
  });
}

thimble_status thimble_write_tool_result(const char* result, size_t result_bytes, char* out,
                                         size_t capacity, size_t* bytes) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(bytes));
    THIMBLE_TRY(require_array(result, result_bytes));
    THIMBLE_TRY(require_array(out, capacity));
    return report_text(tool_calls::write_tool_result({result, result_bytes}, {out, capacity}),
                       capacity, bytes);
  });
}
