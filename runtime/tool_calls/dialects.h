// Turning a model's arguments into JSON, a byte at a time. The grammar judges the JSON, so a byte
// is taken only if the arguments can still be finished after it.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/tool_calls/json_writer.h"
#include "runtime/tool_calls/syntax.h"
#include "runtime/tool_calls/text.h"

namespace thimble::tool_calls {

// A number or a word that might yet be the start of a string.
constexpr uint32_t kMaxScalarBytes = 32;

// Where in a call's arguments the model is.
class Arguments {
 public:
  // False if the byte cannot come next. This and the writer are then spoilt.
  bool take(const Syntax& syntax, char byte, JsonWriter& json);
  bool are_over(const JsonWriter& json) const;

  // What may come next of plain tokens, as long as they have none of the telling bytes, which may
  // end a key or a string here.
  json_schema::PlainRoom plain_room(const Syntax& syntax, JsonWriter& json) const;
  std::string_view telling_bytes(const Syntax& syntax) const;

 private:
  enum class Place : uint8_t {
    structure,   // Brackets, commas, numbers and words, much as in JSON.
    before_key,  // Of a key that has no quotes.
    in_key,
    in_quotes,  // A string with Python's escapes.
    after_escape,
    in_raw_string,  // One with no escapes, up to a delimiter.
    in_raw_value,   // The same, but it may yet be a number or a word.
    before_tag,
    in_tag,
  };

  bool take_structure(const Syntax& syntax, char byte, JsonWriter& json);
  bool take_bracket(const Syntax& syntax, char byte, JsonWriter& json);
  bool open_string(const Syntax& syntax, char byte, JsonWriter& json);
  bool take_key(const Syntax& syntax, char byte, JsonWriter& json);
  bool take_quoted(char byte, JsonWriter& json);
  bool take_raw(const Syntax& syntax, char byte, JsonWriter& json);
  bool take_raw_value(const Syntax& syntax, char byte, JsonWriter& json);
  bool take_tag(char byte, JsonWriter& json);
  bool start_tagged_value(JsonWriter& json);
  bool end_raw(const Syntax& syntax);
  bool has_bare_keys(const Syntax& syntax) const;

  bool move_to(Place place, std::string_view due = {});

  uint64_t objects_ = 0;  // A bit for each open bracket, the innermost lowest: set for an object.
  std::string_view due_;  // These bytes must come first.
  Place place_ = Place::structure;
  uint8_t depth_ = 0;
  uint8_t none_bytes_ = 0;  // Of Python's None.
  char quote_ = 0;
  bool may_space_ = false;
  bool has_parameters_ = false;
  ShortText<kMaxScalarBytes + kMaxQuoteBytes> held_;  // Of a raw value, and not yet written.
};

}  // namespace thimble::tool_calls
