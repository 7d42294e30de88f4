// How a model writes its calls.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/status.h"
#include "runtime/tool_calls/text.h"
#include "thimble/thimble.h"

namespace thimble::tool_calls {

constexpr uint32_t kMaxSyntaxBytes = THIMBLE_MAX_SYNTAX_BYTES;
constexpr uint32_t kMaxQuoteBytes = 32;

// Of THIMBLE_DIALECT_TAGS.
constexpr std::string_view kParameterOpening = "<parameter=";
constexpr std::string_view kParameterClosing = "\n</parameter>\n";
constexpr std::string_view kFunctionClosing = "</function>";

constexpr bool is_name_byte(char byte) { return is_alphanumeric(byte) || is_one_of(byte, "_-.:/"); }

// A thimble_call_syntax that has been checked.
struct Syntax {
  std::string_view marker;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view between;
  std::string_view closing;
  std::string_view quote;
  thimble_dialect dialect = THIMBLE_DIALECT_JSON;
  bool marker_leads = false;

  char arguments_opening() const { return "{(<{"[dialect]; }
};

inline constexpr std::array kSyntaxStrings = {&Syntax::marker,     &Syntax::before_name,
                                              &Syntax::after_name, &Syntax::between,
                                              &Syntax::closing,    &Syntax::quote};

// It borrows the strings.
Result<Syntax> check_syntax(const thimble_call_syntax& given);

// Null if there is none of that number.
const thimble_call_syntax* preset_syntax(int32_t preset);

}  // namespace thimble::tool_calls
