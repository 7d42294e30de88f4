#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

struct UConverter;

namespace thimble::host {

// For --encoding, which holds for the whole process. Throws a Failure unless ICU knows the name.
void set_encoding(const std::string& name);
const std::string& named_encoding();  // Empty until then.

struct TextSource {
  std::string name = "standard input";
  std::string encoding = named_encoding();  // If it has no byte order mark. Empty means UTF-8.
  const char* advice = "name its encoding with --encoding, such as windows-1252 or utf-16le";
  bool replaces_invalid = false;  // Bytes that are no character become U+FFFD, and are no Failure.
};

// Turns a text into UTF-8 with "\n" between its lines, a piece at a time.
class TextDecoder {
 public:
  explicit TextDecoder(TextSource source = {}) : source_(std::move(source)) {}

  // An empty piece ends the text. What is not valid is a Failure that names its line, and after
  // that the next piece begins a new text.
  std::string decode(std::string_view piece);

  // Before any piece: goes on between two characters of a text that starts with `head`.
  void resume(std::string_view head, bool after_return);
  bool after_return() const { return after_return_; }  // Then a newline that follows is dropped.
  bool has_replaced() const { return has_replaced_; }
  const std::string& encoding() const { return encoding_; }  // Once there has been any text.

 private:
  void open();
  void append(std::u16string_view units, std::u16string& text);
  [[noreturn]] void refuse(std::string_view cause);

  TextSource source_;
  std::string encoding_;
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_{nullptr, nullptr};
  std::string unread_;  // Held until it is long enough to show a mark.
  uint64_t line_ = 1;
  bool after_return_ = false;
  bool has_replaced_ = false;
  uint32_t unseen_opening_ = 0;  // Characters to check, if nothing has named the encoding.
  uint32_t opening_zeros_ = 0;
};

// A whole file. If it is only the start of one, its last character may be cut.
std::string decode_text(std::string_view file, const TextSource& source, bool whole = true);

}  // namespace thimble::host
