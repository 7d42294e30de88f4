#include "runtime/sampling/json_schema/numeral.h"

#include <algorithm>

namespace thimble::json_schema {
namespace {

constexpr int64_t kFifteenthPlace = 1000;

// Multiples that fail in floating point come in short runs.
constexpr int kMostMultiplesTried = 64;

int64_t power_of_ten(uint32_t exponent) {
  int64_t power = 1;
  for (; exponent > 0; --exponent) power *= 10;
  return power;
}

// What the last digit is worth, in a fraction's units, after this whole part.
int64_t finest_unit(const Numbers& numbers, int64_t whole) {
  if (!numbers.fractions) return Decimal::kOne;
  if (numbers.step.units != 0) return Decimal::kOne / numbers.step.units_in_one;
  int64_t unit = kFifteenthPlace;
  for (; whole > 0 && unit < Decimal::kOne; whole /= 10) unit *= 10;
  return unit;
}

Decimal next_multiple(const Numbers& numbers, Decimal from) {
  const Step& step = numbers.step;
  if (from.whole > kMostStepUnits / step.units_in_one) return kInfinity;
  const int64_t unit = Decimal::kOne / step.units_in_one;
  int64_t units = from.whole * step.units_in_one + (from.fraction + unit - 1) / unit;
  units += (step.units - units % step.units) % step.units;
  for (int tries = 0; tries < kMostMultiplesTried && units <= kMostStepUnits;
       ++tries, units += step.units) {
    const Decimal multiple{units / step.units_in_one, units % step.units_in_one * unit};
    if (multiple.fraction == 0 && !numbers.integers) continue;
    if (step.divisor == 0) return multiple;
    const double quotient =
        static_cast<double>(units) / static_cast<double>(step.units_in_one) / step.divisor;
    if (quotient == static_cast<double>(static_cast<int64_t>(quotient))) return multiple;
  }
  return kInfinity;
}

// The least magnitude from this one on that can be written.
Decimal next_writable(const Numbers& numbers, Decimal from) {
  if (numbers.step.units != 0) return next_multiple(numbers, from);
  const int64_t unit = finest_unit(numbers, from.whole);
  const Decimal next = from.plus((unit - from.fraction % unit) % unit);
  if (numbers.integers || next.fraction != 0) return next;
  const int64_t least_fraction = finest_unit(numbers, next.whole);
  return least_fraction < Decimal::kOne ? next.plus(least_fraction) : kInfinity;
}

// Of the magnitudes from `first` up to `end`.
uint32_t count_between(const Numbers& numbers, bool negative, Decimal first, Decimal end,
                       const Taboo* taboo, uint32_t enough) {
  const Interval& range = numbers.magnitudes[negative];
  if (range.empty()) return 0;
  uint32_t count = 0;
  for (Decimal next = std::max(first, range.least); count < enough; next = next.plus(1)) {
    next = next_writable(numbers, next);
    if (next >= end || next > range.most) break;
    if (taboo == nullptr || !taboo->has(hash_number(negative ? -next : next))) ++count;
  }
  return count;
}

}  // namespace

Numbers make_numbers(const Interval& range, uint8_t types, const Step& step) {
  const auto side = [](const Interval& magnitudes, Decimal smallest) {
    return Interval{std::max(magnitudes.least, smallest),
                    std::min(magnitudes.most, kLargestDecimal)};
  };
  return {.magnitudes = {side(range, {0, 0}), side(-range, {0, 1})},  // There is no minus zero.
          .step = step,
          .integers = (types & kInteger) != 0,
          .fractions = (types & kFraction) != 0,
          .exponents = (types & kNumber) == kNumber && range == Interval() && step.units == 0};
}

uint32_t count_numbers(const Numbers& numbers, const Taboo& taboo, uint32_t enough) {
  const uint32_t count = count_between(numbers, false, {}, kInfinity, &taboo, enough);
  return count + count_between(numbers, true, {}, kInfinity, &taboo, enough - count);
}

bool is_multiple(const Step& step, Decimal number) {
  const Decimal magnitude = std::max(number, -number);
  return next_multiple({.step = step, .integers = true}, magnitude) == magnitude;
}

bool Numeral::add(const Numbers& numbers, const Taboo* taboo, uint8_t byte) {
  if (is_digit(byte)) return add_digit(numbers, taboo, byte - '0');
  if (byte == '-' && last_ == Last::nothing) {
    negative_ = true;
    return move_to(Last::minus) && can_finish(numbers, taboo);
  }
  if (byte == '.' && last_ == Last::whole_digit) {
    return finest_unit(numbers, digits_) < Decimal::kOne && move_to(Last::point) &&
           can_finish(numbers, taboo);
  }
  if (byte == 'e' || byte == 'E') {
    return numbers.exponents && taboo == nullptr && last_ < Last::exponent_mark &&
           is_whole(numbers, taboo) && move_to(Last::exponent_mark);
  }
  return (byte == '+' || byte == '-') && last_ == Last::exponent_mark &&
         move_to(Last::exponent_sign);
}

bool Numeral::add_digit(const Numbers& numbers, const Taboo* taboo, int64_t digit) {
  // With two digits of exponent, a double is still finite.
  if (last_ >= Last::exponent_mark) {
    return last_ != Last::final_digit &&
           move_to(last_ == Last::exponent_digit ? Last::final_digit : Last::exponent_digit);
  }
  if (last_ < Last::point) {
    if ((last_ == Last::whole_digit && digits_ == 0) || digits_ >= Decimal::kOne / 10) return false;
    last_ = Last::whole_digit;
  } else {
    if (Decimal::kOne / power_of_ten(places_) <= finest_unit(numbers, magnitude().whole))
      return false;
    ++places_;
    last_ = Last::fraction_digit;
  }
  digits_ = digits_ * 10 + digit;
  return can_finish(numbers, taboo);
}

Decimal Numeral::magnitude() const {
  const int64_t scale = power_of_ten(places_);
  return {digits_ / scale, digits_ % scale * (Decimal::kOne / scale)};
}

uint32_t Numeral::hash() const { return hash_number(negative_ ? -magnitude() : magnitude()); }

bool Numeral::can_finish(const Numbers& numbers, const Taboo* taboo) const {
  const auto any_between = [&](Decimal first, Decimal end) {
    return count_between(numbers, negative_, first, end, taboo, 1) > 0;
  };
  if (last_ == Last::minus) return any_between({}, kInfinity);
  if (last_ != Last::whole_digit || digits_ == 0)
    return any_between(magnitude(), magnitude().plus(Decimal::kOne / power_of_ten(places_)));

  // Each further digit makes the run of whole parts that start this way ten times as long.
  const int64_t most = numbers.magnitudes[negative_].most.whole;
  for (int64_t first = digits_, run = 1;; first *= 10, run *= 10) {
    if (any_between({first, 0}, {first + run, 0})) return true;
    if (first > most / 10) return false;
  }
}

bool Numeral::is_whole(const Numbers& numbers, const Taboo* taboo) const {
  const bool after_digit =
      last_ == Last::whole_digit || last_ == Last::fraction_digit || last_ >= Last::exponent_digit;
  return after_digit &&
         count_between(numbers, negative_, magnitude(), magnitude().plus(1), taboo, 1) > 0;
}

}  // namespace thimble::json_schema
