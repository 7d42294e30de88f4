#include "tools/serve/requests/responses_input.h"

#include <initializer_list>
#include <utility>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

constexpr uint64_t kBytesPerItem = 1 << 10;  // Of a message, a call or a part, without its texts.

// An object that grows copies all that it holds. So each is made with its keys, and filled later.
Json object_with(std::initializer_list<const char*> keys) {
  Json object = Json::object();
  for (const char* key : keys) object[key] = nullptr;
  return object;
}

Json take(Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? Json() : std::move(*found);
}

Json take_string(Json& object, const char* key) {
  Json text = take(object, key);
  if (!text.is_string()) fail("{} must be a string", key);
  return text;
}

Json text_part(Json text) {
  Json part = object_with({"type", "text"});
  part["type"] = "text";
  part["text"] = std::move(text);
  return part;
}

Json take_part(Json& given) {
  const Json& type = member(given, "type");
  if (type == "input_text" || type == "output_text" || type == "text")
    return text_part(take_string(given, "text"));
  if (type == "refusal") return text_part(take_string(given, "refusal"));
  if (type != "input_image")
    fail("each part's type must be input_text, output_text or input_image");
  if (!member(given, "file_id").is_null())
    fail("file_id is not supported, since no file is stored");
  Json part = {{"type", "image_url"}, {"image_url", object_with({"url", "detail"})}};
  part["image_url"]["url"] = take_string(given, "image_url");
  part["image_url"]["detail"] = take(given, "detail");
  return part;
}

Json take_content(Json& item, const char* key) {
  Json content = take(item, key);
  if (content.is_string()) return content;
  if (!content.is_array()) fail("{} must be a string or an array of parts", key);
  for (Json& part : content) part = take_part(part);
  return content;
}

std::string join_texts(const Json& parts) {
  std::string text;
  for (const Json& part : parts) {
    if (!member(part, "text").is_string()) fail("each part of reasoning must have a text");
    if (!text.empty()) text += "\n\n";
    text += member(part, "text").get_ref<const std::string&>();
  }
  return text;
}

// The items of one reply become one message: its reasoning, its text and its calls.
class MessageList {
 public:
  void add_message(Json role, Json content) {
    Json& message = messages_.emplace_back(object_with({"role", "content"}));
    message["role"] = std::move(role);
    message["content"] = std::move(content);
  }

  void add_item(Json& item) {
    const Json& type = member(item, "type");
    if (type == "message" || (type.is_null() && item.contains("role"))) return add_text(item);
    if (type == "function_call") return add_call(item);
    if (type == "function_call_output") return add_result(item);
    if (type == "reasoning") return add_reasoning(item);
    if (type == "item_reference" || (type.is_null() && item.contains("id")))
      fail("item_reference is not supported, since no response is stored; send the item itself");
    fail("its type must be message, function_call, function_call_output or reasoning");
  }

  Json messages() && { return std::move(messages_); }

 private:
  bool ends_with(const char* role) const {
    return !messages_.empty() && member(messages_.back(), "role") == role;
  }

  // The reply that is being put together. If it has this key already, another starts.
  Json& reply(const char* vacant_key = nullptr) {
    if (!ends_with("assistant") ||
        (vacant_key != nullptr && !member(messages_.back(), vacant_key).is_null())) {
      messages_.push_back(object_with({"role", "content", "reasoning_content", "tool_calls"}));
      messages_.back()["role"] = "assistant";
    }
    return messages_.back();
  }

  void add_text(Json& item) {
    Json role = take(item, "role");
    Json content = take_content(item, "content");
    const bool instructs = role == "system" || role == "developer";
    if (role == "assistant") {
      reply("content")["content"] = std::move(content);
    } else if (instructs && messages_.size() == 1 && ends_with("system")) {
      extend_instructions(std::move(content));
    } else if (instructs || role == "user") {
      add_message(std::move(role), std::move(content));
    } else {
      fail("the role must be system, developer, user or assistant");
    }
  }

  // Many templates have a place for only one system message.
  void extend_instructions(Json more) {
    Json& parts = messages_.back()["content"];
    const auto to_parts = [](Json& content) {
      if (content.is_array()) return;
      Json part = text_part(std::move(content));
      (content = Json::array()).push_back(std::move(part));
    };
    to_parts(parts);
    to_parts(more);
    parts.push_back(text_part("\n\n"));
    for (Json& part : more) parts.push_back(std::move(part));
  }

  void add_call(Json& item) {
    Json call = {
        {"id", nullptr}, {"type", "function"}, {"function", object_with({"name", "arguments"})}};
    call["id"] = take_string(item, "call_id");
    for (const char* key : {"name", "arguments"}) call["function"][key] = take_string(item, key);
    reply()["tool_calls"].push_back(std::move(call));
  }

  void add_result(Json& item) {
    Json& message = messages_.emplace_back(object_with({"role", "tool_call_id", "content"}));
    message["role"] = "tool";
    message["tool_call_id"] = take_string(item, "call_id");
    message["content"] = take_content(item, "output");
  }

  // A client may send back only a summary, or nothing that can be read.
  void add_reasoning(const Json& item) {
    std::string text = join_texts(member(item, "content"));
    if (text.empty()) text = join_texts(member(item, "summary"));
    if (!text.empty()) reply("reasoning_content")["reasoning_content"] = std::move(text);
  }

  Json messages_ = Json::array();
};

}  // namespace

uint64_t translation_bytes(const Json& body) {
  uint64_t bytes = 2 * kBytesPerItem + string_bytes(member(body, "instructions"));
  for (const Json& item : member(body, "input")) {
    bytes += kBytesPerItem * (1 + member(item, "content").size() + member(item, "output").size());
    // It is joined in a string that doubles.
    if (member(item, "type") == "reasoning") bytes += 3 * least_text_bytes(item);
  }
  return bytes;
}

Json take_messages(Json& body) {
  MessageList list;
  const Json& instructions = member(body, "instructions");
  if (!instructions.is_null() && !instructions.is_string())
    refuse("instructions", "must be a string");
  if (string_bytes(instructions) > 0) list.add_message("system", instructions);

  Json input = take(body, "input");
  if (input.is_string()) {
    list.add_message("user", std::move(input));
  } else if (input.is_array()) {
    size_t index = 0;
    blaming("input", [&] {
      for (Json& item : input)
        with_error_context(fmt::format("input[{}]", index++), [&] { list.add_item(item); });
    });
  } else if (!input.is_null()) {
    refuse("input", "must be a string or an array of items");
  }
  Json messages = std::move(list).messages();
  if (messages.empty()) refuse("input", "must hold a message");
  return messages;
}

}  // namespace thimble::host::serve
