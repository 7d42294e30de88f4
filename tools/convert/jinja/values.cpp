#include "tools/convert/jinja/values.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "tools/convert/jinja/lexer.h"

namespace thimble::convert::jinja {
namespace {

// Bounds what one step can build, and keeps the product of two numbers in range.
constexpr size_t kMaxTextBytes = 1U << 20U;
constexpr int64_t kMaxNumber = INT32_MAX;

[[noreturn]] void unknown(const std::string& name) { throw Error("it uses '" + name + "'"); }

int64_t number_of(const Value& value) {
  const auto number = value.get<int64_t>();
  if (number < -kMaxNumber || number > kMaxNumber) throw Error("it has too large a number");
  return number;
}

Value argument(const Values& arguments, size_t at, const Value& fallback = undefined()) {
  return at < arguments.size() ? arguments[at] : fallback;
}

std::string joined(const Values& items, const std::string& separator) {
  std::string text;
  for (const Value& item : items) {
    text += (&item == items.data() ? "" : separator) + to_text(item);
    if (text.size() > kMaxTextBytes) throw Error("it makes too long a text");
  }
  return text;
}

Values split(const std::string& text, const std::string& separator) {
  if (separator.empty()) throw Error("it splits at nothing");
  Values parts;
  for (size_t first = 0, end = 0; end != text.npos; first = end + separator.size()) {
    end = text.find(separator, first);
    parts.emplace_back(text.substr(first, end - first));
  }
  return parts;
}

bool contains(const Value& container, const Value& item) {
  if (!container.is_string()) {
    const Values items = items_of(container);
    return std::ranges::find(items, item) != items.end();
  }
  return container.get<std::string>().find(item.get<std::string>()) != std::string::npos;
}

std::optional<Value> filter_text(const std::string& name, std::string text,
                                 const Values& arguments) {
  const auto other = [&](size_t at) { return argument(arguments, at).get<std::string>(); };
  if (name == "trim" || name == "strip" || name == "lstrip" || name == "rstrip") {
    const std::string letters = argument(arguments, 1, " \t\n\v\f\r");
    if (name != "lstrip") text.erase(text.find_last_not_of(letters) + 1);
    if (name != "rstrip") text.erase(0, text.find_first_not_of(letters));
    return text;
  }
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "title") {
    bool capital = name != "lower";
    for (char& letter : text) {
      const auto byte = static_cast<uint8_t>(letter);
      letter = static_cast<char>(capital ? std::toupper(byte) : std::tolower(byte));
      capital = name == "upper" || (name == "title" && std::isspace(byte) != 0);
    }
    return text;
  }
  if (name == "startswith") return text.starts_with(other(1));
  if (name == "endswith") return text.ends_with(other(1));
  if (name == "split" && arguments.size() == 2) return split(text, other(1));
  if (name == "replace" && arguments.size() == 3) return joined(split(text, other(1)), other(2));
  return std::nullopt;
}

// selectattr and rejectattr
Values select(Values items, const Values& arguments, bool wanted) {
  std::erase_if(items, [&](const Value& item) {
    const Value attribute = index(item, argument(arguments, 1));
    return wanted != (arguments.size() > 2 ? test(arguments[2], {attribute, argument(arguments, 3)})
                                           : is_true(attribute));
  });
  return items;
}

}  // namespace

bool is_true(const Value& value) {
  if (value.is_structured()) return !value.empty();
  return !value.is_discarded() && !value.is_null() && value != false && value != 0 &&
         value != Value("");
}

std::string to_text(const Value& value) {
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value == true ? "True" : "False";
  return value.is_number() ? value.dump() : value.get<std::string>();
}

Values items_of(const Value& value) {
  Values items;
  if (value.is_string()) {
    for (const char letter : value.get<std::string>()) items.emplace_back(std::string(1, letter));
  } else if (value.is_object()) {
    for (const auto& entry : value.items()) items.emplace_back(entry.key());
  } else if (!value.is_discarded()) {
    items = value.get<Values>();
  }
  return items;
}

Value index(const Value& container, const Value& key) {
  if (container.is_discarded()) throw Error("it looks into something undefined");
  if (container.is_object() && key.is_string()) {
    const auto found = container.find(key.get<std::string>());
    return found != container.end() ? *found : undefined();
  }
  if (!key.is_number() || !(container.is_array() || container.is_string())) return undefined();
  const Values items = items_of(container);
  const int64_t at = number_of(key) + (key < 0 ? std::ssize(items) : 0);
  return at >= 0 && at < std::ssize(items) ? items[static_cast<size_t>(at)] : undefined();
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const Values items = items_of(sequence);
  const int64_t stride = step.is_null() ? 1 : number_of(step);
  if (stride == 0) throw Error("it slices in steps of zero");
  const int64_t least = stride > 0 ? 0 : -1;
  const int64_t most = std::ssize(items) + least;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_null()) return fallback;
    return std::clamp(number_of(given) + (given < 0 ? std::ssize(items) : 0), least, most);
  };
  const int64_t end = bound(stop, stride > 0 ? most : least);
  Values kept;
  for (int64_t at = bound(start, stride > 0 ? least : most); stride > 0 ? at < end : at > end;
       at += stride) {
    kept.push_back(items[static_cast<size_t>(at)]);
  }
  return sequence.is_string() ? Value(joined(kept, "")) : Value(kept);
}

Value operate(const std::string& symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") {
    return (left == right || (left.is_discarded() && right.is_discarded())) == (symbol == "==");
  }
  if (symbol == "in") return contains(right, left);
  if (symbol == "~") return to_text(left) + to_text(right);
  if (symbol == "+" && left.is_string()) return left.get<std::string>() + right.get<std::string>();
  if (symbol == "+" && left.is_array()) {
    Value both = left;
    for (const Value& item : right.get<Values>()) both.push_back(item);
    return both;
  }
  const int64_t a = number_of(left);
  const int64_t b = number_of(right);
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "<") return a < b;
  if (symbol == "<=") return a <= b;
  if (symbol == ">") return a > b;
  if (symbol == ">=") return a >= b;
  if (symbol == "/" || b == 0) unknown(symbol);
  const int64_t remainder = (a % b + b) % b;
  return symbol == "%" ? remainder : (a - remainder) / b;
}

Value filter(const std::string& name, const Values& arguments) {
  const Value& subject = arguments.front();
  if (name == "safe") return subject;
  if (name == "string") return to_text(subject);
  if (name == "default") {
    const bool missing =
        is_true(argument(arguments, 2)) ? !is_true(subject) : subject.is_discarded();
    return missing ? argument(arguments, 1, "") : subject;
  }
  if (name == "get") {
    const Value found = index(subject, argument(arguments, 1));
    return found.is_discarded() ? argument(arguments, 2, nullptr) : found;
  }
  if (!subject.is_structured()) {
    if (const std::optional<Value> text = filter_text(name, to_text(subject), arguments))
      return *text;
  }
  Values items = items_of(subject);
  if (name == "list" || name == "keys") return items;
  if (name == "length" || name == "count") return items.size();
  if (name == "first" || name == "last") return index(items, name == "first" ? 0 : -1);
  if (name == "join") return joined(items, argument(arguments, 1, ""));
  if (name == "reverse") return slice(subject, nullptr, nullptr, -1);
  if (name == "selectattr" || name == "rejectattr") return select(items, arguments, name[0] == 's');
  if (name != "items") unknown(name);
  for (Value& key : items) key = Value::array({key, index(subject, key)});
  return items;
}

bool test(const std::string& name, const Values& arguments) {
  const Value& subject = arguments.front();
  if (name == "defined" || name == "undefined")
    return subject.is_discarded() == (name == "undefined");
  if (name == "true" || name == "false") return subject == (name == "true");
  if (name == "none") return subject.is_null();
  if (name == "boolean") return subject.is_boolean();
  if (name == "number" || name == "integer") return subject.is_number();
  if (name == "string") return subject.is_string();
  if (name == "mapping") return subject.is_object();
  if (name == "iterable" || name == "sequence")
    return subject.is_structured() || subject.is_string() || subject.is_discarded();
  if (name == "even" || name == "odd") return (number_of(subject) % 2 == 0) == (name == "even");
  if (name == "in") return contains(argument(arguments, 1), subject);
  const bool equal = subject == argument(arguments, 1);
  if (name == "equalto" || name == "eq" || name == "==") return equal;
  if (name == "ne" || name == "!=") return !equal;
  unknown(name);
}

}  // namespace thimble::convert::jinja
