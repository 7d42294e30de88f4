#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace thimble::typed {

// Turns a text file into UTF-8 with "\n" between its lines, a piece at a time. A byte order mark
// says that it is UTF-8, UTF-16 or UTF-32; without one, its other bytes pass as they are.
//
// iconv would need modules that a static program or a small root file system lacks.
class TextDecoder {
 public:
  // An empty piece ends the file.
  std::string decode(std::string_view piece);

  // Whether bytes have passed that no UTF-8 text has, as in Windows-1252 or unmarked UTF-16.
  bool suspects_other_encoding() const { return suspects_; }

 private:
  void inspect(uint8_t byte);
  bool find_encoding(bool ends);
  void add_unit(uint32_t unit, std::string& text);
  void add_character(uint32_t code_point, std::string& text);
  void add_byte(char byte, std::string& text);

  std::string unread_;
  uint32_t unit_bytes_ = 0;  // Until the encoding is known.
  bool big_endian_ = false;
  uint32_t high_surrogate_ = 0;
  uint32_t awaited_bytes_ = 0;  // Of a UTF-8 character.
  bool after_return_ = false;
  bool suspects_ = false;
};

std::string decode_text(std::string_view file);

}  // namespace thimble::typed
