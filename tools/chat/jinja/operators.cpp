#include "tools/chat/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

void check_size(bool overflowed) {
  if (overflowed) refuse("it makes a number that is too large");
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_size(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_size(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

// Python's quotients round down, and its remainders take the divisor's sign.
int64_t compute_whole(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  if (symbol == "+") {
    check_size(__builtin_add_overflow(left, right, &result));
  } else if (symbol == "-") {
    check_size(__builtin_sub_overflow(left, right, &result));
  } else if (symbol == "*") {
    check_size(__builtin_mul_overflow(left, right, &result));
  } else if (symbol == "**") {
    result = power(left, right);
  } else {
    check_size(left == INT64_MIN && right == -1);
    const bool rounds = left % right != 0 && (left < 0) != (right < 0);
    result = symbol == "%" ? left % right + (rounds ? right : 0) : left / right - (rounds ? 1 : 0);
  }
  return result;
}

double compute_real(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  if (symbol == "**") return std::pow(left, right);
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return symbol == "%" ? rest : std::round((left - rest) / right);
}

Value compute(std::string_view symbol, const Value& left, const Value& right) {
  const double first = left.real();
  const double second = right.real();
  if (second == 0 && (symbol[0] == '/' || symbol == "%"))
    refuse("it divides by zero, with '{}'", symbol);
  const bool whole =
      left.is_whole() && right.is_whole() && symbol != "/" && (symbol != "**" || second >= 0);
  const Value result = whole ? Value(compute_whole(symbol, left.integer(), right.integer()))
                             : Value(compute_real(symbol, first, second));
  return result.from(std::max(left.origin(), right.origin()));
}

Value add_sequences(Heap& heap, const Value& left, const Value& right) {
  if (left.is(Kind::list)) {
    List sum = left.list();
    for (const Value item : right.list()) sum.push(heap, item);
    return Value(sum).from(std::max(left.origin(), right.origin()));
  }
  const bool safe = left.text().is_safe() || right.text().is_safe();
  Text sum = safe ? escape_html(heap, left.text()) : left.text();
  sum.append(heap, safe ? escape_html(heap, right.text()) : right.text());
  return sum;
}

Value repeat(Heap& heap, const Value& sequence, int64_t times) {
  Value result = slice_of(heap, sequence, {}, Value::count(0), {});
  for (; times > 0 && sequence.is_true(); --times) {
    heap.spend(1);
    result = add_sequences(heap, result, sequence);
  }
  return result;
}

bool is_sequence(const Value& value) { return value.is(Kind::text) || value.is(Kind::list); }

bool contains(Heap& heap, const Value& container, const Value& item) {
  if (container.is(Kind::text))
    return find(heap, container.text().view(), item.text().view()) != Text::kNowhere;
  if (container.is(Kind::dict)) return container.dict().find(heap, item) != nullptr;
  for (const Value other : items_of(heap, container)) {
    if (equal(heap, other, item)) return true;
  }
  return false;
}

Value find_method_of(Heap& heap, const Value& subject, std::string_view name) {
  const Builtin* method = find_method(subject.kind(), name);
  return method != nullptr ? Value(heap.make(Function{method, subject})) : Value::undefined(name);
}

const Value* find_member(Heap& heap, const Value& subject, const Value& key) {
  if (subject.is(Kind::undefined)) subject.refuse_type("a dict");
  return subject.is(Kind::dict) || subject.is(Kind::space) ? subject.dict().find(heap, key)
                                                           : nullptr;
}

List slice_list(const List& list, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(list.size());
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool high) {
    if (given.is_absent()) return lowest + (high ? size : 0);
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, lowest + size);
  };
  const int64_t first = bound(start, step < 0);
  const int64_t distance = (bound(stop, step > 0) - first) * (step < 0 ? -1 : 1);
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return list.slice(static_cast<size_t>(first), step, static_cast<size_t>(count));
}

}  // namespace

Value operate(Heap& heap, std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return Value(equal(heap, left, right));
  if (symbol == "!=") return Value(!equal(heap, left, right));
  if (symbol == "in") return Value(contains(heap, right, left));
  if (symbol == "not in") return Value(!contains(heap, right, left));
  if (symbol[0] == '<' || symbol[0] == '>') {
    const bool holds = symbol[0] == '<' ? less(heap, left, right) : less(heap, right, left);
    return Value(holds || (symbol.size() == 2 && equal(heap, left, right)));
  }
  if (symbol == "~") {
    Text joined = to_text(heap, left).as_safe(false);
    joined.append(heap, to_text(heap, right));
    return joined;
  }
  if (symbol == "+" && is_sequence(left)) return add_sequences(heap, left, right);
  if (symbol == "*" && is_sequence(left)) return repeat(heap, left, right.integer());
  if (symbol == "*" && is_sequence(right)) return repeat(heap, right, left.integer());
  if (symbol == "%" && left.is(Kind::text)) return format_with_percents(heap, left.text(), right);
  return compute(symbol, left, right);
}

Value attribute_of(Heap& heap, const Value& subject, std::string_view name) {
  const Value method = find_method_of(heap, subject, name);
  if (method.is(Kind::function)) return method;
  const Value* member = find_member(heap, subject, Text(name, Origin::source));
  return member != nullptr ? *member : method;
}

Value item_of(Heap& heap, const Value& subject, const Value& key) {
  if (const Value* member = find_member(heap, subject, key)) return *member;
  if (key.is(Kind::text)) return find_method_of(heap, subject, key.text().view());
  if (!is_sequence(subject) || !key.is_whole() || key.integer() == INT64_MAX) return {};
  // The slice of just that item is empty if there is none.
  const int64_t index = key.integer();
  const Value one = slice_of(heap, subject, key, index == -1 ? Value() : Value(index + 1), {});
  if (one.is(Kind::text)) return one.is_true() ? one : Value();
  return one.list().empty() ? Value() : one.list()[0];
}

Value slice_of(Heap& heap, const Value& subject, const Value& start, const Value& stop,
               const Value& step) {
  const int64_t stride =
      step.is_absent() ? 1 : std::clamp<int64_t>(step.integer(), -INT32_MAX, INT32_MAX);
  if (stride == 0) refuse("it has a slice with a step of zero");
  if (!subject.is(Kind::text))
    return Value(slice_list(subject.list(), start, stop, stride)).from(subject.origin());

  const Text& text = subject.text();
  if (stride != 1) {
    Text joined;
    for (const Value character : slice_list(characters_of(heap, text), start, stop, stride))
      joined.append(heap, character.text());
    return joined;
  }
  const auto offset = [&](const Value& bound, size_t otherwise) {
    return bound.is_absent() ? otherwise : offset_of_character(heap, text.view(), bound.integer());
  };
  return text.substr(0, offset(stop, text.size())).substr(offset(start, 0));
}

List items_of(Heap& heap, const Value& value) {
  if (value.is(Kind::text)) return characters_of(heap, value.text());
  if (value.is(Kind::undefined)) return {};
  if (!value.is(Kind::dict)) return value.list();
  List keys;
  keys.reserve(heap, value.dict().entries().size());
  for (const Dict::Entry& entry : value.dict().entries()) keys.push(heap, entry.key);
  return keys;
}

List pairs_of(Heap& heap, const Dict& dict) {
  List pairs;
  pairs.reserve(heap, dict.entries().size());
  for (const auto& [key, value] : dict.entries())
    pairs.push(heap, List::of(heap, std::array{key, value}, List::Flavour::tuple));
  return pairs;
}

List reversed(const List& list) { return slice_list(list, {}, {}, -1); }

}  // namespace thimble::jinja
