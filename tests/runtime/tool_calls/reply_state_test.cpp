#include <doctest/doctest.h>

#include <set>

#include "tests/runtime/tool_calls/house.h"

namespace thimble::testing {
namespace {

constexpr std::string_view kAnyTool = R"([{"name":"f","parameters":{"properties":{
    "s":{"type":"string"},"v":{}},"additionalProperties":true}}])";

// The text, and then each call. Or the bytes that were taken, and a "!" for the one that was not.
// A reply that may not end here has "..." after it.
std::string outcome_of(const thimble_tools& tools, std::string_view reply) {
  CompiledTools compiled(tools);
  REQUIRE(api::ok(compiled.status));
  ReplyReader reader(compiled);
  if (!reader.take(reply)) return reader.bytes + "!";
  reader.flush();
  CHECK(reader.deltas_are_sound);
  std::string outcome = reader.text;
  for (const Call& call : reader.calls) outcome += "|" + call.name + call.arguments;
  return outcome + (reader.is_whole() ? "" : "...");
}

// The arguments as JSON, or else "refused".
std::string arguments_of(int32_t preset, const std::string& written,
                         std::string_view list = kAnyTool, const std::string& name = "f") {
  const thimble_call_syntax& syntax = *thimble_preset_syntax(preset);
  const std::string opening = std::string(syntax.marker) + syntax.before_name + name +
                              (syntax.after_name != nullptr ? syntax.after_name : "");
  const std::string outcome =
      outcome_of(tools_of(list, preset), opening + written + syntax.closing);
  return outcome.ends_with('!') ? "refused" : outcome.substr(1 + name.size());
}

std::string tagged(const std::string& key, const std::string& value) {
  return "<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>";
}

TEST_CASE("each family's calls are read as its template writes them") {
  const std::string spaced = R"(|set{"room": "hall", "level": 7}|stop{})";
  const std::string compact = R"(|set{"room":"hall","level":7}|stop{})";
  const std::string first = R"({"name": "set", "arguments": {"room": "hall", "level": 7}})";
  const std::string second = R"({"name": "stop", "arguments": {}})";
  const std::string both = "[" + first + ", " + second + "]";
  const std::array<std::pair<std::string, std::string>, kPresets> cases = {{
      {"<tool_call>\n" + first + "\n</tool_call>\n<tool_call>\n" + second + "\n</tool_call>",
       spaced},
      {"<tool_call>" + both + "</tool_call>", spaced},
      {R"({"name": "set", "parameters": {"room": "hall"}})", R"(|set{"room": "hall"})"},
      {"[TOOL_CALLS]" + both, spaced},
      {R"([TOOL_CALLS]set[ARGS]{"room": "hall", "level": 7}[TOOL_CALLS]stop[ARGS]{})", spaced},
      {"<|tool_call|>" + both + "<|/tool_call|>", spaced},
      {"<|tool_call_start|>[set(room='hall', level=7), stop()]<|tool_call_end|>", compact},
      {"<tool_call>\n<function=set>\n<parameter=room>\nhall\n</parameter>\n<parameter=level>\n7\n"
       "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=stop>\n</function>\n"
       "</tool_call>",
       compact},
      {R"(<|tool_call>call:set{room:<|"|>hall<|"|>,level:7}<tool_call|>)"
       "<|tool_call>call:stop{}<tool_call|>",
       compact},
      {"<start_function_call>call:set{room:<escape>hall<escape>,level:7}<end_function_call>"
       "<start_function_call>call:stop{}<end_function_call>",
       compact},
  }};
  for (int32_t preset = 0; preset < kPresets; ++preset) {
    CAPTURE(preset);
    const auto& [reply, calls] = cases[preset];
    CHECK(outcome_of(tools_of(kHouseTools, preset), "\n" + reply) == calls);
    CHECK(outcome_of(tools_of(kHouseTools, preset, THIMBLE_TOOL_CHOICE_REQUIRED), "\n\n" + reply) ==
          calls);
    CHECK(outcome_of(tools_of(kHouseTools, preset), "Sure. \n" + reply) ==
          (preset == THIMBLE_SYNTAX_LLAMA3 ? "Sure. \n" + reply : "Sure." + calls));
  }
  CHECK(thimble_preset_syntax(kPresets) == nullptr);
  CHECK(thimble_preset_syntax(-1) == nullptr);
}

TEST_CASE("what may be a marker is held back, and no more") {
  CompiledTools compiled(tools_of(kHouseTools));
  ReplyReader reader(compiled);
  for (const auto& [more, text] : {std::pair{"a <b", "a <b"},
                                   {" <tool", "a <b"},
                                   {"<tool_", "a <b <tool"},
                                   {"s\n", "a <b <tool<tool_s"},
                                   {"<tool_call>", "a <b <tool<tool_s"}}) {
    REQUIRE(reader.take(more));
    CHECK(reader.text == text);
  }
  CHECK(outcome_of(tools_of(kHouseTools), "a \n<tool_cal") == "a \n<tool_cal");
  const std::string spaces(40, ' ');
  CHECK(outcome_of(tools_of(kHouseTools), spaces + "<tool_call>") == spaces.substr(16) + "...");
}

TEST_CASE("JSON that only starts like a call with a leading marker is text") {
  const thimble_tools tools = tools_of(kHouseTools, THIMBLE_SYNTAX_LLAMA3);
  for (const char* text : {R"( {"name": "Alice", "age": 30})", R"({"name": "set", "age": 30})",
                           R"({"name": 1} {"name": "stop", "parameters": {}})", R"({"name": "se)"})
    CHECK(outcome_of(tools, text) == text);

  const std::string name(THIMBLE_MAX_TOOL_NAME_BYTES, 'n');
  const std::string list = R"([{"name":")" + name + R"("}])";
  CHECK(outcome_of(tools_of(list, THIMBLE_SYNTAX_LLAMA3),
                   R"({"name": ")" + name + R"(", "parameters": {}})") == "|" + name + "{}");
}

TEST_CASE("a marker that overlaps itself is found") {
  const thimble_call_syntax syntax = {.struct_size = sizeof syntax, .marker = "<<a<<b"};
  thimble_tools tools = tools_of(kHouseTools);
  tools.syntax = &syntax;
  CHECK(outcome_of(tools, "<<<a<<a<<bstop{}") == "<<<a|stop{}");
}

TEST_CASE("a call names a tool that the choice allows, and fits its schema") {
  thimble_tools tools = tools_of(kHouseTools, THIMBLE_SYNTAX_LFM);
  const std::string open = "<|tool_call_start|>[";
  CHECK(outcome_of(tools, open + "sit") == open + "s!");
  CHECK(outcome_of(tools, open + "se(") == open + "se!");
  CHECK(outcome_of(tools, open + "set()") == open + "set(!");
  CHECK(outcome_of(tools, open + "stop(a") == open + "stop(!");
  CHECK(outcome_of(tools, open + "set(room='é', level=101") == open + "set(room='é', level=10!");
  CHECK(outcome_of(tools, open + "set.note(), ") == "|set.note{}...");

  tools.single_call = true;
  CHECK(outcome_of(tools, open + "stop(),") == open + "stop()!");

  tools = tools_of(kHouseTools, THIMBLE_SYNTAX_LFM, THIMBLE_TOOL_CHOICE_NAMED);
  tools.name = "set.note";
  CHECK(outcome_of(tools, "") == "...");
  CHECK(outcome_of(tools, "No") == "!");
  CHECK(outcome_of(tools, "      ") == "    !");
  CHECK(outcome_of(tools, open + "st") == open + "s!");
  CHECK(outcome_of(tools, open + "set(") == open + "set!");
  CHECK(outcome_of(tools, open + "set.note(),") == open + "set.note()!");

  CHECK(outcome_of(tools_of(kHouseTools, 0, THIMBLE_TOOL_CHOICE_NONE), "a<tool_call>") ==
        "a<tool_call!");
  CHECK(outcome_of(tools_of(kHouseTools, THIMBLE_SYNTAX_LLAMA3, THIMBLE_TOOL_CHOICE_NONE),
                   R"({"name": 1})") == R"({"name": 1})");
}

TEST_CASE("arguments come in any order, each once") {
  const auto set = [](const std::string& text) {
    return arguments_of(THIMBLE_SYNTAX_LFM, text, kHouseTools, "set");
  };
  CHECK(set("(on=True, room='hall', level=1)") == R"({"on":true,"room":"hall","level":1})");
  CHECK(set("(on=True, room='hall', on=True)") == "refused");
  CHECK(set("(on=True)") == "refused");
}

TEST_CASE("a reply may end in the white space after a call") {
  const std::string call = "<tool_call>\n{\"name\": \"stop\", \"arguments\": {}}\n</tool_call>";
  CHECK(outcome_of(tools_of(kHouseTools), call + "\n") == "|stop{}");
  CHECK(outcome_of(tools_of(kHouseTools), call + "\n<") == "|stop{}...");
  CHECK(outcome_of(tools_of(kHouseTools), call + "\nDone") == call + "\n!");
}

TEST_CASE("beside a response schema, a reply is calls or the value") {
  constexpr std::string_view kPerson = R"({"properties":{"name":{}},"required":["name"]})";
  thimble_tools tools = tools_of(kHouseTools, THIMBLE_SYNTAX_LLAMA3);
  tools.response_schema = kPerson.data();
  tools.response_schema_bytes = kPerson.size();
  CHECK(outcome_of(tools, "Hi") == "!");
  CHECK(outcome_of(tools, "\n{\"name\": \"Ann\"}") == R"({"name": "Ann"})");
  CHECK(outcome_of(tools, R"({"name": "stop"})") == R"({"name": "stop"})");
  CHECK(outcome_of(tools, R"({"name": "stop", "parameters": {}})") == "|stop{}");
  CHECK(outcome_of(tools, R"({"name": "Ann",)") == R"({"name": "Ann"!)");
  tools.choice = THIMBLE_TOOL_CHOICE_NONE;
  CHECK(outcome_of(tools, R"({"name": "stop",)") == R"({"name": "stop"!)");
  tools.choice = THIMBLE_TOOL_CHOICE_REQUIRED;
  CHECK(outcome_of(tools, R"({"name": "A)") == R"({"name": "!)");

  tools.choice = THIMBLE_TOOL_CHOICE_AUTO;
  tools.response_schema = "true";
  tools.response_schema_bytes = 4;
  CHECK(outcome_of(tools, R"({"name": "stop", "parameters": {}})") == "|stop{}");
  CHECK(outcome_of(tools, "12") == "12");
}

TEST_CASE("Python's arguments become JSON") {
  const auto json = [](const std::string& text) { return arguments_of(THIMBLE_SYNTAX_LFM, text); };
  CHECK(json(R"((s='a"b\'c\n\\ \u00e9'))") == R"({"s":"a\"b'c\n\\ \u00e9"})");
  CHECK(json("(s=\"it's\t\x01), \")") == R"({"s":"it's\t\u0001), "})");
  CHECK(json("(v=[True, False,None, null, -1.5e3])") == R"({"v":[true,false,null,null,-1.5e3]})");
  CHECK(json(R"((v={'a': {"b": []}, 'c':1},other=2))") ==
        R"({"v":{"a":{"b":[]},"c":1},"other":2})");
  for (const char* text :
       {"(v=Nul)", "(v=nONE)", "(v=1}", "(v=[1)", "(v=[1,  2])", R"((s='\q'))", "(s=1)", "(v=\n1)"})
    CHECK_MESSAGE(json(text) == "refused", text);
}

TEST_CASE("Gemma's arguments become JSON") {
  const auto json = [](const std::string& text) {
    return arguments_of(THIMBLE_SYNTAX_FUNCTION_GEMMA, text);
  };
  CHECK(json("{s:<escape>\"a\\<<esc},\n<<escape>}") == R"({"s":"\"a\\<<esc},\n<"})");
  CHECK(json("{v:{a:[<escape><escape>,{b:None}], c: true}}") ==
        R"({"v":{"a":["",{"b":null}],"c":true}})");
  for (const char* text : {"{s:\"a\"}", "{s:<b>}", "{v:1)"})
    CHECK_MESSAGE(json(text) == "refused", text);
}

TEST_CASE("a tagged value is a string only if the schema reads it no other way") {
  const auto json = [](const std::string& key, const std::string& value) {
    return arguments_of(THIMBLE_SYNTAX_QWEN35, tagged(key, value));
  };
  CHECK(json("s", "42") == R"({"s":"42"})");
  CHECK(json("s", "[a]\n</p>\"\n") == R"({"s":"[a]\n</p>\"\n"})");
  CHECK(json("s", "") == R"({"s":""})");
  CHECK(json("v", "42") == R"({"v":42})");
  CHECK(json("v", "42 Elm") == R"({"v":"42 Elm"})");
  CHECK(json("v", "42\n7") == R"({"v":"42\n7"})");
  CHECK(json("v", "True") == R"({"v":true})");
  CHECK(json("v", "None") == R"({"v":null})");
  CHECK(json("v", "No") == R"({"v":"No"})");
  CHECK(json("v", "") == R"({"v":""})");
  CHECK(json("v", R"({"a": [1, "b"]})") == R"({"v":{"a":[1,"b"]}})");
  CHECK(arguments_of(THIMBLE_SYNTAX_QWEN35, "<parameter=s>\na</parameter>\n</function>") ==
        R"({"s":"a"})");
  const auto note = [](const std::string& key, const std::string& value) {
    return arguments_of(THIMBLE_SYNTAX_QWEN35, tagged(key, value), kHouseTools, "set.note");
  };
  CHECK(note("tag", "true") == R"({"tag":"true"})");
  CHECK(note("tag", "1.5") == R"({"tag":"1.5"})");
  CHECK(note("tag", "1234567") == R"({"tag":1234567})");
  CHECK(note("tag", "1234567a") == "refused");
  CHECK(note("at", "7") == "refused");
}

TEST_CASE("a random walk in any syntax never sticks, and each call fits its tool") {
  for (int32_t preset = 0; preset < kPresets; ++preset) {
    CompiledTools compiled(tools_of(kHouseTools, preset, THIMBLE_TOOL_CHOICE_REQUIRED));
    Choices choices(1 + preset);
    std::set<std::string> seen;
    for (int walk = 0; walk < 60; ++walk) {
      ReplyReader reader(compiled);
      while (!reader.is_whole() || choices.one_in(2)) {
        if (!reader.take_any(choices)) break;
      }
      CAPTURE(reader.bytes);
      REQUIRE(reader.is_whole());
      REQUIRE(reader.deltas_are_sound);
      REQUIRE(!reader.calls.empty());
      CHECK(reader.text.empty());
      for (const Call& call : reader.calls) {
        REQUIRE_MESSAGE((call.whole && fits_house(call)), call.arguments);
        seen.insert(call.name + call.arguments);
      }
    }
    CHECK(seen.size() > 5);
  }
}

}  // namespace
}  // namespace thimble::testing
