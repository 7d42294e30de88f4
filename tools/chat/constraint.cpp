#include "tools/chat/constraint.h"

#include <string>

#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

thimble_tool_choice choice_of(const ToolUse& tools) {
  if (tools.choice == ToolUse::Choice::automatic) return THIMBLE_TOOL_CHOICE_AUTO;
  if (tools.choice == ToolUse::Choice::none) return THIMBLE_TOOL_CHOICE_NONE;
  return tools.only.empty() ? THIMBLE_TOOL_CHOICE_REQUIRED : THIMBLE_TOOL_CHOICE_NAMED;
}

}  // namespace

Constraint::Constraint(const ReplySchema& schema, uint32_t most_bytes)
    : compiled_(compile_schema(schema, most_bytes, /*locate=*/false)) {}

Constraint::Constraint(const ToolUse& tools, const CallSyntax& syntax, const ReplySchema& schema,
                       uint32_t most_bytes)
    : has_tools_(true), may_call_(tools.may_call()) {
  const std::string list = to_text(tools.list);
  const thimble_call_syntax borrowed = syntax.borrow();
  auto given = api::defaults<thimble_tools>();
  given.choice = choice_of(tools);
  given.list = list.data();
  given.list_bytes = list.size();
  given.name = tools.only.empty() ? nullptr : tools.only.c_str();
  given.syntax = &borrowed;
  given.response_schema = schema.text.empty() ? nullptr : schema.text.data();
  given.response_schema_bytes = schema.text.size();
  given.single_call = !tools.parallel;
  given.lenient = true;  // As in OpenAI's interface, a tool is strict only if it says so.
  given.lenient_response = !schema.strict;
  compiled_ = compile_within(most_bytes, [&](void* buffer) {
    auto report = api::defaults<thimble_tools_report>();
    const api::Status status = thimble_compile_tools(&given, buffer, most_bytes, &report);
    const auto check_tools = [&] { check_compiled(status, {report.fault, report.fault_bytes}); };
    const std::string_view name(report.tool, report.tool_bytes);
    name.empty() ? check_tools()
                 : with_error_context(fmt::format("the tool {}", name), check_tools);
    return report.schema_bytes;
  });
}

api::Status Constraint::apply_to(api::Session& session) const {
  return (has_tools_ ? thimble_set_compiled_tools : thimble_constrain_compiled)(
      session.get(), compiled_.data(), compiled_.size());
}

}  // namespace thimble::host::chat
