#include "tools/chat/messages.h"

#include "thimble/thimble.hpp"
#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

// Nothing is ever fetched, so a URL has to hold the picture itself.
std::vector<uint8_t> decode_data_url(std::string_view url) {
  constexpr std::string_view kMark = ";base64,";
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const size_t mark = url.find(kMark);
  if (!url.starts_with("data:") || mark == url.npos)
    fail("nothing is fetched, so a picture's URL must be like data:image/png;base64,...");
  std::vector<uint8_t> bytes;
  bytes.reserve(url.size() / 4 * 3);
  uint32_t bits = 0;
  uint32_t bit_count = 0;
  for (const char digit : url.substr(mark + kMark.size())) {
    if (digit == '=' || digit == '\n' || digit == '\r') continue;
    const size_t value = kDigits.find(digit);
    if (value == kDigits.npos) fail("the picture's data is not base64");
    bits = bits << 6 | static_cast<uint32_t>(value);
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes.push_back(static_cast<uint8_t>(bits >> bit_count));
  }
  return bytes;
}

void add_part(Message& message, const Json& part, const MessageRules& rules) {
  const Json& type = member(part, "type");
  const Json& text = member(part, "text");
  const Json& url = member(member(part, "image_url"), "url");
  const Json& path = member(part, "path");
  const auto add = [&](auto picture) {
    if (message.role != THIMBLE_ROLE_USER) fail("only a user shows pictures");
    message.images.add(std::move(picture), message.text.size(),
                       rules.no_tiles || member(member(part, "image_url"), "detail") == "low");
  };
  if (type == "text" && text.is_string()) {
    message.text += text.get_ref<const std::string&>();
  } else if (type == "image_url" && url.is_string()) {
    constexpr const char* kName = "the picture";
    std::vector<uint8_t> bytes = decode_data_url(url.get_ref<const std::string&>());
    if (rules.loader != nullptr) {
      add(rules.loader->add_encoded(std::move(bytes), kName, rules.admit));
    } else {
      add(pictures::decode_picture(bytes, kName, rules.admit));
    }
  } else if (type == "image" && path.is_string() && rules.loader != nullptr) {
    add(rules.loader->add_file(path.get<std::string>(), rules.admit));
  } else {
    fail("{}", R"(each part must be {"type": "text", "text": "..."} or )"
               R"({"type": "image_url", "image_url": {"url": "data:..."}})");
  }
}

Message parse_message(const Json& object, const MessageRules& rules) {
  const Json& role = member(object, "role");
  Message message = {.role = parse_role(role.is_string() ? role.get<std::string>() : ""),
                     .object = &object};
  const Json& content = member(object, "content");
  if (content.is_string()) {
    message.text = content.get<std::string>();
  } else if (content.is_array()) {
    for (const Json& part : content) add_part(message, part, rules);
  } else if (!content.is_null() || message.role != THIMBLE_ROLE_ASSISTANT) {
    fail("the content must be a string or an array of parts");
  }
  return message;
}

}  // namespace

thimble_role parse_role(std::string_view name) {
  if (name == "user" || name == "tool") return THIMBLE_ROLE_USER;
  if (name == "assistant") return THIMBLE_ROLE_ASSISTANT;
  if (name == "system" || name == "developer") return THIMBLE_ROLE_SYSTEM;
  fail("the role must be system, user, assistant or tool");
}

std::string_view Message::role_name() const {
  if (object != nullptr) return member(*object, "role").get_ref<const std::string&>();
  return role == THIMBLE_ROLE_USER ? "user" : role == THIMBLE_ROLE_SYSTEM ? "system" : "assistant";
}

const Json& Message::calls() const {
  static const Json none;
  return object != nullptr && role == THIMBLE_ROLE_ASSISTANT ? member(*object, "tool_calls") : none;
}

Json parse_call_arguments(std::string_view text) {
  constexpr JsonLimits kLimits = {.nesting = 128, .values = 1 << 18, .members = 1024};
  if (text.empty()) return Json::object();
  if (!find_excess(text, kLimits).empty()) return nullptr;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

std::vector<Message> parse_messages(const Json& array, const MessageRules& rules) {
  if (!array.is_array() || array.empty())
    fail("the messages must be an array of at least one {{role, content}}");
  std::vector<Message> messages;
  for (const Json& message : array) {
    try {
      messages.push_back(parse_message(message, rules));
    } catch (const Failure& error) {
      fail("messages[{}]: {}", messages.size(), error.what());
    }
  }
  return messages;
}

std::vector<thimble_message> borrow(std::span<const Message> messages) {
  std::vector<thimble_message> borrowed;
  borrowed.reserve(messages.size());
  for (const Message& message : messages) {
    borrowed.push_back(message.images.with(message.role, api::text(message.text)));
  }
  return borrowed;
}

}  // namespace thimble::host::chat
