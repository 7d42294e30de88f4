// Numbers as JSON writes them, in decimal fixed point, so that no bound is blurred by binary.
#pragma once

#include <compare>
#include <cstdint>

#include "runtime/sampling/json_schema/value.h"

namespace thimble::json_schema {

struct Decimal {
  static constexpr int64_t kOne = 1'000'000'000'000'000'000;

  int64_t whole = 0;     // Rounded down, so that...
  int64_t fraction = 0;  // ...this is from 0 up to kOne.

  // A step is at most kOne either way.
  constexpr Decimal plus(int64_t step) const {
    const int64_t sum = fraction + step;
    const int64_t carry = sum < 0 ? -1 : sum >= kOne ? 1 : 0;
    return {whole + carry, sum - carry * kOne};
  }
  constexpr Decimal operator-() const { return Decimal{-whole, 0}.plus(-fraction); }
  constexpr auto operator<=>(const Decimal&) const = default;
};

constexpr Decimal kLargestDecimal{Decimal::kOne - 1, Decimal::kOne - 1};
constexpr Decimal kInfinity{2 * Decimal::kOne, 0};

// Both ends belong to it.
struct Interval {
  Decimal least = -kInfinity;
  Decimal most = kInfinity;

  constexpr bool empty() const { return most < least; }
  constexpr bool holds(const Interval& other) const {
    return least <= other.least && other.most <= most;
  }
  constexpr Interval operator-() const { return {-most, -least}; }
  constexpr bool operator==(const Interval&) const = default;
};

// The narrowest interval that holds a number.
Interval enclose(Value number);

bool is_integer(Value number);

// Equal numbers have equal hashes, however they are written.
uint32_t hash_number(Decimal number);
uint32_t hash_scalar(Value scalar);

}  // namespace thimble::json_schema
