#include "runtime/text/prompt_script.h"

#include <algorithm>

namespace thimble {

PromptScript::PromptScript(const schema::ChatFormat& chat,
                           std::span<const thimble_message> messages, PromptPlace place,
                           Ending ending)
    : chat_(&chat), messages_(messages), stage_(Stage::turn), ending_(ending) {
  if (place == PromptPlace::inside_turn) markup_ = values_of(chat.assistant()->closing());
  if (place == PromptPlace::stream_start) {
    markup_ = values_of(chat.stream_opening());
    const bool has_system = !messages.empty() && messages[0].role == THIMBLE_ROLE_SYSTEM;
    if (!has_system) stage_ = Stage::default_system_turn;
  }
}

PromptScript::Item PromptScript::next(std::span<char> room) {
  if (!markup_.empty()) return read_markup(room);
  const uint32_t bytes = read_text(room);
  if (bytes == 0) advance();
  return {.bytes = bytes};
}

PromptScript::Item PromptScript::read_markup(std::span<char> room) {
  const uint32_t symbol = markup_.front();
  markup_ = markup_.subspan(1);
  if (symbol >= kFirstMarkupToken) return {.token = symbol - kFirstMarkupToken};
  room[0] = static_cast<char>(symbol);
  return {.bytes = 1};
}

uint32_t PromptScript::read_text(std::span<char> room) {
  size_t bytes = std::min(text_.bytes, room.size());
  if (bytes != 0) {
    std::copy_n(text_.data, bytes, room.data());
    text_.data += bytes;
    text_.bytes -= bytes;
  } else if (text_.read != nullptr) {
    bytes = text_.read(text_.context, room.data(), room.size());
    // A failed POSIX read, passed on as it is, looks like a huge count. It ends the text too.
    if (bytes > room.size()) bytes = 0;
    if (bytes == 0) text_.read = nullptr;
  }
  return static_cast<uint32_t>(bytes);
}

void PromptScript::advance() {
  switch (stage_) {
    case Stage::default_system_turn:
      markup_ = values_of(chat_->default_system_turn());
      stage_ = Stage::turn;
      break;
    case Stage::turn:
      if (messages_.empty()) {
        if (ending_ == Ending::reply_opening) markup_ = values_of(chat_->reply_opening());
        stage_ = Stage::end;
      } else {
        markup_ = values_of(current_turn().opening());
        text_ = messages_.front().text;
        stage_ = Stage::turn_closing;
      }
      break;
    case Stage::turn_closing:
      markup_ = values_of(current_turn().closing());
      messages_ = messages_.subspan(1);
      stage_ = Stage::turn;
      break;
    case Stage::end:
    case Stage::done: stage_ = Stage::done; break;
  }
}

const schema::Turn& PromptScript::current_turn() const {
  switch (messages_.front().role) {
    case THIMBLE_ROLE_SYSTEM: return *chat_->system();
    case THIMBLE_ROLE_ASSISTANT: return *chat_->assistant();
    default: return *chat_->user();
  }
}

}  // namespace thimble
