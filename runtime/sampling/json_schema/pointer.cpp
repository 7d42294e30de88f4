#include "runtime/sampling/json_schema/pointer.h"

namespace thimble::json_schema {
namespace {

// Gives one segment at a time, with its escapes undone.
class PointerBytes {
 public:
  static constexpr int kSeparator = -3;

  explicit PointerBytes(Value reference) : bytes_(reference) {}

  // Negative at the end of a segment.
  int next() {
    const int byte = next_of_fragment();
    if (byte != '~') return byte == '/' ? kSeparator : byte;
    const int digit = next_of_fragment();
    return digit == '0' ? '~' : digit == '1' ? '/' : StringBytes::kMalformed;
  }

 private:
  int next_of_fragment() {
    const int byte = bytes_.next();
    if (byte != '%') return byte;
    const int high = hex_value(bytes_.next());
    const int low = high < 0 ? high : hex_value(bytes_.next());
    return low < 0 ? StringBytes::kMalformed : high * 16 + low;
  }

  StringBytes bytes_;
};

bool segment_names(PointerBytes segment, Value name) {
  for (StringBytes bytes(name);;) {
    const int byte = segment.next();
    const int expected = bytes.next();
    if (byte < 0 || byte != expected) return byte < 0 && expected < 0;
  }
}

bool segment_counts(PointerBytes segment, uint64_t index) {
  uint64_t number = 0;
  int byte = segment.next();
  if (byte < 0) return false;
  for (; is_digit(byte) && number <= index; byte = segment.next())
    number = number * 10 + (byte - '0');
  return byte < 0 && number == index;
}

// Of members with one name, the last counts.
Value child_at(Value parent, const PointerBytes& segment) {
  Value found;
  uint64_t index = 0;
  for (Children children(parent); children.next(); ++index) {
    if (type_of(parent) == kObject ? segment_names(segment, children.name())
                                   : segment_counts(segment, index))
      found = children.value();
  }
  return found;
}

}  // namespace

Value follow_pointer(Value root, std::string_view fragment, uint32_t& searched_bytes) {
  PointerBytes bytes(fragment);
  int byte = bytes.next();
  Value target = root;
  while (byte == PointerBytes::kSeparator && !target.empty()) {
    searched_bytes += static_cast<uint32_t>(target.size());
    target = child_at(target, bytes);
    for (byte = 0; byte >= 0;) byte = bytes.next();
  }
  return byte == StringBytes::kEnd ? target : Value{};
}

}  // namespace thimble::json_schema
