#include "runtime/sampling/json_schema/value.h"

#include <algorithm>

#include "format/prefix.h"

namespace thimble::json_schema {
namespace {

constexpr uint32_t kMostNesting = 128;

constexpr int32_t kHighSurrogates = 0xD800;
constexpr int32_t kLowSurrogates = 0xDC00;
constexpr int32_t kSurrogatesEnd = 0xE000;

// Each of these takes something off the front of `rest`, and says whether it was there.

bool take(std::string_view& rest, std::string_view word) {
  if (!starts_with(rest, word)) return false;
  rest.remove_prefix(word.size());
  return true;
}

bool take_run(std::string_view& rest, std::string_view bytes) {
  const size_t run = std::min(rest.find_first_not_of(bytes), rest.size());
  rest.remove_prefix(run);
  return run > 0;
}

bool take_space(std::string_view& rest) { return take_run(rest, " \n\r\t"); }
bool take_digits(std::string_view& rest) { return take_run(rest, "0123456789"); }

bool take_number(std::string_view& rest) {
  take(rest, "-");
  if (!take(rest, "0") && !take_digits(rest)) return false;
  if (take(rest, ".") && !take_digits(rest)) return false;
  if (!take(rest, "e") && !take(rest, "E")) return true;
  if (!take(rest, "+")) take(rest, "-");
  return take_digits(rest);
}

bool take_string(std::string_view& rest) {
  if (!rest.starts_with('"')) return false;
  StringBytes bytes(rest);
  int byte = 0;
  while (byte >= 0) byte = bytes.next();
  rest = bytes.rest();
  return byte == StringBytes::kEnd;
}

bool take_scalar(std::string_view& rest) {
  if (rest.starts_with('"')) return take_string(rest);
  return take(rest, "true") || take(rest, "false") || take(rest, "null") || take_number(rest);
}

bool take_name(std::string_view& rest) {
  take_space(rest);
  if (!take_string(rest)) return false;
  take_space(rest);
  return take(rest, ":");
}

Status take_value(std::string_view& rest) {
  constexpr Status kMalformed{Code::invalid_argument, "the schema is not JSON"};
  std::array<char, kMostNesting> closers{};
  for (uint32_t depth = 0;;) {
    if (depth > 0 && closers[depth - 1] == '}' && !take_name(rest)) return kMalformed;
    take_space(rest);
    if (const bool object = take(rest, "{"); object || take(rest, "[")) {
      if (depth == kMostNesting)
        return {Code::limit, "the schema is nested too deeply", depth + 1, kMostNesting};
      closers[depth++] = object ? '}' : ']';
      take_space(rest);
      if (!rest.starts_with(closers[depth - 1])) continue;
    } else if (!take_scalar(rest)) {
      return kMalformed;
    }
    for (;; --depth) {
      if (depth == 0) return {};
      take_space(rest);
      if (!take(rest, {&closers[depth - 1], 1})) break;
    }
    if (!take(rest, ",")) return kMalformed;
  }
}

// Within a container that has passed `parse`, only quotes and brackets need to be followed.
size_t child_bytes(const char* rest) {
  size_t end = 0;
  for (uint32_t depth = 0;; ++end) {
    const char byte = rest[end];
    const bool closes = byte == '}' || byte == ']';
    if (depth == 0 && (closes || byte == ',' || byte == ':' || byte <= ' ')) break;
    if (closes) --depth;
    if (byte == '{' || byte == '[') ++depth;
    if (byte != '"') continue;
    while (rest[++end] != '"') end += rest[end] == '\\' ? 1 : 0;
  }
  return end;
}

Value cut_child(std::string_view& rest) {
  take_space(rest);
  const Value child(rest.data(), child_bytes(rest.data()));
  rest.remove_prefix(child.size());
  take_space(rest);
  return child;
}

}  // namespace

Result<Value> parse(std::string_view text, std::string_view& fault) {
  take_space(text);
  const char* start = text.data();
  const Status status = take_value(text);
  const Value value(start, static_cast<size_t>(text.data() - start));
  if (status.ok()) take_space(text);
  if (status.ok() && text.empty()) return value;
  fault = {text.data(), text.empty() ? 0 : utf8::decode(text).bytes};
  return status.ok() ? Status{Code::invalid_argument, "text follows the schema"} : status;
}

Type type_of(Value value) {
  switch (value.front()) {
    case 'n': return kNull;
    case 't':
    case 'f': return kBoolean;
    case '"': return kString;
    case '[': return kArray;
    case '{': return kObject;
    default: return kNumber;
  }
}

bool Children::next() {
  if (!take(rest_, ",") && !take(rest_, named_ ? "{" : "[")) return false;
  take_space(rest_);
  if (rest_.size() == 1) return false;
  if (named_) {
    name_ = cut_child(rest_);
    take(rest_, ":");
  }
  value_ = cut_child(rest_);
  return true;
}

int StringBytes::next() {
  if (given_bytes_ == character_bytes_) {
    const int32_t code_point = read_character();
    if (code_point < 0x80) return code_point;
    character_bytes_ = utf8::encode(code_point, character_.data());
    given_bytes_ = 0;
  }
  return static_cast<uint8_t>(character_[given_bytes_++]);
}

int32_t StringBytes::read_character() {
  if (rest_.empty()) return kMalformed;
  if (take(rest_, "\"")) return kEnd;
  if (take(rest_, "\\")) return read_escape();
  const utf8::Character character = utf8::decode(rest_);
  if (character.form != utf8::Form::valid || character.code_point < ' ') return kMalformed;
  rest_.remove_prefix(character.bytes);
  return static_cast<int32_t>(character.code_point);
}

int32_t StringBytes::read_escape() {
  for (size_t i = 0; i < kEscapeLetters.size(); ++i) {
    if (take(rest_, {&kEscapeLetters[i], 1})) return kEscapedBytes[i];
  }
  const int32_t first = read_code_unit();
  if (first < kHighSurrogates || first >= kSurrogatesEnd) return first;
  const int32_t second = first < kLowSurrogates && take(rest_, "\\") ? read_code_unit() : 0;
  if (second < kLowSurrogates || second >= kSurrogatesEnd) return kMalformed;
  return 0x10000 + ((first - kHighSurrogates) << 10) + (second - kLowSurrogates);
}

int32_t StringBytes::read_code_unit() {
  if (!take(rest_, "u")) return kMalformed;
  int32_t unit = 0;
  for (int digits = 0; digits < 4; ++digits, rest_.remove_prefix(1)) {
    if (rest_.empty() || hex_value(rest_.front()) < 0) return kMalformed;
    unit = unit * 16 + hex_value(rest_.front());
  }
  return unit;
}

bool string_is(Value string, std::string_view text) {
  StringBytes bytes(string);
  const auto comes_next = [&](char byte) { return bytes.next() == static_cast<uint8_t>(byte); };
  return std::all_of(text.begin(), text.end(), comes_next) && bytes.next() == StringBytes::kEnd;
}

bool same_strings(Value one, Value other) {
  for (StringBytes ones(one), others(other);;) {
    const int byte = ones.next();
    if (byte != others.next()) return false;
    if (byte < 0) return true;
  }
}

uint32_t count_children(Value parent) {
  uint32_t count = 0;
  for (Children children(parent); children.next();) ++count;
  return count;
}

Value member_named(Value object, std::string_view name) {
  Value found;
  for (Children members(object); object.starts_with('{') && members.next();) {
    if (string_is(members.name(), name)) found = members.value();
  }
  return found;
}

Value member_named_like(Value object, Value name) {
  Value found;
  for (Children members(object); members.next();) {
    if (same_strings(members.name(), name)) found = members.value();
  }
  return found;
}

Value value_at(const char* start) { return {start, child_bytes(start)}; }

Value value_after(Value name) {
  const char* start = name.data() + name.size();
  while (*start == ':' || static_cast<uint8_t>(*start) <= ' ') ++start;
  return value_at(start);
}

Value plain_name_before(const char* value) {
  const char* last = value - 1;
  while (*last != '"') --last;
  const char* first = last - 1;
  while (*first != '"') --first;
  return {first, static_cast<size_t>(last + 1 - first)};
}

uint32_t hash_string(Value string) {
  uint32_t hash = kEmptyHash;
  StringBytes characters(string);
  for (int32_t next = characters.read_character(); next >= 0; next = characters.read_character())
    hash = hash_character(hash, next);
  return hash;
}

uint32_t count_characters(Value string) {
  uint32_t count = 0;
  StringBytes bytes(string);
  for (int byte = bytes.next(); byte >= 0; byte = bytes.next()) count += byte >> 6 != 2 ? 1 : 0;
  return count;
}

}  // namespace thimble::json_schema
