#include "tools/serve/transcript.h"

#include <functional>

#include "tools/cli/values.h"

namespace thimble::serve {
namespace {

// No UTF-8 has these.
constexpr char kTurnMark = '\xFF';
constexpr char kPictureMark = '\xFE';
constexpr char kTokensMark = '\xFD';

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
    const size_t hash = std::hash<std::string_view>()(
        {static_cast<const char*>(image.pixels), size_t{3} * image.width * image.height});
    bytes += kPictureMark + std::to_string(hash + image.width + (image.no_tiles ? 1 : 0));
    bytes.append(kWorthCopyingBytes, kPictureMark);
  }
  // Many clients trim a reply before they send it back.
  bytes += message.role == THIMBLE_ROLE_ASSISTANT ? cli::trimmed(text) : text.substr(done);
}

}  // namespace

Transcript::Transcript(const Request& request)
    : prompt_(request.text),
      of_tokens_(!request.tokens.empty()),
      of_chat_(!request.messages.empty()) {
  if (of_tokens_) (prompt_ = kTokensMark) += bytes_of(request.tokens.data(), request.tokens.size());
  for (const thimble_message& message : cli::borrow(request.messages)) {
    const bool opening = system_bytes_ == prompt_.size() && message.role == THIMBLE_ROLE_SYSTEM;
    add_turn(prompt_, message);
    if (opening) system_bytes_ = prompt_.size();
  }
  if (of_chat_) add_turn(prompt_, {THIMBLE_ROLE_ASSISTANT});
}

void Transcript::add_reply(const thimble_event& event) {
  reply_ += of_tokens_ ? bytes_of(&event.token, event.token != THIMBLE_NO_TOKEN ? 1 : 0)
                       : bytes_of(event.text, event.text_bytes);
}

// The mark keeps a longer reply, which is somebody else's, from seeming to extend this one.
std::string Transcript::with_reply() const {
  if (!of_chat_ || reply_.empty()) return prompt_ + reply_;
  return prompt_ + std::string(cli::trimmed(reply_)) + kTurnMark;
}

}  // namespace thimble::serve
