#include <doctest/doctest.h>

#include "tests/runtime/tool_calls/replies.h"

namespace thimble::testing {
namespace {

struct Refusal {
  int32_t code;
  std::string fault;
  std::string tool;

  bool operator==(const Refusal&) const = default;
};

Refusal refusal_of(const thimble_tools& tools) {
  const CompiledTools compiled(tools);
  const thimble_tools_report& report = compiled.report;
  CHECK((report.schema_bytes > 0) == api::ok(compiled.status));
  return {compiled.status.code, std::string(std::string_view(report.fault, report.fault_bytes)),
          std::string(std::string_view(report.tool, report.tool_bytes))};
}

constexpr int32_t kInvalid = THIMBLE_ERROR_INVALID_ARGUMENT;

TEST_CASE("a list that is refused names the part and the tool at fault") {
  const std::string long_name(THIMBLE_MAX_TOOL_NAME_BYTES + 1, 'a');
  const std::vector<std::pair<std::string, Refusal>> cases = {
      {"", {kInvalid}},
      {"[}", {kInvalid, "}"}},
      {"{}", {kInvalid}},
      {"[]", {kInvalid}},
      {"[1]", {kInvalid, "1"}},
      {std::string(200, '['), {THIMBLE_ERROR_LIMIT, "["}},
      {R"([{"type":"web_search"}])", {THIMBLE_ERROR_UNSUPPORTED, R"("web_search")"}},
      {R"([{"name":"a"},{"function":7}])", {kInvalid}},
      {R"([{"name":""}])", {kInvalid, R"("")"}},
      {R"([{"name":"a b"}])", {kInvalid, R"("a b")", "a b"}},
      {R"([{"name":")" + long_name + R"("}])",
       {THIMBLE_ERROR_LIMIT, '"' + long_name + '"', long_name}},
      {R"([{"name":"a"},{"name":"a"}])", {kInvalid, "a", "a"}},
      {R"([{"name":"a","description":1}])", {kInvalid, "1", "a"}},
      {R"([{"name":"a","parameters":[]}])", {kInvalid, "[]", "a"}},
      {R"([{"name":"a","parameters":{"type":"string"}}])", {kInvalid, "", "a"}},
      {R"([{"name":"a","strict":0}])", {kInvalid, "0", "a"}},
      {R"([{"name":"a"},{"name":"b","parameters":{"properties":{"x":{"pattern":"(a)\\1"}}}}])",
       {THIMBLE_ERROR_UNSUPPORTED, R"("pattern")", "b"}},
      {R"([{"name":"a","description":null,"parameters":null,"strict":null}])", {THIMBLE_OK}},
  };
  for (const auto& one : cases)
    CHECK_MESSAGE(refusal_of(tools_of(one.first)) == one.second, one.first);
}

TEST_CASE("a tool's own strict outranks the caller's leniency") {
  const auto is_taken = [](const std::string& strict, bool lenient) {
    const std::string list = R"([{"name":"f","strict":)" + strict +
                             R"(,"parameters":{"properties":{"x":{"pattern":"(a)\\1"}}}}])";
    thimble_tools tools = tools_of(list);
    tools.lenient = lenient;
    return refusal_of(tools).code == THIMBLE_OK;
  };
  CHECK((is_taken("null", true) && is_taken("false", false)));
  CHECK((!is_taken("null", false) && !is_taken("true", true)));

  constexpr std::string_view kResponse = R"({"pattern":"(a)\\1"})";
  thimble_tools tools = tools_of(kHouseTools);
  tools.response_schema = kResponse.data();
  tools.response_schema_bytes = kResponse.size();
  tools.lenient = true;
  CHECK(refusal_of(tools) == Refusal{THIMBLE_ERROR_UNSUPPORTED, R"("pattern")"});
  tools.lenient_response = true;
  CHECK(refusal_of(tools) == Refusal{THIMBLE_OK});
}

TEST_CASE("a list has its limits") {
  std::string list = "[";
  for (int tool = 0; tool < THIMBLE_MAX_TOOLS; ++tool)
    list += R"({"name":"t)" + std::to_string(tool) + "\"},";
  CHECK(refusal_of(tools_of(list + R"({"name":"more"}])")).code == THIMBLE_ERROR_LIMIT);
  list.back() = ']';
  CHECK(api::ok(CompiledTools(tools_of(list), THIMBLE_MAX_SCHEMA_BYTES).status));
  list.resize(THIMBLE_MAX_SCHEMA_TEXT_BYTES + 1, ' ');
  CHECK(refusal_of(tools_of(list)).code == THIMBLE_ERROR_LIMIT);
}

TEST_CASE("a function that names no parameter takes none") {
  const auto takes_some = [](const std::string& parameters) {
    const std::string list = R"([{"name":"f","parameters":)" + parameters + "}]";
    CompiledTools compiled(tools_of(list, THIMBLE_SYNTAX_MINISTRAL));
    return ReplyReader(compiled).take("[TOOL_CALLS]f[ARGS]{\"");
  };
  CHECK(!takes_some("{}"));
  CHECK(!takes_some(R"({"type":"object","title":"F","properties":{ },"required":[]})"));
  CHECK(takes_some(R"({"type":"object","additionalProperties":true})"));
  CHECK(takes_some(R"({"required":["a"]})"));
}

TEST_CASE("a choice or a syntax that makes no sense is refused") {
  thimble_tools tools = tools_of(kHouseTools, 0, THIMBLE_TOOL_CHOICE_NAMED);
  CHECK(refusal_of(tools) == Refusal{kInvalid});
  tools.name = "se";
  CHECK(refusal_of(tools) == Refusal{kInvalid});
  CHECK(refusal_of(tools_of(kHouseTools, 0, 4)) == Refusal{kInvalid});

  tools = tools_of(kHouseTools);
  const std::string long_text(THIMBLE_MAX_SYNTAX_BYTES + 1, '<');
  for (thimble_call_syntax syntax : std::initializer_list<thimble_call_syntax>{
           {},
           {.marker = " <"},
           {.marker = "\xC3"},
           {.marker = long_text.c_str()},
           {.dialect = 4, .marker = "<"},
           {.marker = "<", .after_name = ":"},
           {.marker = "<", .between = ",", .closing = ",]"},
           {.dialect = THIMBLE_DIALECT_BARE, .marker = "<"},
           {.dialect = THIMBLE_DIALECT_BARE, .marker = "<", .quote = "q"}}) {
    syntax.struct_size = sizeof syntax;
    tools.syntax = &syntax;
    CHECK(refusal_of(tools).code != THIMBLE_OK);
  }
  alignas(8) std::array<char, 16> small{};
  CHECK(thimble_compile_tools(&tools, &small[1], 8, nullptr).code == THIMBLE_ERROR_MISALIGNED);
  CHECK(thimble_compile_tools(nullptr, small.data(), 8, nullptr).code == kInvalid);
}

TEST_CASE("the bytes that are reported are the least that do") {
  const thimble_tools tools = tools_of(kHouseTools);
  const uint32_t bytes = CompiledTools(tools).report.schema_bytes;
  CHECK(CompiledTools(tools, bytes).report.schema_bytes == bytes);
  for (const uint32_t fewer : {bytes - 8, 64U})
    CHECK(CompiledTools(tools, fewer).status.code == THIMBLE_ERROR_LIMIT);
}

std::string prompt_of(const thimble_tools& tools) {
  size_t bytes = 0;
  CHECK(thimble_write_tools_prompt(&tools, nullptr, 0, &bytes).code == THIMBLE_ERROR_LIMIT);
  std::string prompt(bytes, ' ');
  CHECK(api::ok(thimble_write_tools_prompt(&tools, prompt.data(), bytes, &bytes)));
  return prompt;
}

TEST_CASE("the plain prompt lists the tools, and its example is a call in the syntax") {
  const std::string prompt = prompt_of(tools_of(kHouseTools));
  for (const char* part :
       {R"({"name": "set", "description": "Sets a \"level\", or: not.", "parameters": {"type": )",
        R"("properties": {"room": {"enum": ["hall", "a<b", "it's\n\"x\"", "é"]}, "level")",
        R"({"name": "stop", "parameters": {"type": "object", "properties": {}}})"})
    CHECK_MESSAGE(prompt.find(part) != std::string::npos, part);

  constexpr std::string_view kExample =
      R"([{"name":"tool_name","parameters":{"required":["argument"]}}])";
  for (int32_t preset = 0; preset < kPresets; ++preset) {
    const thimble_tools tools = tools_of(kExample, preset);
    const std::string text = prompt_of(tools);
    CompiledTools compiled(tools);
    ReplyReader reader(compiled);
    const size_t example = text.rfind(tools.syntax->marker);
    reader.take(text.substr(example, text.rfind('\n') - example));  // One more line follows it.
    CHECK_MESSAGE((reader.is_whole() && reader.calls.size() == 1), text);
  }
  size_t bytes = 0;
  const thimble_tools none = tools_of("[]");
  CHECK(thimble_write_tools_prompt(&none, nullptr, 0, &bytes).code == kInvalid);
}

TEST_CASE("a result is wrapped, and never overruns its buffer") {
  std::string text(40, '.');
  size_t bytes = 0;
  CHECK(thimble_write_tool_result("21", 2, text.data(), 3, &bytes).code == THIMBLE_ERROR_LIMIT);
  CHECK(text.starts_with("<to."));
  CHECK(api::ok(thimble_write_tool_result("21", 2, text.data(), text.size(), &bytes)));
  CHECK(text.substr(0, bytes) == "<tool_response>\n21\n</tool_response>");
}

}  // namespace
}  // namespace thimble::testing
