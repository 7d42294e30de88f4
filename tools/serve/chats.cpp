#include "tools/serve/chats.h"

#include <algorithm>
#include <functional>

namespace thimble::serve {
namespace {

constexpr size_t kHeadBytes = 32 << 10;

// About a page of tokens. A rewind gives up that much anyway.
constexpr size_t kWorthCopyingBytes = 128;

// No UTF-8 has these.
constexpr char kTurnMark = '\xFF';
constexpr char kPictureMark = '\xFE';
constexpr char kTokensMark = '\xFD';

size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

template <class T>
std::string_view bytes_of(const T* items, size_t count) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

void add_turn(std::string& bytes, const thimble_message& message) {
  bytes += {kTurnMark, static_cast<char>(message.role)};
  const std::string_view text(message.text.data, message.text.bytes);
  size_t done = 0;
  for (const thimble_image& image : std::span(message.images, message.image_count)) {
    bytes += text.substr(done, image.text_offset - done);
    done = image.text_offset;
    const size_t hash =
        hash_of({static_cast<const char*>(image.pixels), size_t{3} * image.width * image.height});
    bytes += kPictureMark + std::to_string(hash + image.width + (image.no_tiles ? 1 : 0));
    bytes.append(kWorthCopyingBytes, kPictureMark);
  }
  bytes += text.substr(done);
}

}  // namespace

Transcript::Transcript(const Request& request)
    : bytes(request.text), of_tokens(!request.tokens.empty()) {
  if (of_tokens) (bytes = kTokensMark) += bytes_of(request.tokens.data(), request.tokens.size());
  if (request.messages.empty()) return;
  for (const thimble_message& message : cli::borrow(request.messages)) {
    const bool opening = system_bytes == bytes.size() && message.role == THIMBLE_ROLE_SYSTEM;
    add_turn(bytes, message);
    if (opening) system_bytes = bytes.size();
  }
  add_turn(bytes, {THIMBLE_ROLE_ASSISTANT});
}

void Transcript::add_reply(const thimble_event& event) {
  bytes += of_tokens ? bytes_of(&event.token, event.token != THIMBLE_NO_TOKEN ? 1 : 0)
                     : bytes_of(event.text, event.text_bytes);
}

std::string Chats::take(const Transcript& transcript, Copying copying) {
  const std::string_view bytes = transcript.bytes;
  // The library shares a whole system prompt by itself, and exactly.
  const auto gain = [&](size_t common) {
    return common >= transcript.system_bytes ? common - transcript.system_bytes : common;
  };
  for (;;) {
    auto extended = chats_.end();
    auto nearest = chats_.end();
    size_t extended_bytes = 0;
    size_t nearest_bytes = 0;
    for (auto chat = chats_.begin(); chat != chats_.end(); ++chat) {
      const auto common =
          static_cast<size_t>(std::ranges::mismatch(chat->head, bytes).in1 - chat->head.begin());
      if (common == chat->head.size() && chat->bytes > extended_bytes &&
          hash_of(bytes.substr(0, chat->bytes)) == chat->hash) {
        extended = chat;
        extended_bytes = chat->bytes;
      } else if (common > nearest_bytes) {
        nearest = chat;
        nearest_bytes = common;
      }
    }
    const bool repeats = nearest_bytes == std::min(bytes.size(), kHeadBytes);
    const bool copies =
        (copying == Copying::any || (copying == Copying::not_repeats && !repeats)) &&
        gain(nearest_bytes) >= gain(extended_bytes) + kWorthCopyingBytes &&
        nearest_bytes > extended_bytes;
    const auto chosen = copies ? nearest : extended;
    if (chosen != chats_.end() && !api::ok(runtime_.touch(chosen->id.c_str()))) {
      chats_.erase(chosen);
      continue;
    }
    if (chosen != chats_.end() && !copies) {
      ++continued_;
      std::string id = std::move(chosen->id);
      chats_.erase(chosen);
      return id;
    }
    std::string id = std::to_string(++started_);
    if (copies) {
      chats_.splice(chats_.begin(), chats_, chosen);
      // With no room for a copy, the request starts afresh.
      copied_ += api::ok(runtime_.copy(chosen->id.c_str(), id.c_str())) ? 1 : 0;
    }
    return id;
  }
}

void Chats::put_back(const std::string& id, const Transcript& transcript) {
  const std::string& bytes = transcript.bytes;
  chats_.push_front({id, bytes.substr(0, kHeadBytes), bytes.size(), hash_of(bytes)});
  if (chats_.size() > capacity_) chats_.pop_back();
}

}  // namespace thimble::serve
