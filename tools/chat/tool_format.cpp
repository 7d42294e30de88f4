#include "tools/chat/tool_format.h"

#include <fmt/format.h>

#include <array>
#include <optional>
#include <vector>

#include "thimble/thimble.hpp"
#include "tools/chat/jinja/string_functions.h"
#include "tools/chat/sample_calls.h"
#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

using Listing = ToolFormat::Listing;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDescription = "ZqDescription";
constexpr std::string_view kAnswer = "ZqAnswer";
constexpr std::array<std::string_view, 2> kNames = {"zq_first", "zq_second"};
constexpr std::array<std::string_view, 2> kIds = {"zqcall001", "zqcall002"};
constexpr Turn kQuestion = {"user", "Hello"};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

void erase_all(std::string& text, std::string_view part) {
  for (size_t at = 0; (at = text.find(part, at)) != kNowhere;) text.erase(at, part.size());
}

// Renders short chats that offer two tools. A chat that the template refuses gives no text.
class Prober {
 public:
  explicit Prober(const Template& source) : source_(source) {
    const Json property = {{"type", "string"}, {"description", "Any"}};
    for (const std::string_view name : kNames) {
      const Json parameters = {{"type", "object"},
                               {"properties", {{kSampleKey, property}}},
                               {"required", Json::array({kSampleKey})}};
      tools_.push_back(
          {{"type", "function"},
           {"function",
            {{"name", name}, {"description", kDescription}, {"parameters", parameters}}}});
    }
  }

  Listing find_listing() {
    if (contains(render({kQuestion}), kDescription)) return Listing::tools_variable;
    const Turn system = {.role = "system", .text = "Hello", .tools = kDescription};
    if (contains(render({system, kQuestion}), kDescription)) return Listing::system_key;
    inputs_.tools_variable = "xml_tools";
    return contains(render({kQuestion}), kDescription) ? Listing::xml_tools_variable
                                                       : Listing::plain_prompt;
  }

  std::string render_answer() const { return render({kQuestion, {"assistant", kAnswer}}); }

  std::string render_calls(size_t count) const {
    const SampleCalls calls = sample(count);
    return render({kQuestion, calls.turn()});
  }

  bool shows_results() const {
    const SampleCalls calls = sample(1);
    const Json object = {
        {"role", "tool"}, {"content", kAnswer}, {"name", kNames[0]}, {"tool_call_id", kIds[0]}};
    const Message result = {.object = &object};
    return contains(
        render({kQuestion, calls.turn(), {.role = "tool", .text = kAnswer, .message = &result}}),
        kAnswer);
  }

 private:
  static SampleCalls sample(size_t count) {
    std::vector<SampleCalls::Call> calls;
    calls.reserve(count);
    for (size_t at = 0; at < count; ++at) calls.push_back({kIds[at], kNames[at]});
    return SampleCalls(calls);
  }

  std::string render(std::initializer_list<Turn> turns) const {
    try {
      return source_.render(turns, /*opens_reply=*/false, inputs_).text;
    } catch (const Failure&) {
      return "";
    }
  }

  const Template& source_;
  Json tools_ = Json::array();
  TemplateInputs inputs_ = {.tools = &tools_, .are_samples = true};
};

// The text of the sample's arguments, which also says what dialect they are in. Empty for none.
std::string find_arguments(std::string_view calls, CallSyntax& syntax) {
  const std::string bare_opening = fmt::format("{{{}:", kSampleKey);
  if (const size_t at = calls.find(bare_opening); at != kNowhere) {
    const std::string_view rest = calls.substr(at + bare_opening.size());
    syntax.quote = rest.substr(0, rest.find(kSampleValue));
  }
  constexpr std::array<std::pair<thimble_dialect, std::string_view>, 6> kSpellings = {{
      {THIMBLE_DIALECT_JSON, R"({{"{0}": "{1}"}})"},
      {THIMBLE_DIALECT_JSON, R"({{"{0}":"{1}"}})"},
      {THIMBLE_DIALECT_PYTHON, R"(({0}="{1}"))"},
      {THIMBLE_DIALECT_PYTHON, "({0}='{1}')"},
      {THIMBLE_DIALECT_TAGS, "<parameter={0}>\n{1}\n</parameter>\n</function>"},
      {THIMBLE_DIALECT_BARE, "{{{0}:{2}{1}{2}}}"},
  }};
  for (const auto& [dialect, pattern] : kSpellings) {
    std::string spelling =
        fmt::format(fmt::runtime(pattern), kSampleKey, kSampleValue, syntax.quote);
    syntax.dialect = dialect;
    if (contains(calls, spelling) && (dialect != THIMBLE_DIALECT_BARE || !syntax.quote.empty()))
      return spelling;
  }
  return "";
}

// What a model writes where it could have answered. Empty if it would have to open its turn in
// some other way.
std::string cut_out_calls(std::string_view with_calls, std::string_view with_answer,
                          const ReasoningTags& reasoning) {
  const size_t answer = with_answer.find(kAnswer);
  if (answer == kNowhere) return "";
  // The two may part in the middle of a tag.
  size_t start = std::min(common_prefix_bytes(with_calls, with_answer), answer);
  if (start < answer && start > 0 && with_answer[start - 1] == '<') --start;
  const auto after_reasoning = [&reasoning](std::string_view text) {
    for (const std::string_view tag : {reasoning.opening, reasoning.closing}) {
      text = jinja::without_leading_space(text);
      if (text.starts_with(tag)) text.remove_prefix(tag.size());
    }
    return jinja::without_leading_space(text);
  };
  if (!after_reasoning(with_answer.substr(start, answer - start)).empty()) return "";
  std::string calls(after_reasoning(with_calls.substr(start)));

  // Some end a turn of calls with a tag of its own.
  const std::string_view turn_end = with_answer.substr(answer + kAnswer.size());
  calls.resize(calls.ends_with(turn_end) ? calls.size() - turn_end.size()
                                         : std::min(calls.rfind('<'), calls.size()));
  const std::string_view first_end = jinja::without_leading_space(turn_end);
  if (!first_end.empty() && calls.starts_with(jinja::without_trailing_space(first_end))) return "";
  // Ids are the client's, and the model writes a call well enough without one.
  for (const std::string_view id : kIds) {
    erase_all(calls, fmt::format(R"(, "id": "{}")", id));
    erase_all(calls, fmt::format("[CALL_ID]{}", id));
  }
  return calls;
}

// Takes the text up to a part, and the part. Nothing if it is not there.
std::optional<std::string> take_until(std::string_view& text, std::string_view part) {
  const size_t at = text.find(part);
  if (at == kNowhere) return std::nullopt;
  std::string taken(text.substr(0, at));
  text.remove_prefix(at + part.size());
  return taken;
}

// The marker is the opening's first tag, or else its first key.
void split_opening(std::string_view opening, CallSyntax& syntax) {
  syntax.marker_leads = !opening.starts_with('<') && !opening.starts_with('[');
  const size_t end =
      syntax.marker_leads ? opening.find(':') : opening.find(opening.starts_with('<') ? '>' : ']');
  syntax.marker = opening.substr(0, end == kNowhere || syntax.marker_leads ? end : end + 1);
  syntax.before_name = opening.substr(syntax.marker.size());
}

bool can_be_held(const CallSyntax& syntax) {
  // Anything of the sample's would differ from call to call.
  if (contains(
          syntax.marker + syntax.before_name + syntax.after_name + syntax.between + syntax.closing,
          "zq"))
    return false;
  // The library checks a syntax wherever it takes one, and this call costs the least.
  constexpr std::string_view kList = R"([{"name": "a"}])";
  const thimble_call_syntax borrowed = syntax.borrow();
  const thimble_tools tools = {.struct_size = sizeof(thimble_tools),
                               .list = kList.data(),
                               .list_bytes = kList.size(),
                               .syntax = &borrowed};
  std::array<char, 2048> prompt{};
  size_t bytes = 0;
  return api::ok(thimble_write_tools_prompt(&tools, prompt.data(), prompt.size(), &bytes));
}

// From the text of one call and of two. A template may refuse the second, or leave it out.
std::optional<CallSyntax> read_syntax(std::string_view one, std::string_view two) {
  CallSyntax syntax;
  const std::string arguments = find_arguments(one, syntax);
  const auto opening = take_until(one, kNames[0]);
  const auto after_name = take_until(one, arguments);
  if (arguments.empty() || !opening || !after_name) return std::nullopt;
  split_opening(*opening, syntax);
  syntax.after_name = *after_name;
  syntax.closing = one;
  if (take_until(two, arguments) && contains(two, kNames[1])) {
    syntax.between = *take_until(two, kNames[1]);
    if (two != syntax.after_name + arguments + syntax.closing) return std::nullopt;
  }
  return can_be_held(syntax) ? std::optional(syntax) : std::nullopt;
}

// For the templates that list tools and cannot write a call. Each is known by what it spells.
std::optional<CallSyntax> look_up_syntax(std::string_view source_text) {
  if (contains(source_text, "<tool_call>")) return CallSyntax::preset(THIMBLE_SYNTAX_HERMES);
  if (contains(source_text, "List of tools: ")) return CallSyntax::preset(THIMBLE_SYNTAX_LFM);
  CallSyntax syntax = CallSyntax::preset(THIMBLE_SYNTAX_PHI4);
  if (contains(source_text, "<|/tool|>")) return syntax;
  syntax.closing = "}]";  // Granite 3.
  return contains(source_text, "<|tool_call|>") ? std::optional(syntax) : std::nullopt;
}

}  // namespace

ToolFormat find_tool_format(const Template& source, std::string_view source_text) {
  if (!contains(source_text, "tools")) return {};
  Prober prober(source);
  const Listing listing = prober.find_listing();
  if (listing == Listing::plain_prompt) return {};

  const std::string one = prober.render_calls(1);
  const bool writes_calls = contains(one, kSampleValue);
  const std::string answer = prober.render_answer();
  const auto cut = [&](std::string_view with_calls) {
    return cut_out_calls(with_calls, answer, source.reasoning_tags());
  };
  const std::optional<CallSyntax> syntax = writes_calls
                                               ? read_syntax(cut(one), cut(prober.render_calls(2)))
                                               : look_up_syntax(source_text);
  if (!syntax) return {};
  // Phi-4-mini's template would make the role into the tag that opens its list.
  return {*syntax, listing, writes_calls, listing != Listing::system_key && prober.shows_results()};
}

}  // namespace thimble::host::chat
