#include "tools/cli/messages.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "thimble/thimble.hpp"
#include "tools/cli/failure.h"
#include "tools/cli/input.h"

namespace thimble::cli {
namespace {

using nlohmann::json;

Failure fault(size_t index, const char* rule) {
  return {Exit::bad_input, fmt::format("messages[{}]: {}", index, rule)};
}

// Null if the value is no object, or lacks the key.
const json& member(const json& value, const char* key) {
  static const json null;
  return value.contains(key) ? value[key] : null;
}

thimble_role parse_role(const json& role, size_t index) {
  if (role == "user") return THIMBLE_ROLE_USER;
  if (role == "assistant") return THIMBLE_ROLE_ASSISTANT;
  if (role == "system" || role == "developer") return THIMBLE_ROLE_SYSTEM;
  throw fault(index, "the role must be system, user or assistant");
}

std::string parse_content(const json& content, size_t index) {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) throw fault(index, "the content must be a string or an array of parts");
  std::string text;
  for (const json& part : content) {
    if (member(part, "type") != "text" || !member(part, "text").is_string()) {
      throw fault(index, R"(each part must be {"type": "text", "text": "..."})");
    }
    text += part["text"].get_ref<const std::string&>();
  }
  return text;
}

}  // namespace

std::vector<Message> parse_messages(const json& array) {
  if (!array.is_array() || array.empty()) {
    throw Failure(Exit::bad_input, "the messages must be an array of at least one {role, content}");
  }
  std::vector<Message> messages;
  for (const json& message : array) {
    const size_t index = messages.size();
    messages.push_back({parse_role(member(message, "role"), index),
                        parse_content(member(message, "content"), index)});
  }
  return messages;
}

std::vector<Message> read_messages(const std::string& path) {
  Input input(path, Input::Mode::text);
  const std::string text = input.read_all();
  try {
    return parse_messages(json::parse(text));
  } catch (const json::parse_error& error) {
    throw Failure(Exit::bad_input,
                  fmt::format("{} is not JSON: look at byte {}", input.name(), error.byte));
  } catch (const json::out_of_range&) {
    throw Failure(Exit::bad_input, input.name() + " holds a number that is too large");
  } catch (const Failure& failure) {
    throw Failure(failure.exit(), input.name() + ": " + failure.what());
  }
}

std::vector<thimble_message> borrow(std::span<const Message> messages) {
  std::vector<thimble_message> borrowed;
  borrowed.reserve(messages.size());
  for (const Message& message : messages) {
    borrowed.push_back({message.role, api::text(message.text)});
  }
  return borrowed;
}

}  // namespace thimble::cli
