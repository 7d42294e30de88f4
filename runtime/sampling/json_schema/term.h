// One thing that a value has to satisfy. Mostly it is a keyword, and points at the keyword's value.
#pragma once

#include <cstdint>

namespace thimble::json_schema {

enum class Kind : uint8_t {
  nothing,
  list,  // Of terms, in the grammar's memory. Only a node's key is one.
  fits,  // A subschema whose keywords have not been read yet.

  // Each of these can be met in several ways. They are settled in this order.
  any_of,
  one_of,
  condition,   // The subschema that has an `if`.
  dependency,  // From its keyword's value to the end of its name, whose bytes are the detail.
  fails,       // A subschema. The detail is 1 if it is a `not`'s own.
  fails_each,  // A stretch of an array of subschemas, with the bracket or comma at each end.
               // The detail is 1 if they are the rivals of a `oneOf`'s alternative.

  types,  // The detail has them.
  among,  // An `enum`, or with a detail of 1 a `const`.
  unlike,

  // With a detail of 1, these are to be broken.
  minimum,
  maximum,
  exclusive_minimum,
  exclusive_maximum,
  min_length,
  max_length,
  min_items,
  max_items,
  min_properties,
  max_properties,
  pattern,

  format,
  multiple_of,

  prefix_items,
  items,     // The detail is how many items it skips.
  contains,  // The detail is how many.
  unique_items,
  first_item_fails,

  properties,
  pattern_properties,
  // The detail is how many of the terms before it are its `properties` and `patternProperties`.
  additional_properties,
  property_names,
  required,

  // These do not suggest that the value is an object.
  has,
  lacks,
  avoids,        // Names to leave out unless they are required.
  member_fails,  // Its name, which the subschema follows.
  closed,        // It has no names but those that the schema provides for.
};

class Term {
 public:
  static constexpr uint32_t kMaxDetail = (1U << 13U) - 1;

  constexpr Term() = default;
  constexpr Term(Kind kind, uint32_t offset, uint32_t bytes, uint32_t detail)
      : head_(offset << 8U | static_cast<uint8_t>(kind)), tail_(bytes << 13U | detail) {}

  constexpr Kind kind() const { return static_cast<Kind>(head_ & 0xFFU); }
  constexpr uint32_t offset() const { return head_ >> 8U; }
  constexpr uint32_t bytes() const { return tail_ >> 13U; }
  constexpr uint32_t detail() const { return tail_ & kMaxDetail; }

  constexpr Term as(Kind kind, uint32_t detail = 0) const {
    return {kind, offset(), bytes(), detail};
  }
  constexpr bool is_between(Kind first, Kind last) const {
    return first <= kind() && kind() <= last;
  }
  constexpr bool operator==(const Term&) const = default;

 private:
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
};

constexpr Term types_term(uint32_t types) { return {Kind::types, 0, 0, types}; }

}  // namespace thimble::json_schema
