// The compiler of tools, and the reader of replies that call them.
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"
#include "tests/runtime/tool_calls/house.h"

namespace thimble::testing {
namespace {

bool is_json_object(const std::string& text) {
  try {
    return nlohmann::json::parse(text).is_object();
  } catch (const nlohmann::json::out_of_range&) {
    return true;  // A schema may ask for a constant that no double holds.
  } catch (const nlohmann::json::parse_error&) {
    return false;
  }
}

// A dialect may be unable to spell what a schema demands, so only JSON must never stick.
void call_any_tools(Input input) {
  Choices choices(input);
  const uint32_t choice = choices.below(256);
  thimble_tools tools = tools_of(as_text(choices.rest()), static_cast<int32_t>(choice % kPresets),
                                 THIMBLE_TOOL_CHOICE_REQUIRED);
  tools.lenient = choice >= 128;
  std::array<char, 512> prompt{};
  size_t prompt_bytes = 0;
  worked(thimble_write_tools_prompt(&tools, prompt.data(), prompt.size(), &prompt_bytes));
  const CompiledTools roomy(tools);
  if (!worked(roomy.status)) return;
  expect(prompt_bytes > 0, "tools that compile have a prompt");
  CompiledTools exact(tools, roomy.report.schema_bytes);
  expect(worked(exact.status), "the bytes that it reports are enough");

  Choices bytes(1 + choice);
  ReplyReader reader(exact);
  while (reader.bytes.size() < 160) {
    if (reader.take_any(bytes)) continue;
    expect(reader.is_whole() || tools.syntax->dialect != THIMBLE_DIALECT_JSON,
           "a reply can always go on, or end");
    break;
  }
  expect(reader.deltas_are_sound, "the deltas make up the calls");
  for (const Call& call : reader.calls)
    expect(!call.whole || is_json_object(call.arguments), "a whole call's arguments are an object");
}

Seeds make_tool_lists() {
  Seeds seeds;
  for (const size_t preset :
       {THIMBLE_SYNTAX_HERMES, THIMBLE_SYNTAX_LFM, THIMBLE_SYNTAX_QWEN35, THIMBLE_SYNTAX_GEMMA4}) {
    seeds.push_back(choosing(preset, kHouseTools));
    seeds.push_back(choosing(preset, R"([{"name":"f","strict":false,"parameters":{"properties":{
        "a=b:c>":{"$ref":"#"},"e":{"enum":[[1,{"k":"<"}],1.5]}},"additionalProperties":true}}])"));
  }
  return seeds;
}

// The input's bytes are taken where they may be, and the reply is then finished at random.
void read_any_reply(Input input) {
  Choices choices(input);
  thimble_tools tools = tools_of(kHouseTools, static_cast<int32_t>(choices.below(kPresets)));
  constexpr std::string_view kResponse = R"({"items":{"maxLength":3},"maxItems":3})";
  if (choices.one_in(4)) {
    tools.response_schema = kResponse.data();
    tools.response_schema_bytes = kResponse.size();
  }
  CompiledTools compiled(tools);
  ReplyReader reader(compiled);
  for (const char byte : as_text(choices.rest())) reader.take({&byte, 1});
  for (Choices bytes(static_cast<uint32_t>(input.size())); !reader.is_whole();)
    expect(reader.take_any(bytes), "a reply can always go on, or end");
  reader.flush();

  expect(reader.deltas_are_sound, "the deltas make up the calls");
  for (const Call& call : reader.calls)
    expect(call.whole && fits_house(call), "a call fits its tool");
  if (tools.response_schema == nullptr) {
    expect(
        reader.calls.empty() ? reader.bytes == reader.text : reader.bytes.starts_with(reader.text),
        "text before a call is kept");
  } else {
    expect(reader.calls.empty() ? nlohmann::json::accept(reader.text) : reader.text.empty(),
           "a reply is calls or the response");
  }
}

Seeds make_calling_replies() {
  const std::array<std::pair<size_t, std::string>, 6> replies = {{
      {THIMBLE_SYNTAX_LLAMA3, R"( {"name": "set", "parameters": {"on": true)"},
      {THIMBLE_SYNTAX_HERMES,
       "So <tool <tool_call>\n{\"name\": \"set\", \"arguments\": {\"room\": \"é\"}}\n</tool_call>"},
      {THIMBLE_SYNTAX_MISTRAL, R"([TOOL_CALLS][{"name": "stop", "arguments": {}}, {"name": "set)"},
      {THIMBLE_SYNTAX_LFM,
       R"(<|tool_call_start|>[set.note(text='\'\u00e9', tag=None, at=[{'k': True}]), stop()])"},
      {THIMBLE_SYNTAX_QWEN35,
       "<tool_call>\n<function=set.note>\n<parameter=text>\n\n</p\n</"
       "parameter>\n<parameter=tag>\n12"
       "\n</parameter>\n<parameter=at>\n[{\"k\": \"a\"}]\n</parameter>\n</function>"},
      {THIMBLE_SYNTAX_GEMMA4, R"(<|tool_call>call:set{room:<|"|>a<b<|"|>,level:-5}<tool_call|>)"},
  }};
  Seeds seeds;
  for (const auto& [preset, reply] : replies) {
    for (const size_t responds : {0, 3})
      seeds.push_back(choosing(preset, choosing(responds, reply)));
  }
  return seeds;
}

}  // namespace

std::vector<Target> tool_targets() {
  return {{"tools", call_any_tools, make_tool_lists, Form::json},
          {"calls", read_any_reply, make_calling_replies}};
}

}  // namespace thimble::testing
