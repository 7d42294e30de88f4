#include "tools/typed/text_decoder.h"

#include <array>
#include <bit>
#include <utility>

namespace thimble::typed {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kReplacement = 0xFFFD;

struct Encoding {
  std::string_view mark;
  uint32_t unit_bytes;
  bool big_endian;
};

// A mark comes before those that it starts with.
constexpr auto kEncodings = std::to_array<Encoding>({{"\xFF\xFE\0\0"sv, 4, false},
                                                     {"\0\0\xFE\xFF"sv, 4, true},
                                                     {"\xFF\xFE", 2, false},
                                                     {"\xFE\xFF", 2, true},
                                                     {"\xEF\xBB\xBF", 1, false},
                                                     {"", 1, false}});

}  // namespace

std::string TextDecoder::decode(std::string_view piece) {
  const bool ends = piece.empty();
  unread_ += piece;
  std::string text;
  if (unit_bytes_ == 0 && !find_encoding(ends)) return text;

  size_t at = 0;
  for (; unread_.size() - at >= unit_bytes_; at += unit_bytes_) {
    uint32_t unit = 0;
    for (size_t byte = 0; byte < unit_bytes_; ++byte) {
      unit = unit << 8U |
             static_cast<uint8_t>(unread_[at + (big_endian_ ? byte : unit_bytes_ - 1 - byte)]);
    }
    if (unit_bytes_ == 1) inspect(static_cast<uint8_t>(unit));
    unit_bytes_ == 1 ? add_byte(static_cast<char>(unit), text) : add_unit(unit, text);
  }
  unread_.erase(0, at);
  suspects_ = suspects_ || (ends && awaited_bytes_ > 0);
  if (ends && (std::exchange(high_surrogate_, 0) != 0 || !unread_.empty())) {
    add_character(kReplacement, text);
    unread_.clear();
  }
  return text;
}

// False while what has come may yet turn out to be a mark.
bool TextDecoder::find_encoding(bool ends) {
  for (const auto& [mark, unit_bytes, big_endian] : kEncodings) {
    if (unread_.starts_with(mark)) {
      unread_.erase(0, mark.size());
      unit_bytes_ = unit_bytes;
      big_endian_ = big_endian;
      break;
    }
    if (!ends && mark.starts_with(unread_)) break;
  }
  return unit_bytes_ != 0;
}

void TextDecoder::inspect(uint8_t byte) {
  const int ones = std::countl_one(byte);
  suspects_ = suspects_ || byte == 0 || ones > 4 || (ones == 1) != (awaited_bytes_ > 0);
  awaited_bytes_ = ones > 1 ? ones - 1 : ones == 1 && awaited_bytes_ > 0 ? awaited_bytes_ - 1 : 0;
}

void TextDecoder::add_unit(uint32_t unit, std::string& text) {
  const bool is_high = unit >= 0xD800 && unit < 0xDC00;
  const bool is_low = unit >= 0xDC00 && unit < 0xE000;
  if (const uint32_t high = std::exchange(high_surrogate_, is_high ? unit : 0); high != 0) {
    add_character(is_low ? 0x10000 + ((high - 0xD800) << 10U) + (unit - 0xDC00) : kReplacement,
                  text);
    if (is_low) return;
  }
  if (!is_high) add_character(is_low || unit > 0x10FFFF ? kReplacement : unit, text);
}

void TextDecoder::add_character(uint32_t code_point, std::string& text) {
  uint32_t following = code_point < 0x80      ? 0
                       : code_point < 0x800   ? 1
                       : code_point < 0x10000 ? 2
                                              : 3;
  const uint32_t lead = following == 0 ? 0 : 0xFF80U >> following;
  add_byte(static_cast<char>(lead | code_point >> (6 * following)), text);
  while (following-- > 0)
    text += static_cast<char>(0x80U | (code_point >> (6 * following) & 0x3FU));
}

void TextDecoder::add_byte(char byte, std::string& text) {
  if (std::exchange(after_return_, byte == '\r') && byte == '\n') return;
  text += byte == '\r' ? '\n' : byte;
}

std::string decode_text(std::string_view file) {
  TextDecoder decoder;
  const std::string text = decoder.decode(file);
  return text + decoder.decode({});
}

}  // namespace thimble::typed
