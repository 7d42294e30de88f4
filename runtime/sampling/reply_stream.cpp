#include "runtime/sampling/reply_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "format/prefix.h"
#include "format/text_tables.h"

namespace thimble::sampling {
namespace {

// At worst the character left open by the token before, and each byte of this one, are replaced.
uint64_t text_capacity(const schema::Tokenizer& tokenizer) {
  return ReplyStream::kMaxStopStringBytes +
         (uint64_t{tokenizer.longest_token_bytes()} + 1) * utf8::kReplacement.size();
}

Status check_stop_string(const char* stop) {
  const std::string_view text = stop != nullptr ? stop : "";
  if (text.empty()) return {Code::invalid_argument, "a stop string is empty"};
  if (text.size() > ReplyStream::kMaxStopStringBytes) {
    return {Code::limit, "a stop string is too long", text.size(),
            ReplyStream::kMaxStopStringBytes};
  }
  if (!utf8::is_valid(text)) return {Code::invalid_argument, "a stop string is not valid UTF-8"};
  return {};
}

}  // namespace

ReplyStream::ReplyStream(Arena& arena, const schema::Tokenizer& tokenizer)
    : tokenizer_(tokenizer), text_(arena.take<char>(Purpose::sessions, text_capacity(tokenizer))) {}

Status ReplyStream::start(std::span<const char* const> stop_strings, bool skips_space,
                          std::span<const uint32_t> shown_tokens) {
  if (stop_strings.size() > kMaxStopStrings) {
    return {Code::limit, "there are too many stop strings", stop_strings.size(), kMaxStopStrings};
  }
  for (const char* stop : stop_strings) THIMBLE_TRY(check_stop_string(stop));
  stop_strings_ = stop_strings;
  shown_tokens_ = shown_tokens;
  released_bytes_ = text_bytes_ = 0;
  sanitizer_ = {};
  skips_space_ = skips_space;
  return {};
}

ReplyStream::Piece ReplyStream::push(std::string_view text, bool last) {
  text_bytes_ -= released_bytes_;
  std::memmove(text_, text_ + released_bytes_, text_bytes_);

  const auto keep = [this](std::string_view character) { append(character); };
  for (const char byte : text) sanitizer_.add(byte, keep);
  if (last) sanitizer_.finish(keep);
  const Piece piece = release(last);
  if (last || piece.stopped) stop_strings_ = {};  // The loan is over.
  return piece;
}

// A control token that is a stop string has to give text, so that the reply stops there.
std::string_view ReplyStream::text_of(uint32_t token) const {
  const std::string_view text = token_text(tokenizer_, token);
  const bool gives_text = !is_control(tokenizer_, token) ||
                          std::ranges::count(shown_tokens_, token) > 0 ||
                          std::ranges::count(stop_strings_, text) > 0;
  return gives_text ? text : std::string_view();
}

void ReplyStream::append(std::string_view text) {
  if (std::exchange(skips_space_, false) && text == " ") return;
  std::copy(text.begin(), text.end(), text_ + text_bytes_);
  text_bytes_ += static_cast<uint32_t>(text.size());
}

ReplyStream::Piece ReplyStream::release(bool last) {
  uint32_t certain_bytes = text_bytes_;
  for (uint32_t at = 0; at < text_bytes_; ++at) {
    const std::string_view rest(text_ + at, text_bytes_ - at);
    for (const std::string_view stop : stop_strings_) {
      if (starts_with(rest, stop)) {
        released_bytes_ = text_bytes_;
        sanitizer_ = {};
        return {{text_, at}, true};
      }
      if (!last && starts_with(stop, rest)) certain_bytes = std::min(certain_bytes, at);
    }
  }
  released_bytes_ = certain_bytes;
  return {{text_, certain_bytes}, false};
}

}  // namespace thimble::sampling
