#include "runtime/tokenizer/utf8.h"

#include <algorithm>

namespace thimble::utf8 {

Character decode(std::string_view text) {
  const uint32_t lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {Form::valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {Form::invalid, 1};
  const uint32_t bytes = 2U + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);

  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  uint32_t lowest = 0x80;
  uint32_t highest = 0xBF;
  if (lead == 0xE0) lowest = 0xA0;
  if (lead == 0xED) highest = 0x9F;
  if (lead == 0xF0) lowest = 0x90;
  if (lead == 0xF4) highest = 0x8F;

  uint32_t code_point = lead & (0x7FU >> bytes);
  for (uint32_t i = 1; i < bytes; ++i) {
    if (i == text.size()) return {Form::cut, i};
    const uint32_t next = static_cast<uint8_t>(text[i]);
    if (next < lowest || next > highest) return {Form::invalid, i};
    code_point = code_point << 6U | (next & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Form::valid, bytes, code_point};
}

uint32_t encode(uint32_t code_point, char* out) {
  const uint32_t bytes = code_point < 0x80      ? 1
                         : code_point < 0x800   ? 2
                         : code_point < 0x10000 ? 3
                                                : 4;
  for (uint32_t at = bytes - 1; at > 0; --at, code_point >>= 6U) {
    out[at] = static_cast<char>(0x80U | (code_point & 0x3FU));
  }
  out[0] = static_cast<char>(bytes == 1 ? code_point : 0xFF00U >> bytes | code_point);
  return bytes;
}

bool is_valid(std::string_view text) {
  while (!text.empty()) {
    const Character character = decode(text);
    if (character.form != Form::valid) return false;
    text.remove_prefix(character.bytes);
  }
  return true;
}

bool is_white_space(const Character& character) {
  constexpr auto kRanges = std::to_array<std::array<uint16_t, 2>>({{0x9, 0xD},
                                                                   {0x20, 0x20},
                                                                   {0x85, 0x85},
                                                                   {0xA0, 0xA0},
                                                                   {0x1680, 0x1680},
                                                                   {0x2000, 0x200A},
                                                                   {0x2028, 0x2029},
                                                                   {0x202F, 0x202F},
                                                                   {0x205F, 0x205F},
                                                                   {0x3000, 0x3000}});
  return character.form == Form::valid && std::ranges::any_of(kRanges, [&](const auto& range) {
           return character.code_point >= range[0] && character.code_point <= range[1];
         });
}

}  // namespace thimble::utf8
