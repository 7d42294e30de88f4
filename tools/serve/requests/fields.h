// Reading the fields of a request. In each, null is the same as absent.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "tools/host/json.h"
#include "tools/serve/requests/api_error.h"

namespace thimble::host::serve {

[[noreturn]] inline void refuse(const char* parameter, std::string_view reason) {
  throw ApiError(400, fmt::format("{} {}", parameter, reason), parameter);
}

inline uint64_t string_bytes(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().size() : 0;
}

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
  const double number = given.is_number() ? given.get<double>() : -1;
  if (number < least || number > most || (kWhole && number != static_cast<Number>(number)))
    refuse(name,
           fmt::format("must be a {}number from {} to {}", kWhole ? "whole " : "", least, most));
  value = static_cast<Number>(number);
}

}  // namespace thimble::host::serve
