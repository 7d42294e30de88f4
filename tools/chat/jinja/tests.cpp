// What may follow `is`.
#include <array>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

template <Kind... kKinds>
Value has_kind(const Call& call) {
  return Value((call.subject.is(kKinds) || ...));
}

template <bool kTruth>
Value is_boolean(const Call& call) {
  return Value(call.subject.is(Kind::boolean) && call.subject.is_true() == kTruth);
}

// Whatever has a length and can be indexed, which an undefined value claims to be.
Value has_length_and_items(const Call& call) {
  if (!call.subject.is(Kind::list)) return has_kind<Kind::text, Kind::dict, Kind::undefined>(call);
  return Value(call.subject.list().flavour() <= List::Flavour::tuple);
}

template <Case kCase, Case kOther>
Value has_case(const Call& call) {
  const Text text = to_text(call.heap, call.subject);
  return Value(recase(call.heap, text, kCase).view() == text.view() &&
               recase(call.heap, text, kOther).view() != text.view());
}

Value divides(const Call& call, const Value& divisor) {
  return Value(operate(call.heap, "%", call.subject, divisor).real() == 0);
}

Value is_same(const Call& call) {
  const Value other = call.get(0, "other");
  return Value(call.subject.kind() == other.kind() && equal(call.heap, call.subject, other));
}

constexpr auto kTests = std::to_array<Builtin>({
    {"boolean", has_kind<Kind::boolean>},
    {"callable", has_kind<Kind::function, Kind::undefined>},
    {"defined", [](const Call& call) { return Value(!call.subject.is(Kind::undefined)); }},
    {"divisibleby", [](const Call& call) { return divides(call, call.get(0, "num")); }},
    {"even", [](const Call& call) { return divides(call, Value::count(2)); }},
    {"false", is_boolean<false>},
    {"float", has_kind<Kind::real>},
    {"integer", has_kind<Kind::integer>},
    {"iterable", has_kind<Kind::text, Kind::list, Kind::dict, Kind::undefined>},
    {"lower", has_case<Case::lower, Case::upper>},
    {"mapping", has_kind<Kind::dict>},
    {"none", has_kind<Kind::none>},
    {"number", has_kind<Kind::boolean, Kind::integer, Kind::real>},
    {"odd", [](const Call& call) { return Value(!divides(call, Value::count(2)).is_true()); }},
    {"sameas", is_same},
    {"sequence", has_length_and_items},
    {"string", has_kind<Kind::text>},
    {"true", is_boolean<true>},
    {"undefined", has_kind<Kind::undefined>},
    {"upper", has_case<Case::upper, Case::lower>},
});

// An operator, and its other names.
constexpr auto kComparisons = std::to_array<std::array<std::string_view, 3>>({
    {"==", "eq", "equalto"},
    {"!=", "ne", "ne"},
    {"<", "lt", "lessthan"},
    {"<=", "le", "le"},
    {">", "gt", "greaterthan"},
    {">=", "ge", "ge"},
    {"in", "in", "in"},
});

}  // namespace

bool apply_test(std::string_view name, const Call& call) {
  if (const Builtin* test = find_builtin(kTests, name)) return test->run(call).is_true();
  for (const auto& names : kComparisons) {
    if (std::ranges::count(names, name) > 0)
      return operate(call.heap, names[0], call.subject, call.get(0, "other")).is_true();
  }
  refuse("it uses the unknown test '{:.64}'", name);
}

}  // namespace thimble::jinja
