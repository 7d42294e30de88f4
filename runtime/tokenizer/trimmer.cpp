#include "runtime/tokenizer/trimmer.h"

#include <cstring>

#include "runtime/tokenizer/utf8.h"

namespace thimble::tokenizer {
namespace {

// str.isspace(), which takes ASCII's four separators too.
bool is_space(const utf8::Character& character) {
  return utf8::is_white_space(character) ||
         (character.code_point >= 0x1C && character.code_point <= 0x1F);
}

}  // namespace

uint32_t Trimmer::pass(const schema::Turn& turn, char* buffer, uint32_t new_bytes) {
  const bool ends = new_bytes == 0;
  const uint32_t end = held_bytes_ + new_bytes;
  uint32_t first = 0;
  uint32_t settled = 0;
  for (uint32_t at = 0; at < end;) {
    const utf8::Character character = utf8::decode({buffer + at, end - at});
    if (character.form == utf8::Form::cut && !ends) break;
    at += character.bytes;
    const bool space = is_space(character);
    past_start_ = past_start_ || !space || !turn.trims_start();
    if (!past_start_) first = at;
    if (!past_start_ || !space || !turn.trims_end()) settled = at;
    while (at - settled > kMostHeldBytes)
      settled += utf8::decode({buffer + settled, end - settled}).bytes;
  }
  std::memmove(buffer, buffer + first, end - first);
  held_bytes_ = ends ? 0 : end - settled;
  past_start_ = past_start_ && !ends;
  return settled - first;
}

}  // namespace thimble::tokenizer
