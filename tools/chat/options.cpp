#include "tools/chat/options.h"

#include <algorithm>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"

namespace thimble::host::chat {
namespace {

constexpr uint64_t kMostChatPixels = 2 * pictures::kMostPixels;

// JSON if it is that, and otherwise a string. As a string, Python's False would count as true.
Json parse_argument(const std::string& text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  if (const std::string excess = find_excess(text, {.nesting = 128, .values = 1 << 18});
      !excess.empty())
    fail(Exit::usage, "its value has {}", excess);
  return Json::accept(text) ? Json::parse(text) : Json(text);
}

ToolUse read_tools(const ChatFileOptions& options) {
  if (options.tools_path.empty()) return {};
  Input input(options.tools_path);
  const Json given = input.read_json();
  ToolUse tools = {.parallel = !options.single_call};
  tools.list = with_error_context(input.name(), [&] {
    if (!given.is_array() || !std::ranges::all_of(given, &Json::is_object))
      fail("{}", R"(the tools must be an array of {"type": "function", "function": {...}})");
    return options.verbatim ? given : read_tool_list(given);
  });
  const std::string choice = options.tool_choice.value_or("auto");
  const bool is_name = choice != "auto" && choice != "none" && choice != "required";
  try {
    read_tool_choice(is_name ? Json{{"name", choice}} : Json(choice), tools);
  } catch (const Failure& failure) {
    fail(Exit::usage, "--tool-choice: {}", failure.what());
  }
  return tools;
}

// An id that every template takes, for those that pair a result with its call.
Json result_messages(const std::vector<std::string>& results) {
  Json messages = Json::array();
  for (const std::string& text : results) {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", fmt::format("call{:05}", messages.size())},
                        {"content", text}});
  }
  return messages;
}

}  // namespace

void check_argument_name(std::string_view name) {
  if (name == "messages" || name == "tools")
    fail(Exit::usage, "{} is not an argument of the template, but part of the chat", name);
}

void TemplateOptions::declare(CommandLine& line) {
  line.repeatable("--template-arg", "NAME=VALUE",
                  "For the chat template, such as enable_thinking=false; may be repeated",
                  [this](const std::string& given) {
                    const size_t sign = given.find('=');
                    if (sign == 0 || sign == given.npos)
                      fail(Exit::usage, "give NAME=VALUE, such as enable_thinking=false");
                    check_argument_name(given.substr(0, sign));
                    arguments[given.substr(0, sign)] = parse_argument(given.substr(sign + 1));
                  });
}

void TemplateOptions::declare_special(CommandLine& line) {
  line.flag("--special", shows_special_tokens, "Show the control tokens that a reply has");
}

void TemplateOptions::check_against(const Composer& composer) const {
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    if (!composer.require_template("--template-arg").reads(argument.key()) &&
        !composer.find_template(/*has_tools=*/true)->reads(argument.key()))
      note("The model's chat template never reads {}.", argument.key());
  }
}

void ChatFileOptions::declare(CommandLine& line) {
  line.path("--messages", messages_path, "A whole chat: a JSON array of {role, content}");
  line.path("--tools", tools_path, "Functions to offer the model: a JSON array, as OpenAI has it");
  line.flag("--continue-final-message", continues_message,
            "The reply goes on from the last of the messages");
  line.needs({"--continue-final-message"}, "--messages");
}

void ChatFileOptions::declare_calls(CommandLine& line) {
  line.text("--tool-choice", "WHICH", tool_choice,
            "auto (default), none, required, or the name of the tool to call");
  line.flag("--no-parallel-calls", single_call, "At most one call in a reply");
  line.repeatable("--tool-result", "TEXT",
                  "With --continue: a call's result, instead of a prompt; once for each call",
                  [this](const std::string& given) { results.push_back(given); });
  line.needs({"--tool-choice", "--no-parallel-calls"}, "--tools");
}

ChatFile::ChatFile(const ChatFileOptions& options, const Composer& composer, bool no_tiles,
                   PictureLoader& loader)
    : tools(read_tools(options)), options_(options) {
  if (options.continues_message) composer.require_template("--continue-final-message");
  if (!options.results.empty()) {
    objects_ = result_messages(options.results);
    messages = parse_messages(objects_, {});
  }
  if (options.messages_path.empty()) return;

  Input input(options.messages_path);
  objects_ = input.read_json();
  const auto admit = [all_pixels = uint64_t{0}](const pictures::DecodeCost& cost) mutable {
    all_pixels += cost.pixels;
    if (all_pixels > kMostChatPixels)
      fail("the chat's pictures have over {} pixels", kMostChatPixels);
  };
  messages = with_error_context(input.name(), [&] {
    return parse_messages(objects_, {no_tiles, &loader, admit});
  });
}

Conversation ChatFile::conversation(const TemplateOptions& options) const {
  return {.messages = messages,
          .tools = options_.tools_path.empty() ? nullptr : &tools,
          .verbatim = options_.verbatim,
          .arguments = &options.arguments,
          .ending = options_.continues_message ? Ending::continued_message : Ending::reply_opening,
          .shows_special_tokens = options.shows_special_tokens};
}

}  // namespace thimble::host::chat
