#include "tools/chat/prompt.h"

#include <array>
#include <utility>

#include "tools/chat/jinja/string_functions.h"
#include "tools/host/failure.h"

namespace thimble::host::chat {

// The end of a message that streams past the template, trimmed if the template would trim it.
class Prompt::Tail {
 public:
  Tail(const thimble_text& text, bool trims)
      : text_(text), held_(text.data, text.bytes), trims_(trims) {
    held_.reserve(held_.size() + 2 * kHeldTailBytes);  // So that reading cannot throw.
  }

  size_t read(std::span<char> out) noexcept {
    while (!ended_ && held_.size() <= kHeldTailBytes) {
      std::array<char, kHeldTailBytes> buffer{};
      const size_t bytes = text_.read(text_.context, buffer.data(), buffer.size());
      held_.append(buffer.data(), bytes);
      ended_ = bytes == 0;
      if (ended_ && trims_) held_.resize(jinja::without_trailing_space(held_).size());
    }
    const size_t settled = held_.size() - (ended_ ? 0 : kHeldTailBytes);
    const size_t bytes = held_.copy(out.data(), std::min(out.size(), settled));
    held_.erase(0, bytes);
    return bytes;
  }

 private:
  thimble_text text_;
  std::string held_;
  bool trims_;
  bool ended_ = false;
};

Prompt::Prompt() = default;
Prompt::Prompt(Prompt&&) noexcept = default;
Prompt& Prompt::operator=(Prompt&&) noexcept = default;
Prompt::~Prompt() = default;

// A turn with no message behind it was written for this prompt, which therefore keeps its text.
Prompt::Prompt(std::span<const Turn> turns, const thimble_text& rest)
    : text_(std::make_unique<std::string>()) {
  for (const Turn& turn : turns) {
    if (turn.message == nullptr) *text_ += turn.text;
    if (turn.origin == kSystemOrigin) pinned_bytes_ = text_->size();
  }
  messages_.reserve(turns.size());
  std::string_view kept = *text_;
  for (const Turn& turn : turns) {
    if (turn.message != nullptr) {
      messages_.push_back(turn.message->images.with(turn.message->role, api::text(turn.text)));
    } else {
      messages_.push_back({parse_role(turn.role), api::text(kept.substr(0, turn.text.size()))});
      kept.remove_prefix(turn.text.size());
    }
  }
  messages_.back().text.read = rest.read;
  messages_.back().text.context = rest.context;
}

Prompt::Prompt(Rendering rendering, const Layout& layout) : pinned_bytes_(layout.pinned_bytes) {
  const size_t turn_start = end_of(rendering, kReplyOrigin);
  const bool trims = MarkPlace(rendering).trimmed();
  text_ = std::make_unique<std::string>(std::move(rendering.text));
  text_->shrink_to_fit();
  const std::vector<Origin>& origins = rendering.origins;
  const std::string_view placeholder = layout.picture_placeholder;
  size_t pictures = 0;
  for (size_t first = 0, end = 0; first < origins.size(); first = end) {
    const Origin origin = origins[first];
    for (++end; end < origins.size() && origins[end] == origin && end != layout.pinned_bytes;)
      ++end;
    std::string_view bytes = std::string_view(*text_).substr(first, end - first);
    thimble_prompt_part part = {.pinned = first < layout.pinned_bytes,
                                .starts_turn = first == turn_start};
    if (origin == kMarkOrigin) {
      tail_ = std::make_unique<Tail>(layout.marked_text, trims);
      part.text = api::streamed_text(*tail_);
    } else if (origin != Origin::source) {
      part.text = api::text(bytes);
    } else {
      part.kind = THIMBLE_PART_TEMPLATE;
      for (size_t at = 0; !layout.pictures.empty() && (at = bytes.find(placeholder)) != bytes.npos;
           bytes.remove_prefix(at + placeholder.size())) {
        part.text = api::text(bytes.substr(0, at));
        parts_.push_back(part);
        part.starts_turn = false;
        if (pictures < layout.pictures.size())
          parts_.push_back({.kind = THIMBLE_PART_IMAGE, .image = layout.pictures[pictures]});
        ++pictures;
      }
      part.text = api::text(bytes);
    }
    parts_.push_back(part);
  }
  if (pictures != layout.pictures.size()) {
    fail("the model's chat template leaves room for {} pictures, and the chat has {}", pictures,
         layout.pictures.size());
  }
  if (parts_.empty()) fail("the model's chat template makes nothing of this chat");
}

thimble_prompt Prompt::whole() const {
  return {.struct_size = sizeof(thimble_prompt),
          .messages = messages_.data(),
          .message_count = messages_.size(),
          .part_count = parts_.size(),
          .parts = parts_.data()};
}

api::Status Prompt::append_to(api::Session& session) const {
  return parts_.empty() ? session.prompt(messages_) : session.prompt_parts(parts_);
}

uint64_t Prompt::held_bytes() const {
  return (text_ ? text_->capacity() : 0) + parts_.capacity() * sizeof(thimble_prompt_part) +
         messages_.capacity() * sizeof(thimble_message);
}

uint64_t Prompt::outside_bytes() const {
  uint64_t bytes = 0;
  for (const thimble_prompt_part& part : parts_)
    bytes += part.kind == THIMBLE_PART_TEXT ? part.text.bytes : 0;
  return bytes;
}

}  // namespace thimble::host::chat
