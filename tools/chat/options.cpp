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

Json read_tools(const std::string& path) {
  Input input(path);
  Json tools = input.read_json();
  if (!tools.is_array() || !std::ranges::all_of(tools, &Json::is_object))
    fail("{}: {}", input.name(),
         R"(the tools must be an array of {"type": "function", "function": {...}})");
  return tools;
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

ChatFile::ChatFile(const ChatFileOptions& options, const Composer& composer, bool no_tiles,
                   PictureLoader& loader)
    : continues_message_(options.continues_message) {
  if (continues_message_) composer.require_template("--continue-final-message");
  if (!options.tools_path.empty()) {
    composer.require_template("--tools");
    tools_ = read_tools(options.tools_path);
    if (!tools_.empty() && !composer.find_template(/*has_tools=*/true)->reads("tools"))
      note("The model's chat template has no place for tools, so the model will not see them.");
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
    return parse_messages(objects_, {no_tiles, &loader, admit, /*takes_tool_results=*/true});
  });
}

Conversation ChatFile::conversation(const TemplateOptions& options) const {
  return {.messages = messages,
          .tools = tools_.is_null() ? nullptr : &tools_,
          .arguments = &options.arguments,
          .ending = continues_message_ ? Ending::continued_message : Ending::reply_opening,
          .shows_special_tokens = options.shows_special_tokens};
}

}  // namespace thimble::host::chat
