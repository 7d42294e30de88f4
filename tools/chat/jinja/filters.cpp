// The filters of single values. sequence_filters.cpp has the others.
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

Text subject_text(const Call& call) { return to_text(call.heap, call.subject); }

template <Case kCase>
Value recase_filter(const Call& call) {
  return recase(call.heap, subject_text(call), kCase);
}

Value default_filter(const Call& call) {
  const bool missing = call.subject.is(Kind::undefined) ||
                       (call.get(1, "boolean").is_true() && !call.subject.is_true());
  return missing ? call.get(0, "default_value", Text()) : call.subject;
}

Value escape_filter(const Call& call) { return escape_html(call.heap, subject_text(call)); }

// A string, or so many spaces.
Text indentation(Heap& heap, const Value& given) {
  return (given.is(Kind::text) ? given : operate(heap, "*", Text(" ", Origin::source), given))
      .text();
}

Value indent(const Call& call) {
  Heap& heap = call.heap;
  const Text spaces = indentation(heap, call.get(0, "width", Value::count(4)));
  Text text = call.subject.text();
  text.append(heap, "\n", Origin::source);
  const List lines = split_lines(heap, text, false);
  Text result;
  for (size_t at = 0; at < lines.size(); ++at) {
    if (at > 0) result.append(heap, "\n", Origin::source);
    if (at == 0 ? call.get(1, "first").is_true()
                : lines[at].is_true() || call.get(2, "blank").is_true())
      result.append(heap, spaces);
    result.append(heap, lines[at].text());
  }
  return result;
}

// transformers' own, which takes the arguments of json.dumps and does not escape HTML.
Value tojson(const Call& call) {
  JsonStyle style;
  style.ascii = call.get(0, "ensure_ascii").is_true();
  if (const Value width = call.get(1, "indent"); !width.is_absent())
    style.indent = indentation(call.heap, width);
  style.comma = Text(style.indent ? "," : ", ", Origin::source);
  style.colon = Text(": ", Origin::source);
  if (const Value separators = call.get(2, "separators"); !separators.is_absent()) {
    style.comma = item_of(call.heap, separators, Value::count(0)).text();
    style.colon = item_of(call.heap, separators, Value::count(1)).text();
  }
  style.sorts_keys = call.get(3, "sort_keys").is_true();
  return to_json(call.heap, call.subject, style);
}

template <class Number>
std::optional<Value> read_number(const Call& call, auto... base) {
  if (!call.subject.is(Kind::text)) return std::nullopt;
  const Text text = strip(call.heap, call.subject.text(), {});
  const std::string_view digits = text.view().substr(text.view().starts_with('+') ? 1 : 0);
  call.heap.scan(digits.size());
  Number number = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, number, base...) != std::from_chars_result{end, {}})
    return std::nullopt;
  return Value(number).from(text.highest_origin(call.heap));
}

std::optional<Value> as_real(const Call& call) {
  if (call.subject.is(Kind::undefined)) call.subject.refuse_type("a number");
  if (!call.subject.is_number()) return read_number<double>(call);
  return Value(call.subject.real()).from(call.subject.origin());
}

Value int_filter(const Call& call) {
  if (call.subject.is_whole()) return Value(call.subject.integer()).from(call.subject.origin());
  const auto base = static_cast<int>(std::clamp<int64_t>(call.integer(1, "base", 10), 2, 36));
  if (const std::optional<Value> whole = read_number<int64_t>(call, base)) return *whole;
  const std::optional<Value> real = as_real(call);
  if (!real || !(std::abs(real->real()) < 0x1p63)) return call.get(0, "default", Value::count(0));
  return Value(static_cast<int64_t>(real->real())).from(real->origin());
}

Value round_filter(const Call& call) {
  const int64_t places = call.integer(0, "precision", 0);
  const std::string_view how = call.get(1, "method", Text("common", Origin::source)).text().view();
  if (call.subject.is_whole() && how == "common" && places >= 0) return call.subject;
  // The wider product keeps a value that is just under a half from becoming one.
  const long double scale = std::pow(10.0L, static_cast<long double>(places));
  const long double scaled = call.subject.real() * scale;
  const auto narrow = static_cast<double>(scaled);
  const long double whole = how == "ceil"    ? std::ceil(narrow)
                            : how == "floor" ? std::floor(narrow)
                                             : std::nearbyint(scaled);
  return Value(static_cast<double>(whole / scale)).from(call.subject.origin());
}

constexpr auto kValueFilters = std::to_array<Builtin>({
    {"abs",
     [](const Call& call) {
       return operate(call.heap, "*", call.subject,
                      Value(int64_t{call.subject.real() < 0 ? -1 : 1}));
     }},
    {"capitalize", recase_filter<Case::capitalized>},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape_filter},
    {"escape", escape_filter},
    {"float",
     [](const Call& call) { return as_real(call).value_or(call.get(0, "default", Value(0.0))); }},
    {"format",
     [](const Call& call) {
       const List values = List::of(call.heap, call.arguments.listed, List::Flavour::tuple);
       return Value(format_with_percents(call.heap, subject_text(call), values));
     }},
    {"indent", indent},
    {"int", int_filter},
    {"lower", recase_filter<Case::lower>},
    {"replace",
     [](const Call& call) {
       return Value(replace(call.heap, subject_text(call), to_text(call.heap, call.get(0, "old")),
                            to_text(call.heap, call.get(1, "new")), call.integer(2, "count", -1)));
     }},
    {"round", round_filter},
    {"safe", [](const Call& call) { return Value(subject_text(call).as_safe()); }},
    {"string", [](const Call& call) { return Value(subject_text(call)); }},
    {"title", recase_filter<Case::jinja_title>},
    {"tojson", tojson},
    {"trim",
     [](const Call& call) {
       return Value(strip(call.heap, subject_text(call), call.get(0, "chars")));
     }},
    {"upper", recase_filter<Case::upper>},
});

}  // namespace

Value apply_filter(std::string_view name, const Call& call) {
  const Heap::Level level(call.heap);  // `map` applies others.
  const Builtin* filter = find_builtin(kValueFilters, name);
  if (filter == nullptr) filter = find_sequence_filter(name);
  if (filter == nullptr) refuse("it uses the unknown filter '{:.64}'", name);
  return filter->run(call);
}

}  // namespace thimble::jinja
