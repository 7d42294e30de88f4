// Small pieces of text handling, with no heap and nothing that throws.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace thimble::tool_calls {

constexpr std::string_view head(std::string_view text, size_t bytes) {
  return {text.data(), std::min(bytes, text.size())};
}
constexpr std::string_view from(std::string_view text, size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  return text;
}
constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
constexpr bool is_one_of(char byte, std::string_view bytes) {
  return bytes.find(byte) != std::string_view::npos;
}
constexpr bool has_at(std::string_view text, size_t at, char byte) {
  return at < text.size() && text[at] == byte;
}

constexpr bool is_space(char byte) { return is_one_of(byte, " \n\r\t"); }
constexpr bool is_alphanumeric(char byte) {
  return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

// The length of the longest end of `text` with which `word` starts.
constexpr size_t overlap(std::string_view text, std::string_view word) {
  size_t bytes = std::min(text.size(), word.size());
  while (from(text, text.size() - bytes) != head(word, bytes)) --bytes;
  return bytes;
}

// Its users bound what they add.
template <size_t Capacity>
class ShortText {
 public:
  std::string_view view() const { return {bytes_.data(), size_}; }
  size_t size() const { return size_; }

  void add(char byte) { bytes_[size_++] = byte; }
  void add(std::string_view text) {
    for (const char byte : text) add(byte);
  }
  void keep_first(size_t bytes) { size_ = bytes; }
  void keep_last(size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) bytes_[i] = bytes_[size_ - bytes + i];
    size_ = bytes;
  }

 private:
  std::array<char, Capacity> bytes_;
  size_t size_ = 0;
};

}  // namespace thimble::tool_calls
