#include "runtime/tool_calls/dialects.h"

#include <algorithm>
#include <utility>

namespace thimble::tool_calls {
namespace {

constexpr uint8_t kMostBrackets = 64;
constexpr std::string_view kQuote = "\"";

// JSON for what is held, at its longest: a quote, and six bytes for each.
using Json = ShortText<2 + 6 * (kMaxScalarBytes + kMaxQuoteBytes)>;

// As the grammar spells its names and literals.
Json escaped(std::string_view text, std::string_view before = {}) {
  Json json;
  json.add(before);
  for (const char byte : text) json_schema::escape_byte(byte, [&](char out) { json.add(out); });
  return json;
}

bool write_escaped(char byte, JsonWriter& json) {
  const bool is_plain = static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\';
  return is_plain ? json.write({&byte, 1}) : json.write(escaped({&byte, 1}).view());
}

// Python's True, False and None become JSON's, letter for letter. Zero is a misspelling.
char json_letter(char byte, uint8_t& none_bytes) {
  if (none_bytes == 0 && byte != 'N') return byte == 'T' ? 't' : byte == 'F' ? 'f' : byte;
  if (byte != "None"[none_bytes]) return 0;
  const char letter = "null"[none_bytes];
  none_bytes = static_cast<uint8_t>((none_bytes + 1) % 4);
  return letter;
}

// Empty if no number or word starts like the text.
Json scalar_of(std::string_view text) {
  Json json;
  uint8_t none_bytes = 0;
  for (const char byte : text) {
    if (json.size() == kMaxScalarBytes || !(is_alphanumeric(byte) || is_one_of(byte, "+-.")))
      return {};
    json.add(json_letter(byte, none_bytes));
  }
  return json;
}

bool is_whole_member(const Json& scalar, JsonWriter& json) {
  return std::ranges::any_of(std::string_view(",}"), [&](char next) {
    Json longer = scalar;
    longer.add(next);
    return json.takes(longer.view());
  });
}

// The end of a raw value's text that is, or may become, its delimiter.
struct Delimiter {
  size_t bytes;
  bool whole;
};

Delimiter find_delimiter(const Syntax& syntax, std::string_view text) {
  if (syntax.dialect == THIMBLE_DIALECT_BARE) {
    const size_t bytes = overlap(text, syntax.quote);
    return {bytes, bytes == syntax.quote.size()};
  }
  // A model that leaves out the newline before the tag still means to close.
  const std::string_view delimiter = head(kParameterClosing, kParameterClosing.size() - 1);
  const size_t bytes = std::max(overlap(text, delimiter), overlap(text, from(delimiter, 1)));
  return {bytes, bytes > 0 && text.back() == delimiter.back()};
}

}  // namespace

bool Arguments::move_to(Place place, std::string_view due) {
  place_ = place;
  due_ = due;
  return true;
}

bool Arguments::take(const Syntax& syntax, char byte, JsonWriter& json) {
  if (syntax.dialect == THIMBLE_DIALECT_JSON) return json.write({&byte, 1});
  if (!due_.empty()) return std::exchange(due_, from(due_, 1))[0] == byte;
  switch (place_) {
    case Place::structure: return take_structure(syntax, byte, json);
    case Place::before_key:
    case Place::in_key: return take_key(syntax, byte, json);
    case Place::in_quotes:
    case Place::after_escape: return take_quoted(byte, json);
    case Place::in_raw_string: return take_raw(syntax, byte, json);
    case Place::in_raw_value: return take_raw_value(syntax, byte, json);
    case Place::before_tag: return byte == '<' && move_to(Place::in_tag);
    case Place::in_tag: return take_tag(byte, json);
  }
  return false;
}

bool Arguments::are_over(const JsonWriter& json) const { return due_.empty() && json.is_whole(); }

json_schema::PlainRoom Arguments::plain_room(const Syntax& syntax, JsonWriter& json) const {
  if (syntax.dialect == THIMBLE_DIALECT_JSON) return json.room_after({});
  const bool is_unopened = place_ == Place::before_key || place_ == Place::in_raw_value;
  const bool is_open =
      place_ == Place::in_key || place_ == Place::in_quotes || place_ == Place::in_raw_string;
  if (!due_.empty() || !(is_unopened || is_open)) return kNoPlainRoom;
  json_schema::PlainRoom room =
      json.room_after(escaped(held_.view(), is_unopened ? kQuote : "").view());
  if (place_ == Place::before_key) room.rule_count = 0;  // A space may be no part of the key.
  if (!telling_bytes(syntax).empty()) room.only_strings = room.knows_other_bytes = false;
  return room;
}

std::string_view Arguments::telling_bytes(const Syntax& syntax) const {
  const bool tags = syntax.dialect == THIMBLE_DIALECT_TAGS;
  switch (place_) {
    case Place::before_key:
    case Place::in_key: return tags ? ">" : syntax.dialect == THIMBLE_DIALECT_PYTHON ? "=)" : ":}";
    case Place::in_raw_value: return held_.size() == 0 ? "[{" : ">";
    case Place::in_raw_string:
      return held_.size() == 0 ? "" : tags ? ">" : from(syntax.quote, syntax.quote.size() - 1);
    default: return {};
  }
}

// ---- What is much as in JSON ----

bool Arguments::has_bare_keys(const Syntax& syntax) const {
  return (objects_ & 1U) != 0 && (syntax.dialect == THIMBLE_DIALECT_BARE || depth_ == 1);
}

bool Arguments::take_structure(const Syntax& syntax, char byte, JsonWriter& json) {
  if (std::exchange(may_space_, false) && byte == ' ') return true;
  if (depth_ == 0 || is_one_of(byte, "[]{})")) return take_bracket(syntax, byte, json);
  if (syntax.dialect == THIMBLE_DIALECT_BARE ? byte == syntax.quote[0] : is_one_of(byte, "\"'"))
    return open_string(syntax, byte, json);
  if (is_space(byte) || byte == '"') return false;
  const char letter = json_letter(byte, none_bytes_);
  may_space_ = byte == ',' || byte == ':';
  if (byte == ',' && has_bare_keys(syntax)) move_to(Place::before_key);
  return json.write({&letter, 1});
}

// The outermost are the dialect's own.
bool Arguments::take_bracket(const Syntax& syntax, char byte, JsonWriter& json) {
  const bool tags = syntax.dialect == THIMBLE_DIALECT_TAGS;
  const bool opens = depth_ == 0 || byte == '[' || byte == '{';
  char bracket = depth_ == 0 ? '{' : byte;
  if (syntax.dialect == THIMBLE_DIALECT_PYTHON && depth_ == 1 && !opens) {
    if (byte != ')') return false;
    bracket = '}';
  }
  if ((opens && depth_ == kMostBrackets) || !json.write({&bracket, 1})) return false;
  if (!opens) {
    objects_ >>= 1U;
    return --depth_ == 1 && tags ? move_to(Place::before_tag, kParameterClosing)
                                 : move_to(Place::structure);
  }
  objects_ = objects_ << 1U | (bracket == '{' ? 1U : 0U);
  if (++depth_ == 1 && tags) return move_to(Place::in_tag);
  return move_to(has_bare_keys(syntax) ? Place::before_key : Place::structure);
}

bool Arguments::open_string(const Syntax& syntax, char byte, JsonWriter& json) {
  quote_ = byte;
  if (!json.write(kQuote)) return false;
  return syntax.dialect == THIMBLE_DIALECT_BARE
             ? move_to(Place::in_raw_string, from(syntax.quote, 1))
             : move_to(Place::in_quotes);
}

// A byte has its usual meaning if it can, and is otherwise part of the key.
bool Arguments::take_key(const Syntax& syntax, char byte, JsonWriter& json) {
  const bool python = syntax.dialect == THIMBLE_DIALECT_PYTHON;
  if (place_ == Place::before_key) {
    if (std::exchange(may_space_, false) && byte == ' ') return true;
    if (byte == (python ? ')' : '}') && json.takes("}")) return take_bracket(syntax, byte, json);
    if (!json.write(kQuote)) return false;
    move_to(Place::in_key);
  }
  const bool tags = syntax.dialect == THIMBLE_DIALECT_TAGS;
  if (byte != (python ? '=' : tags ? '>' : ':') || !json.write("\":"))
    return write_escaped(byte, json);
  may_space_ = syntax.dialect == THIMBLE_DIALECT_BARE;
  return tags ? start_tagged_value(json) : move_to(Place::structure);
}

// ---- Strings ----

bool Arguments::take_quoted(char byte, JsonWriter& json) {
  if (place_ == Place::after_escape) {
    const std::array escape = {'\\', byte};
    return json.write(byte == '\'' ? "'" : std::string_view(escape.data(), escape.size())) &&
           move_to(Place::in_quotes);
  }
  if (byte == '\\') return (json.takes("\\") || json.takes("'")) && move_to(Place::after_escape);
  if (byte == quote_) return json.write(kQuote) && move_to(Place::structure);
  return write_escaped(byte, json);
}

bool Arguments::take_raw(const Syntax& syntax, char byte, JsonWriter& json) {
  if (held_.size() == 0 && byte != '\n' && byte != '<' && !has_at(syntax.quote, 0, byte))
    return write_escaped(byte, json);
  held_.add(byte);
  const Delimiter delimiter = find_delimiter(syntax, held_.view());
  if (!json.write(escaped(head(held_.view(), held_.size() - delimiter.bytes)).view())) return false;
  held_.keep_last(delimiter.bytes);
  if (delimiter.whole) return json.write(kQuote) && end_raw(syntax);
  return delimiter.bytes == 0 || json.takes(kQuote) || json.takes(escaped(held_.view()).view());
}

bool Arguments::end_raw(const Syntax& syntax) {
  held_.keep_first(0);
  return syntax.dialect == THIMBLE_DIALECT_BARE ? move_to(Place::structure)
                                                : move_to(Place::before_tag, "\n");
}

// ---- Tags ----

// After the `<`.
bool Arguments::take_tag(char byte, JsonWriter& json) {
  if (byte == kFunctionClosing[1])
    return json.write("}") && move_to(Place::structure, from(kFunctionClosing, 2));
  return byte == kParameterOpening[1] &&
         json.write(std::exchange(has_parameters_, true) ? ",\"" : kQuote) &&
         move_to(Place::in_key, from(kParameterOpening, 2));
}

// Nothing but the schema tells a string from another value.
bool Arguments::start_tagged_value(JsonWriter& json) {
  const bool only_strings =
      std::ranges::none_of(std::string_view("[{tfn-0123456789"), [&](char byte) {
        return json.takes({&byte, 1});
      });
  return only_strings ? json.write(kQuote) && move_to(Place::in_raw_string, "\n")
                      : move_to(Place::in_raw_value, "\n");
}

// A value is read as a string only if it cannot be read otherwise.
bool Arguments::take_raw_value(const Syntax& syntax, char byte, JsonWriter& json) {
  if (held_.size() == 0 && (byte == '[' || byte == '{') && json.takes({&byte, 1}))
    return take_bracket(syntax, byte, json);
  held_.add(byte);
  const Delimiter delimiter = find_delimiter(syntax, held_.view());
  const Json scalar = scalar_of(head(held_.view(), held_.size() - delimiter.bytes));
  if (scalar.size() > 0 &&
      (delimiter.bytes == 0 ? json.takes(scalar.view()) : is_whole_member(scalar, json)))
    return !delimiter.whole || (json.write(scalar.view()) && end_raw(syntax));
  held_.keep_first(held_.size() - 1);
  return json.write(kQuote) && move_to(Place::in_raw_string) && take_raw(syntax, byte, json);
}

}  // namespace thimble::tool_calls
