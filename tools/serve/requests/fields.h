// Reading the fields of a request. In each, null is the same as absent.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>
#include <string_view>

#include "tools/host/failure.h"
#include "tools/host/json.h"
#include "tools/serve/requests/api_error.h"

namespace thimble::host::serve {

[[noreturn]] inline void refuse(const char* parameter, std::string_view reason) {
  throw ApiError(400, fmt::format("{} {}", parameter, reason), parameter);
}

// Turns a Failure that the work throws into a refusal of this field.
auto blaming(const char* parameter, const auto& work) {
  try {
    return work();
  } catch (const Failure& failure) {
    throw ApiError(400, failure.what(), parameter);
  }
}

inline uint64_t string_bytes(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().size() : 0;
}

// No less than the text that the value would be written as. An escape writes a byte in six.
inline uint64_t most_text_bytes(const Json& value) {
  constexpr uint64_t kMostNumberBytes = 25;
  if (value.is_primitive()) return kMostNumberBytes + 6 * string_bytes(value);
  uint64_t bytes = 3;
  for (auto item = value.begin(); item != value.end(); ++item)
    bytes += (value.is_object() ? 3 + 6 * item.key().size() : 0) + most_text_bytes(*item);
  return bytes;
}

// It is written into a string that doubles.
constexpr uint64_t kCopiesOfWrittenJson = 3;

inline void read_flag(const Json& object, const char* name, bool& value) {
  const Json& given = member(object, name);
  if (given.is_null()) return;
  if (!given.is_boolean()) refuse(name, "must be true or false");
  value = given.get<bool>();
}

template <class Number>
void read_number(const Json& object, const char* name, Number least, Number most, Number& value) {
  const Json& given = member(object, name);
  if (given.is_null()) return;
  constexpr bool kWhole = std::is_integral_v<Number>;
  const double number = given.is_number() ? given.get<double>() : NAN;
  if (!(number >= least && number <= most) || (kWhole && number != static_cast<Number>(number)))
    refuse(name,
           fmt::format("must be a {}number from {} to {}", kWhole ? "whole " : "", least, most));
  value = static_cast<Number>(number);
}

// For a field that only groups others. It may be absent.
inline const Json& read_object(const Json& object, const char* name) {
  const Json& given = member(object, name);
  if (!given.is_null() && !given.is_object()) refuse(name, "must be an object");
  return given;
}

}  // namespace thimble::host::serve
