// Writing a number a byte at a time, so that it can always still end as one that is allowed.
#pragma once

#include <cstdint>

#include "runtime/sampling/json_schema/taboo.h"

namespace thimble::json_schema {

// With a step, no number has more of its units than this, which a double holds exactly.
constexpr int64_t kMostStepUnits = 999'999'999'999'999;

// The numbers that may be written. An integer has up to 18 digits. A number with a point has up to
// 15, which a double tells apart, so a reader's rounding never carries one onto a bound.
Numbers make_numbers(const Interval& range, uint8_t types, const Step& step);

// How many there are outside the taboo, up to `enough`.
uint32_t count_numbers(const Numbers& numbers, const Taboo& taboo, uint32_t enough);

bool is_multiple(const Step& step, Decimal number);

// What has been written of one. The taboo is null unless the number's value is to be remembered.
class Numeral {
 public:
  // False if no number starts that way. The numeral is then spoilt.
  bool add(const Numbers& numbers, const Taboo* taboo, uint8_t byte);
  bool is_whole(const Numbers& numbers, const Taboo* taboo) const;
  uint32_t hash() const;

  bool operator==(const Numeral&) const = default;

 private:
  enum class Last : uint8_t {
    nothing,
    minus,
    whole_digit,
    point,
    fraction_digit,
    exponent_mark,
    exponent_sign,
    exponent_digit,
    final_digit,
  };

  bool add_digit(const Numbers& numbers, const Taboo* taboo, int64_t digit);
  bool can_finish(const Numbers& numbers, const Taboo* taboo) const;
  Decimal magnitude() const;
  bool move_to(Last last) {
    last_ = last;
    return true;
  }

  int64_t digits_ = 0;
  uint8_t places_ = 0;  // Of those, after the point.
  Last last_ = Last::nothing;
  bool negative_ = false;
};

}  // namespace thimble::json_schema
