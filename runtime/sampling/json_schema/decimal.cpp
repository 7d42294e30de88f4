#include "runtime/sampling/json_schema/decimal.h"

#include <algorithm>

#include "format/checksum.h"

namespace thimble::json_schema {
namespace {

constexpr int32_t kPlaces = 18;

// Beyond the length of any schema, so that it still decides alone where every digit falls.
constexpr int32_t kLargestExponent = 100'000'000;

// Calls visit(digit, power of ten) for each digit that is not zero.
template <class Visit>
void for_each_digit(Value number, const Visit& visit) {
  const size_t end = std::min(number.find_first_of("eE"), number.size());
  int32_t exponent = 0;
  for (size_t at = end; at < number.size(); ++at) {
    if (is_digit(number[at]))
      exponent = std::min(exponent * 10 + number[at] - '0', kLargestExponent);
  }
  int32_t power = static_cast<int32_t>(std::min(number.find('.'), end)) +
                  (number.find('-', end) != Value::npos ? -exponent : exponent);
  for (size_t at = 0; at < end; ++at) {
    if (number[at] != '.') --power;
    if (is_digit(number[at]) && number[at] != '0') visit(number[at] - '0', power);
  }
}

}  // namespace

Interval enclose(Value number) {
  Decimal magnitude;
  bool too_large = false;
  bool too_fine = false;
  for_each_digit(number, [&](int64_t digit, int32_t power) {
    too_large = too_large || power >= kPlaces;
    too_fine = too_fine || power < -kPlaces;
    if (too_large || too_fine) return;
    for (int32_t zeros = (power + kPlaces) % kPlaces; zeros > 0; --zeros) digit *= 10;
    (power < 0 ? magnitude.fraction : magnitude.whole) += digit;
  });
  const Interval around = too_large ? Interval{kLargestDecimal, kInfinity}
                                    : Interval{magnitude, magnitude.plus(too_fine ? 1 : 0)};
  return number.starts_with('-') ? -around : around;
}

bool is_integer(Value number) {
  bool whole = true;
  for_each_digit(number, [&](int64_t /*digit*/, int32_t power) { whole = whole && power >= 0; });
  return whole;
}

uint32_t hash_number(Decimal number) {
  return static_cast<uint32_t>(hash_more(hash_more(0, number.whole), number.fraction));
}

uint32_t hash_scalar(Value scalar) {
  if (type_of(scalar) == kString) return hash_string(scalar);
  return type_of(scalar) == kNumber ? hash_number(enclose(scalar).least)
                                    : static_cast<uint8_t>(scalar.front());
}

}  // namespace thimble::json_schema
