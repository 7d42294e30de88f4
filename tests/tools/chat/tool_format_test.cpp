#include "tools/chat/tool_format.h"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <string>

namespace thimble::testing {
namespace {

using host::Json;
using host::chat::CallSyntax;
using host::chat::ToolFormat;
using Listing = ToolFormat::Listing;

ToolFormat format_of_source(const std::string& source) {
  return find_tool_format(host::chat::Template(source, Json::object()), source);
}

// Of a template that writes each call, `f`, in this way.
ToolFormat format_of(std::string_view call, std::string_view opening = "",
                     std::string_view closing = "", std::string_view turn_end = "<|end|>") {
  return format_of_source(fmt::format(
      "{{{{ tools | tojson }}}}{{% for m in messages %}}<|{{{{ m.role }}}}|>{{{{ m.content }}}}"
      "{{% if m.tool_calls %}}{}{{% for c in m.tool_calls %}}{{% set f = c.function %}}{}"
      "{{% endfor %}}{}{}{{% else %}}<|end|>{{% endif %}}{{% endfor %}}",
      opening, call, closing, turn_end));
}

std::string spelling(const CallSyntax& syntax) {
  return fmt::format("{} {} |{}|{}|{}|{}|{}|{}|", syntax.dialect, syntax.marker_leads,
                     syntax.marker, syntax.before_name, syntax.after_name, syntax.between,
                     syntax.closing, syntax.quote);
}

void check_syntax(const ToolFormat& format, thimble_syntax_preset preset) {
  CHECK(format.listing != Listing::plain_prompt);
  CHECK(spelling(format.syntax) == spelling(CallSyntax::preset(preset)));
}

void check_plain(const ToolFormat& format) {
  CHECK(format.listing == Listing::plain_prompt);
  CHECK_FALSE(format.template_writes_calls);
  CHECK(spelling(format.syntax) == spelling(CallSyntax::plain()));
}

constexpr std::string_view kObject =
    R"({"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }})";

TEST_CASE("a syntax of JSON is read off the calls that a template writes") {
  const std::string tagged = fmt::format("<tool_call>\n{}}}\n</tool_call>", kObject);
  const std::string hermes = "{{ '\n' if not loop.first }}" + tagged;
  check_syntax(format_of(hermes), THIMBLE_SYNTAX_HERMES);
  check_syntax(format_of(hermes, "<think>\n\n</think>\n\n"), THIMBLE_SYNTAX_HERMES);
  check_syntax(format_of(hermes, "", "", "<|await|>\n"), THIMBLE_SYNTAX_HERMES);
  check_syntax(format_of(fmt::format(R"({}, "id": "{{{{ c.id }}}}"}}{})", kObject,
                                     "{{ ', ' if not loop.last }}"),
                         "[TOOL_CALLS][", "]"),
               THIMBLE_SYNTAX_MISTRAL);
  check_syntax(
      format_of("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}"),
      THIMBLE_SYNTAX_MINISTRAL);
  check_syntax(format_of("{{ raise_exception('One only') if not loop.first }}"
                         R"({"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}})"),
               THIMBLE_SYNTAX_LLAMA3);
}

TEST_CASE("so is one of each other dialect") {
  const auto each = [](std::string_view argument) {
    return fmt::format("{{% for k, v in f.arguments.items() %}}{}{{% endfor %}}", argument);
  };
  check_syntax(
      format_of("{{ f.name }}(" + each("{{ k }}='{{ v }}'") + "){{ ', ' if not loop.last }}",
                "<|tool_call_start|>[", "]<|tool_call_end|>"),
      THIMBLE_SYNTAX_LFM);
  check_syntax(
      format_of("{{ '\n' if not loop.first }}<tool_call>\n<function={{ f.name }}{{ '>\n' }}" +
                each("<parameter={{ k }}>\n{{ v }}\n</parameter>{{ '\n' }}") +
                "</function>\n</tool_call>"),
      THIMBLE_SYNTAX_QWEN35);
  check_syntax(format_of("<|tool_call>call:{{ f.name }}{{ '{' }}" +
                         each(R"({{ k }}:<|"|>{{ v }}<|"|>)") + "}<tool_call|>"),
               THIMBLE_SYNTAX_GEMMA4);
}

TEST_CASE("calls that the library cannot hold get the plain prompt") {
  const std::string arguments = "{{ f.arguments | tojson }}";
  check_plain(format_of("<call>{{ f.name }} {{ f.arguments | dictsort }}</call>"));
  check_plain(format_of("<call>{{ f.name }}:{{ loop.index }}" + arguments + "</call>"));
  check_plain(format_of("<call>{{ c.id }} {{ f.name }}" + arguments + "</call>"));
  check_plain(format_of("<call>" + arguments + "</call>"));
  check_plain(format_of("{{ f.name }}" + arguments));
  check_plain(format_of("<call>{{ f.name }}_with" + arguments));
  check_plain(format_of("<|end|><call>{{ f.name }}" + arguments));
  check_plain(format_of("<call>" + std::string(100, '-') + "{{ f.name }}" + arguments));
}

TEST_CASE("a template that only lists tools is known by what it spells") {
  const std::string turns = "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}";
  check_plain(format_of_source(turns));
  check_plain(format_of_source("{{ tools }}" + turns));
  check_plain(format_of_source("{# tools #}<tool_call>" + turns));
  check_syntax(format_of_source("List of tools: {{ tools }}" + turns), THIMBLE_SYNTAX_LFM);
  CHECK(format_of_source("<|tool_call|>{{ tools }}" + turns).syntax.closing == "}]");

  const ToolFormat xml = format_of_source("<tool_call>{{ xml_tools }}" + turns);
  check_syntax(xml, THIMBLE_SYNTAX_HERMES);
  CHECK(xml.listing == Listing::xml_tools_variable);
  CHECK((xml.template_writes_results && !xml.template_writes_calls));

  const ToolFormat phi = format_of_source("{{ messages[0].tools }}<|/tool|>" + turns);
  check_syntax(phi, THIMBLE_SYNTAX_PHI4);
  CHECK(phi.listing == Listing::system_key);
  CHECK_FALSE(phi.template_writes_results);
}

TEST_CASE("calls are written as a model writes them") {
  const Json calls = Json::parse(R"([
    {"function": {"name": "a", "arguments": "{\"x\":[true,null],\"y\":{\"z\":\"é\"}}"}},
    {"function": {"name": "b"}}, {"function": {"name": "c", "arguments": "{cut"}}])");
  const auto written = [&calls](thimble_syntax_preset preset) {
    host::chat::Rendering text;
    CallSyntax::preset(preset).write(calls, host::chat::Origin::outside, text);
    return text.text;
  };
  CHECK(written(THIMBLE_SYNTAX_LFM) ==
        R"(<|tool_call_start|>[a(x=[True, None], y={"z": "é"}), b(), c{cut]<|tool_call_end|>)");
  CHECK(written(THIMBLE_SYNTAX_LLAMA3) ==
        R"({"name": "a", "parameters": {"x": [true, null], "y": {"z": "é"}}})"
        "\n"
        R"({"name": "b", "parameters": {}})"
        "\n"
        R"({"name": "c", "parameters": {cut})");
  CHECK(written(THIMBLE_SYNTAX_GEMMA4) == written(THIMBLE_SYNTAX_SMOLLM2));
}

}  // namespace
}  // namespace thimble::testing
