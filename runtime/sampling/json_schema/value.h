// JSON text, read where it lies, with no heap and no recursion.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/status.h"
#include "runtime/tokenizer/utf8.h"

namespace thimble::json_schema {

// Bits, so that they make sets. A number is an integer or a fraction.
enum Type : uint8_t {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kNumber = kInteger | kFraction,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kAnyType = 127,
};

// Exactly one value of a text that has passed `parse`, or empty for none.
using Value = std::string_view;

// If it fails, `fault` is the character at fault.
Result<Value> parse(std::string_view text, std::string_view& fault);

Type type_of(Value value);  // kNumber for any number.

// The members of an object, or the items of an array, or nothing.
class Children {
 public:
  explicit Children(Value parent) : rest_(parent), named_(parent.starts_with('{')) {}

  bool next();
  Value name() const { return name_; }
  Value value() const { return value_; }
  const char* delimiter() const { return rest_.data(); }  // The one after the value.

 private:
  std::string_view rest_;
  bool named_;
  Value name_;
  Value value_;
};

// What a string stands for, a byte of UTF-8 at a time.
class StringBytes {
 public:
  static constexpr int kEnd = -1;
  static constexpr int kMalformed = -2;

  explicit StringBytes(std::string_view string) : rest_(string) { rest_.remove_prefix(1); }

  int next();
  int32_t read_character();  // Instead, a code point at a time.
  std::string_view rest() const { return rest_; }

 private:
  int32_t read_escape();
  int32_t read_code_unit();

  std::string_view rest_;
  std::array<char, utf8::kMaxCharacterBytes> character_{};
  uint32_t given_bytes_ = 0;
  uint32_t character_bytes_ = 0;
};

bool string_is(Value string, std::string_view text);
bool same_strings(Value one, Value other);
uint32_t count_characters(Value string);

uint32_t count_children(Value parent);

// Of members with one name, the last counts. They are empty if there is none.
Value member_named(Value object, std::string_view name);
Value member_named_like(Value object, Value name);

// The value that starts here, within an array or an object.
Value value_at(const char* start);

// The other half of a member.
Value value_after(Value name);
Value plain_name_before(const char* value);  // It must have no escaped quote.

// It starts at kEmptyHash.
constexpr uint32_t kEmptyHash = 0x811C9DC5;
constexpr uint32_t hash_character(uint32_t hash, uint32_t character) {
  hash = (hash ^ character) * 0x9E3779B1U;
  return hash ^ hash >> 15U;
}
uint32_t hash_string(Value string);

// The letters that may follow a backslash, but for `u`, and what they stand for.
constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedBytes = "\"\\/\b\f\n\r\t";

// Calls put(char) with a byte of a string as it is written, with no escape that can be done
// without.
template <class Put>
void escape_byte(char byte, const Put& put) {
  const size_t escape = byte == '/' ? std::string_view::npos : kEscapedBytes.find(byte);
  if (escape != std::string_view::npos) {
    for (const char mark : {'\\', kEscapeLetters[escape]}) put(mark);
  } else if (static_cast<uint8_t>(byte) < ' ') {
    for (const char mark : {'\\', 'u', '0', '0', "01"[byte / 16], "0123456789abcdef"[byte % 16]})
      put(mark);
  } else {
    put(byte);
  }
}

constexpr bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }

// Negative if it is no digit.
constexpr int hex_value(int byte) {
  const int letter = byte | 0x20;
  return is_digit(byte) ? byte - '0' : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

}  // namespace thimble::json_schema
