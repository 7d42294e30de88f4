#include "runtime/tool_calls/plain_prompt.h"

#include <initializer_list>

#include "runtime/tool_calls/tool_list.h"

namespace thimble::tool_calls {
namespace {

class PromptWriter {
 public:
  explicit PromptWriter(std::span<char> out) : out_(out) {}

  size_t bytes() const { return bytes_; }

  void write(std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) {
      for (const char byte : text) put(byte);
    }
  }

  // On one line, and spaced as Python's json.dumps does, which is how models have seen it.
  void write_json(json_schema::Value value) {
    bool quoted = false;
    bool escaped = false;
    for (const char byte : value) {
      if (quoted || !is_space(byte)) put(byte);
      if (!quoted && (byte == ',' || byte == ':')) put(' ');
      if (byte == '"' && !escaped) quoted = !quoted;
      escaped = byte == '\\' && !escaped;
    }
  }

  void write_tool(const ListedTool& tool) {
    write({R"({"name": )", tool.name});
    if (!tool.description.empty()) write({R"(, "description": )", tool.description});
    write({R"(, "parameters": )"});
    write_json(tool.parameters.empty() ? R"({"type":"object","properties":{}})" : tool.parameters);
    write({"}\n"});
  }

  void write_example(const Syntax& syntax) {
    write({syntax.marker, syntax.before_name, "tool_name", syntax.after_name});
    switch (syntax.dialect) {
      case THIMBLE_DIALECT_JSON: write({R"({"argument": "value"})"}); break;
      case THIMBLE_DIALECT_PYTHON: write({R"((argument="value"))"}); break;
      case THIMBLE_DIALECT_TAGS:
        write({kParameterOpening, "argument>\nvalue", kParameterClosing, kFunctionClosing});
        break;
      case THIMBLE_DIALECT_BARE: write({"{argument:", syntax.quote, "value", syntax.quote, "}"});
    }
    write({syntax.closing});
  }

 private:
  void put(char byte) {
    if (bytes_ < out_.size()) out_[bytes_] = byte;
    ++bytes_;
  }

  std::span<char> out_;
  size_t bytes_ = 0;
};

}  // namespace

size_t write_tools_prompt(json_schema::Value checked_list, const Syntax& syntax,
                          std::span<char> out) {
  PromptWriter writer(out);
  // Small models are touchy: told that it is a helpful assistant, SmolLM2 refuses most commands.
  writer.write(
      {"You are an expert in calling functions. Call the functions that carry out the request. "
       "Answer other questions yourself, from what you know.\n\n"
       "You have access to the following tools:\n<tools>\n"});
  for (json_schema::Children entries(checked_list); entries.next();)
    writer.write_tool(ListedTool(entries.value()));
  writer.write({"</tools>\n\nTo call functions, reply in this format:\n"});
  writer.write_example(syntax);
  writer.write({"\nWhen you are given a call's result, tell it to the user in plain words."});
  return writer.bytes();
}

size_t write_tool_result(std::string_view result, std::span<char> out) {
  PromptWriter writer(out);
  writer.write({"<tool_response>\n", result, "\n</tool_response>"});
  return writer.bytes();
}

}  // namespace thimble::tool_calls
