#include "runtime/tool_calls/syntax.h"

#include "format/prefix.h"
#include "runtime/tokenizer/utf8.h"

namespace thimble::tool_calls {
namespace {

constexpr uint32_t kSyntaxSize = sizeof(thimble_call_syntax);

constexpr thimble_call_syntax json_list(const char* marker, const char* closing) {
  return {.struct_size = kSyntaxSize,
          .marker = marker,
          .before_name = R"([{"name": ")",
          .after_name = R"(", "arguments": )",
          .between = R"(}, {"name": ")",
          .closing = closing};
}

// In the order of thimble_syntax_preset.
constexpr std::array<thimble_call_syntax, 10> kPresets = {{
    {.struct_size = kSyntaxSize,
     .marker = "<tool_call>",
     .before_name = "\n{\"name\": \"",
     .after_name = R"(", "arguments": )",
     .between = "}\n</tool_call>\n<tool_call>\n{\"name\": \"",
     .closing = "}\n</tool_call>"},
    json_list("<tool_call>", "}]</tool_call>"),
    {.struct_size = kSyntaxSize,
     .marker = R"({"name")",
     .before_name = R"(: ")",
     .after_name = R"(", "parameters": )",
     .closing = "}",
     .marker_leads = true},
    json_list("[TOOL_CALLS]", "}]"),
    {.struct_size = kSyntaxSize,
     .marker = "[TOOL_CALLS]",
     .after_name = "[ARGS]",
     .between = "[TOOL_CALLS]"},
    json_list("<|tool_call|>", "}]<|/tool_call|>"),
    {.struct_size = kSyntaxSize,
     .dialect = THIMBLE_DIALECT_PYTHON,
     .marker = "<|tool_call_start|>",
     .before_name = "[",
     .between = ", ",
     .closing = "]<|tool_call_end|>"},
    {.struct_size = kSyntaxSize,
     .dialect = THIMBLE_DIALECT_TAGS,
     .marker = "<tool_call>",
     .before_name = "\n<function=",
     .after_name = ">\n",
     .between = "\n</tool_call>\n<tool_call>\n<function=",
     .closing = "\n</tool_call>"},
    {.struct_size = kSyntaxSize,
     .dialect = THIMBLE_DIALECT_BARE,
     .marker = "<|tool_call>",
     .before_name = "call:",
     .between = "<tool_call|><|tool_call>call:",
     .closing = "<tool_call|>",
     .quote = "<|\"|>"},
    {.struct_size = kSyntaxSize,
     .dialect = THIMBLE_DIALECT_BARE,
     .marker = "<start_function_call>",
     .before_name = "call:",
     .between = "<end_function_call><start_function_call>call:",
     .closing = "<end_function_call>",
     .quote = "<escape>"},
}};
static_assert(kPresets.size() == THIMBLE_SYNTAX_FUNCTION_GEMMA + 1);

// These keep a reply from having two readings.
Status check_strings(const Syntax& syntax) {
  if (syntax.marker.empty() || is_space(syntax.marker[0]))
    return {Code::invalid_argument, "the syntax's marker is empty, or starts with white space"};
  if (!syntax.after_name.empty() && is_name_byte(syntax.after_name[0]))
    return {Code::invalid_argument, "the syntax's after_name starts as a name might go on"};
  if (!syntax.between.empty() && starts_with(syntax.closing, syntax.between))
    return {Code::invalid_argument, "the syntax's closing starts with its between"};
  if (syntax.dialect == THIMBLE_DIALECT_BARE &&
      (syntax.quote.empty() || syntax.quote.size() > kMaxQuoteBytes ||
       !is_one_of(syntax.quote[0], "<\"'")))
    return {Code::invalid_argument,
            "the syntax's quote must start with <, \" or ', and have at most 32 bytes"};
  return {};
}

}  // namespace

Result<Syntax> check_syntax(const thimble_call_syntax& given) {
  if (given.dialect < THIMBLE_DIALECT_JSON || given.dialect > THIMBLE_DIALECT_BARE)
    return Status{Code::invalid_argument, "there is no such dialect"};
  Syntax syntax{.dialect = static_cast<thimble_dialect>(given.dialect),
                .marker_leads = given.marker_leads};
  const char* quote = given.dialect == THIMBLE_DIALECT_BARE ? given.quote : nullptr;
  const std::array strings = {given.marker,  given.before_name, given.after_name,
                              given.between, given.closing,     quote};
  for (size_t i = 0; i < strings.size(); ++i) {
    const std::string_view text = strings[i] != nullptr ? strings[i] : "";
    if (text.size() > kMaxSyntaxBytes)
      return Status{Code::limit, "a string of the syntax is too long", text.size(),
                    kMaxSyntaxBytes};
    if (!utf8::is_valid(text))
      return Status{Code::invalid_argument, "a string of the syntax is not valid UTF-8"};
    syntax.*kSyntaxStrings[i] = text;
  }
  THIMBLE_TRY(check_strings(syntax));
  return syntax;
}

const thimble_call_syntax* preset_syntax(int32_t preset) {
  return static_cast<uint32_t>(preset) < kPresets.size() ? &kPresets[preset] : nullptr;
}

}  // namespace thimble::tool_calls
