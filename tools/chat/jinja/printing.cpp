#include "tools/chat/jinja/printing.h"

#include <unicode/uchar.h>
#include <list>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

// fmt's shortest form turns to an exponent just where Python's does.
std::string real_text(double real, bool json) {
  if (std::isnan(real)) return json ? "NaN" : "nan";
  if (json && std::isinf(real)) return real < 0 ? "-Infinity" : "Infinity";
  const std::string digits = fmt::format("{}", real);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string escape_in_json(int32_t code, bool ascii) {
  constexpr std::string_view kShort = "\"\\\b\f\n\r\t";
  if (code < 0) return "";
  if (const size_t at = code < 0x80 ? kShort.find(static_cast<char>(code)) : Text::kNowhere;
      at != Text::kNowhere)
    return {'\\', "\"\\bfnrt"[at]};
  if (code >= ' ' && (!ascii || code <= '~')) return "";
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", int{U16_LEAD(code)}, int{U16_TRAIL(code)});
}

std::string escape_in_repr(int32_t code, char quote) {
  if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
  if (code == '\n' || code == '\r' || code == '\t') return escape_in_json(code, false);
  if (code < 0 || code == ' ' || (U_GET_GC_MASK(code) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0)
    return "";
  if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

// Writes JSON if it has a style, and otherwise what repr() does.
class Printer {
 public:
  Printer(Heap& heap, const JsonStyle* style) : heap_(heap), style_(style) {}

  Text run(const Value& value) {
    write(value);
    return out_;
  }

 private:
  bool json() const { return style_ != nullptr; }
  void put(std::string_view bytes, Origin origin) { out_.append(heap_, bytes, origin); }

  void write(const Value& value) {
    const Heap::Level level(heap_);
    const Origin origin = value.origin();
    switch (value.kind()) {
      case Kind::none: return put(json() ? "null" : "None", origin);
      case Kind::boolean:
        if (json()) return put(value.is_true() ? "true" : "false", origin);
        return put(value.is_true() ? "True" : "False", origin);
      case Kind::integer: return put(std::to_string(value.integer()), origin);
      case Kind::real: return put(real_text(value.real(), json()), origin);
      case Kind::text: return write_string(value.text());
      case Kind::list: return write_list(value.list(), origin);
      case Kind::dict: return write_dict(value.dict(), origin);
      default:
        if (json()) value.refuse_type("JSON");
        return put(value.is(Kind::undefined) ? "Undefined" : "<object>", origin);
    }
  }

  void write_string(const Text& text) {
    const auto has = [&text](char byte) { return text.view().find(byte) != Text::kNowhere; };
    const char quote = json() || (has('\'') && !has('"')) ? '"' : '\'';
    const Origin origin = text.highest_origin(heap_);
    put({&quote, 1}, origin);
    out_.append(heap_, rewrite_characters(heap_, text, [&](int32_t code) {
                  return json() ? escape_in_json(code, style_->ascii) : escape_in_repr(code, quote);
                }));
    put({&quote, 1}, origin);
  }

  void break_line(Origin origin) {
    if (!json() || !style_->indent) return;
    put("\n", origin);
    for (uint32_t level = 0; level < depth_; ++level) out_.append(heap_, *style_->indent);
  }

  void write_items(size_t count, Origin origin, const auto& write_item) {
    if (count == 0) return;
    ++depth_;
    for (size_t at = 0; at < count; ++at) {
      if (at > 0) out_.append(heap_, json() ? style_->comma : Text(", ", origin));
      break_line(origin);
      write_item(at);
    }
    --depth_;
    break_line(origin);
  }

  void write_list(const List& list, Origin origin) {
    const bool round = !json() && list.flavour() == List::Flavour::tuple;
    put(round ? "(" : "[", origin);
    write_items(list.size(), origin, [&](size_t at) { write(list[at]); });
    put(!round ? "]" : list.size() == 1 ? ",)" : ")", origin);
  }

  void write_dict(const Dict& dict, Origin origin) {
    heap_.spend(dict.entries().size());
    std::vector<const Dict::Entry*> entries;
    entries.reserve(dict.entries().size());
    for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
    if (json() && style_->sorts_keys) {
      std::list<const Dict::Entry*> sorted(entries.begin(), entries.end());
      sorted.sort([this](const auto* left, const auto* right) {
        return less(heap_, left->key, right->key);
      });
      entries.assign(sorted.begin(), sorted.end());
    }
    put("{", origin);
    write_items(entries.size(), origin, [&](size_t at) {
      const Value& key = entries[at]->key;
      write(json() && !key.is(Kind::text) ? Value(Printer(heap_, style_).run(key)) : key);
      out_.append(heap_, json() ? style_->colon : Text(": ", origin));
      write(entries[at]->value);
    });
    put("}", origin);
  }

  Heap& heap_;
  const JsonStyle* style_;
  Text out_;
  uint32_t depth_ = 0;
};

// fmt's specifications are Python's.
Text format_value(Heap& heap, const Value& value, std::string_view specification) {
  if (specification.empty()) return to_text(heap, value);
  constexpr size_t kMostSpecificationBytes = 8;
  constexpr size_t kMostDigits = 3;
  size_t digits = 0;
  const auto too_wide = [&digits](char byte) {
    digits = byte >= '0' && byte <= '9' ? digits + 1 : 0;
    return digits > kMostDigits || byte == '{' || byte == '}';
  };
  if (specification.size() > kMostSpecificationBytes ||
      std::ranges::any_of(specification, too_wide))
    refuse("it has a format that is too long");
  const auto apply = [&](const auto& plain, Origin origin) {
    try {
      const std::string pattern = fmt::format("{{:{}}}", specification);
      return Text::copy(heap, fmt::format(fmt::runtime(pattern), plain), origin);
    } catch (const fmt::format_error&) {
      refuse("it has the format '{}', which does not suit its value", specification);
    }
  };
  if (value.is_whole() && specification.find_first_of("efg") == Text::kNowhere)
    return apply(value.integer(), value.origin());
  if (value.is_number()) return apply(value.real(), value.origin());
  const Text text = to_text(heap, value);
  heap.scan(text.size());
  return apply(text.view(), text.highest_origin(heap));
}

// `flags` is what stands between the percent sign and the letter.
Text format_percent(Heap& heap, const Value& value, std::string_view flags, char letter) {
  const bool left = flags.starts_with('-');
  const std::string width(flags.substr(left ? 1 : 0));
  if (letter == 's' || letter == 'r') {
    const Text text = letter == 's' ? to_text(heap, value) : to_repr(heap, value);
    return format_value(heap, text, width.empty() ? "" : (left ? "<" : ">") + width);
  }
  return format_value(heap, value, (left ? "<" : "") + width + (letter == 'i' ? 'd' : letter));
}

}  // namespace

Text to_text(Heap& heap, const Value& value) {
  if (value.is(Kind::text)) return value.text();
  return value.is(Kind::undefined) ? Text() : to_repr(heap, value);
}

Text to_repr(Heap& heap, const Value& value) { return Printer(heap, nullptr).run(value); }

Text to_json(Heap& heap, const Value& value, const JsonStyle& style) {
  return Printer(heap, &style).run(value);
}

Text format_with_percents(Heap& heap, const Text& pattern, const Value& values) {
  const bool many = values.is(Kind::list) && values.list().flavour() == List::Flavour::tuple;
  const List items = many ? values.list() : List::of(heap, {&values, 1});
  const std::string_view bytes = pattern.view();
  heap.scan(bytes.size());
  Text result;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = 0; (at = bytes.find('%', done)) != Text::kNowhere;) {
    result.append(heap, pattern.substr(done, at - done));
    const size_t letter = bytes.find_first_not_of("-+ #.0123456789", at + 1);
    if (letter == Text::kNowhere || (bytes[letter] != '%' && used == items.size()))
      refuse("it has a format that does not fit its values");
    const std::string_view flags = bytes.substr(at + 1, letter - at - 1);
    result.append(heap, bytes[letter] == '%'
                            ? pattern.substr(letter, 1)
                            : format_percent(heap, items[used++], flags, bytes[letter]));
    done = letter + 1;
  }
  result.append(heap, pattern.substr(done));
  return result;
}

Text format_with_braces(Heap& heap, const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  heap.spend(bytes.size() / 4);
  Text result;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", done)) != Text::kNowhere;) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    result.append(heap, pattern.substr(done, at - done + (doubled ? 1 : 0)));
    const size_t end = doubled ? at + 1 : bytes.find('}', at);
    if (end == Text::kNowhere || end == at) refuse("it has a format with a lone brace");
    done = end + 1;
    if (doubled) continue;

    const std::string_view field = bytes.substr(at + 1, end - at - 1);
    const std::string_view name = field.substr(0, field.find(':'));
    size_t index = name.empty() ? used++ : SIZE_MAX;
    std::from_chars(name.data(), name.data() + name.size(), index);
    const Value* value = arguments.find(heap, index, name);
    if (value == nullptr) refuse("it has a format that does not fit its values");
    result.append(
        heap, format_value(heap, *value, field.substr(std::min(name.size() + 1, field.size()))));
  }
  result.append(heap, pattern.substr(done));
  return result;
}

}  // namespace thimble::jinja
