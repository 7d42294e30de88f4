#include "tools/chat/turn_list.h"

#include <algorithm>
#include <utility>

#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

using Listing = ToolFormat::Listing;

// Some templates insist that the roles alternate, so this stands between two turns of the user's.
constexpr std::string_view kAcknowledgement = "OK.";

// For the library's calls that measure a text, and then write it.
std::string measured_text(const auto& write) {
  size_t bytes = 0;
  if (const api::Status status = write(nullptr, 0, &bytes); status.code != THIMBLE_ERROR_LIMIT)
    check(status);
  std::string text(bytes, '\0');
  check(write(text.data(), text.size(), &bytes));
  return text;
}

std::string plain_prompt(const Json& list, const CallSyntax& syntax) {
  const std::string text = to_text(list);
  const thimble_call_syntax borrowed = syntax.borrow();
  const thimble_tools tools = {.struct_size = sizeof(thimble_tools),
                               .list = text.data(),
                               .list_bytes = text.size(),
                               .syntax = &borrowed};
  return measured_text([&tools](char* out, size_t capacity, size_t* bytes) {
    return thimble_write_tools_prompt(&tools, out, capacity, bytes);
  });
}

void check_calls(const Json& calls) {
  const auto is_named = [](const Json& call) {
    return member(member(call, "function"), "name").is_string();
  };
  if (!calls.is_null() && (!calls.is_array() || !std::ranges::all_of(calls, is_named)))
    fail("{}", R"(tool_calls must be an array of {"function": {"name": "...", "arguments": ...}})");
}

}  // namespace

TurnList::TurnList(const Conversation& chat, const ToolFormat& format, bool takes_system)
    : chat_(chat), format_(format), template_writes_calls_(format.template_writes_calls) {
  const std::span messages = chat.messages;
  size_t last_reply = messages.size();  // The assistant's latest message, but for a final one.
  for (size_t at = 0; at < messages.size(); ++at) {
    if (messages[at].role == THIMBLE_ROLE_ASSISTANT && at + 1 < messages.size() &&
        !chat.follows_reply)
      last_reply = at;
    if (chat.verbatim && template_writes_calls_) continue;
    with_error_context(fmt::format("messages[{}]", at), [&] { check_calls(messages[at].calls()); });
    if (messages[at].calls().size() > 1 && !format.syntax.takes_several())
      template_writes_calls_ = false;
  }

  turns_.reserve(messages.size());
  bool opening = !chat.follows_reply || chat.lists_tools();
  if (opening && chat.earlier_system != nullptr)
    turns_.push_back({"system", chat.earlier_system->text, kSystemOrigin});
  for (size_t at = 0; at < messages.size(); ++at) {
    opening = opening && messages[at].role == THIMBLE_ROLE_SYSTEM;
    const bool continued = at + 1 == messages.size() && chat.ending == Ending::continued_message;
    add_message(messages[at], continued          ? kContinuedOrigin
                              : opening          ? kSystemOrigin
                              : at == last_reply ? kReplyOrigin
                                                 : Origin::outside);
  }
  if (chat.lists_tools()) add_listing(takes_system);
}

void TurnList::add_message(const Message& message, Origin origin) {
  const std::string_view role = message.role_name();
  if (message.is_result() && !format_.template_writes_results) return add_result(message);
  if (std::exchange(in_results_, false) && role == "user")
    turns_.push_back({"assistant", kAcknowledgement});
  if (!message.calls().empty() && !template_writes_calls_) return add_calls(message, origin);
  // The sample calls had a content, and without one LFM2.5-VL's template leaves the turn open.
  turns_.push_back({.role = role,
                    .text = message.text,
                    .origin = origin,
                    .message = &message,
                    .needs_content = !chat_.verbatim && !message.calls().empty()});
}

void TurnList::add_calls(const Message& message, Origin origin) {
  const uint64_t call_bytes = least_text_bytes(message.calls());
  make_room(
      message.text.size() + 2 * call_bytes + THIMBLE_MAX_SYNTAX_BYTES * message.calls().size(),
      kParsedBytesPerByte * call_bytes);
  Rendering& text = written_.emplace_back();
  append(text, message.text, origin);
  if (!message.text.empty()) append(text, "\n", origin);
  format_.syntax.write(message.calls(), origin, text);
  turns_.push_back(written_turn("assistant", origin));
}

// The results of one reply's calls share a turn.
void TurnList::add_result(const Message& message) {
  if (!message.images.all().empty())
    fail("this model takes no picture as a tool's result; show it in a user's message");
  make_room(message.text.size() + THIMBLE_MAX_SYNTAX_BYTES);
  if (std::exchange(in_results_, true)) {
    append(written_.back(), "\n", Origin::outside);
    turns_.pop_back();
  } else {
    written_.emplace_back();
  }
  const auto write = [&message](char* out, size_t capacity, size_t* bytes) {
    return thimble_write_tool_result(message.text.data(), message.text.size(), out, capacity,
                                     bytes);
  };
  append(written_.back(), measured_text(write), Origin::outside);
  turns_.push_back(written_turn("user", Origin::outside));
}

void TurnList::add_listing(bool takes_system) {
  if (format_.listing != Listing::plain_prompt && format_.listing != Listing::system_key) return;
  make_room(2 * least_text_bytes(chat_.tools->list) + turns_.front().text.size());
  if (format_.listing == Listing::system_key) return add_system_listing();

  Rendering& text = written_.emplace_back();
  append(text, plain_prompt(chat_.tools->list, format_.syntax), kSystemOrigin);
  if (!takes_system) {
    turns_.insert(turns_.begin(), {written_turn("user", kSystemOrigin),
                                   {"assistant", kAcknowledgement, kSystemOrigin}});
    return;
  }
  // The list goes first, since a system's text often changes from one request to the next.
  if (turns_.front().origin == kSystemOrigin) {
    append(text, "\n\n", kSystemOrigin);
    append(text, turns_.front().text, kSystemOrigin);
    turns_.erase(turns_.begin());
  }
  turns_.insert(turns_.begin(), written_turn("system", kSystemOrigin));
}

void TurnList::add_system_listing() {
  Json functions = Json::array();
  for (const Json& tool : chat_.tools->list) functions.push_back(member(tool, "function"));
  if (turns_.front().origin != kSystemOrigin) {
    turns_.insert(turns_.begin(),
                  {"system", "You are a helpful assistant with some tools.", kSystemOrigin});
  }
  turns_.front().tools = written_.emplace_back(Rendering{to_spaced_text(functions)}).text;
}

// A text has an origin for each byte, and both double as they grow.
void TurnList::make_room(uint64_t text_bytes, uint64_t passing_bytes) {
  held_bytes_ += 4 * text_bytes;
  if (chat_.admit) chat_.admit(held_bytes_ + passing_bytes);
}

Turn TurnList::written_turn(std::string_view role, Origin origin) const {
  const Rendering& text = written_.back();
  return {.role = role, .text = text.text, .origin = origin, .origins = text.origins.data()};
}

}  // namespace thimble::host::chat
