// The methods of Python's strings, lists and dicts. The sandbox has none that changes its subject.
#include <unicode/uchar.h>

#include <array>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

// The subject, between the bounds that may follow a first argument.
Text searched_part(const Call& call) {
  return slice_of(call.heap, call.subject, call.get(1, "start"), call.get(2, "end"), {}).text();
}

bool ends_in(Heap& heap, const Text& text, const Value& affix, Ends end) {
  const std::string_view part = affix.text().view();
  heap.scan(part.size());
  return end == Ends::left ? text.view().starts_with(part) : text.view().ends_with(part);
}

template <Ends kEnd>
Value has_affix(const Call& call) {
  const Value given = call.get(0, "affix");
  const Text text = searched_part(call);
  if (!given.is(Kind::list)) return Value(ends_in(call.heap, text, given, kEnd));
  for (const Value affix : given.list()) {
    if (ends_in(call.heap, text, affix, kEnd)) return Value(true);
  }
  return Value(false);
}

template <Ends kEnd>
Value remove_affix(const Call& call) {
  const Value affix = call.get(0, "affix");
  const Text& text = call.subject.text();
  const size_t bytes = ends_in(call.heap, text, affix, kEnd) ? affix.text().size() : 0;
  return text.substr(kEnd == Ends::left ? bytes : 0, text.size() - bytes);
}

template <Ends kEnds>
Value strip_method(const Call& call) {
  return strip(call.heap, call.subject.text(), call.get(0, "chars"), kEnds);
}

template <Ends kFrom>
Value split_method(const Call& call) {
  return split(call.heap, call.subject.text(), call.get(0, "sep"), call.integer(1, "maxsplit", -1),
               kFrom);
}

template <Ends kFrom>
Value partition(const Call& call) {
  const Text& text = call.subject.text();
  const List halves = split(call.heap, text, call.get(0, "sep").text(), 1, kFrom);
  const bool found = halves.size() == 2;
  const Text before = found ? halves[0].text() : kFrom == Ends::left ? text : Text();
  const Text gap = text.substr(before.size(), found ? call.get(0, "sep").text().size() : 0);
  return List::of(call.heap,
                  std::array<Value, 3>{before, gap, text.substr(before.size() + gap.size())},
                  List::Flavour::tuple);
}

template <Ends kFrom>
Value find_method_of_text(const Call& call) {
  const std::string_view whole = call.subject.text().view();
  const std::string_view text = searched_part(call).view();
  const std::string_view part = call.get(0, "sub").text().view();
  const size_t at =
      kFrom == Ends::left ? find(call.heap, text, part) : find_last(call.heap, text, part);
  if (at == Text::kNowhere) return Value(int64_t{-1});
  return Value::count(
      count_characters(call.heap, whole.substr(0, text.data() - whole.data() + at)));
}

Value index_in_text(const Call& call) {
  const Value at = find_method_of_text<Ends::left>(call);
  if (at.integer() < 0) refuse("it asks where a string has what it lacks");
  return at;
}

template <Case kCase>
Value recase_method(const Call& call) {
  return recase(call.heap, call.subject.text(), kCase);
}

template <auto kTest>
Value all_characters(const Call& call) {
  std::string_view text = call.subject.text().view();
  if (text.empty()) return Value(false);
  while (!text.empty() && kTest(first_character(text).code)) {
    call.heap.spend(1);
    text.remove_prefix(first_character(text).bytes);
  }
  return Value(text.empty());
}

Value replace_method(const Call& call) {
  return replace(call.heap, call.subject.text(), call.get(0, "old").text(),
                 call.get(1, "new").text(), call.integer(2, "count", -1));
}

Value join_method(const Call& call) {
  return apply_filter("join", {call.heap, call.get(0, "items"), {{&call.subject, 1}}});
}

constexpr auto kTextMethods = std::to_array<Builtin>({
    {"capitalize", recase_method<Case::capitalized>},
    {"count",
     [](const Call& call) {
       const Text part = call.get(0, "sub").text();
       return Value::count(split(call.heap, searched_part(call), part, -1).size() - 1);
     }},
    {"endswith", has_affix<Ends::right>},
    {"find", find_method_of_text<Ends::left>},
    {"format",
     [](const Call& call) {
       return Value(format_with_braces(call.heap, call.subject.text(), call.arguments));
     }},
    {"index", index_in_text},
    {"isalnum", all_characters<u_isalnum>},
    {"isalpha", all_characters<u_isalpha>},
    {"isdigit", all_characters<u_isdigit>},
    {"islower", [](const Call& call) { return Value(apply_test("lower", call)); }},
    {"isspace", all_characters<is_space>},
    {"isupper", [](const Call& call) { return Value(apply_test("upper", call)); }},
    {"join", join_method},
    {"lower", recase_method<Case::lower>},
    {"lstrip", strip_method<Ends::left>},
    {"partition", partition<Ends::left>},
    {"removeprefix", remove_affix<Ends::left>},
    {"removesuffix", remove_affix<Ends::right>},
    {"replace", replace_method},
    {"rfind", find_method_of_text<Ends::right>},
    {"rpartition", partition<Ends::right>},
    {"rsplit", split_method<Ends::right>},
    {"rstrip", strip_method<Ends::right>},
    {"split", split_method<Ends::left>},
    {"splitlines",
     [](const Call& call) {
       return Value(split_lines(call.heap, call.subject.text(), call.get(0, "keepends").is_true()));
     }},
    {"startswith", has_affix<Ends::left>},
    {"strip", strip_method<Ends::both>},
    {"title", recase_method<Case::python_title>},
    {"upper", recase_method<Case::upper>},
});

Value count_in_list(const Call& call) {
  size_t count = 0;
  for (const Value item : call.subject.list())
    count += equal(call.heap, item, call.get(0, "value")) ? 1 : 0;
  return Value::count(count);
}

Value index_in_list(const Call& call) {
  const List& list = call.subject.list();
  for (size_t at = 0; at < list.size(); ++at) {
    if (equal(call.heap, list[at], call.get(0, "value"))) return Value::count(at);
  }
  refuse("it asks where a list has what it lacks");
}

Value copy_method(const Call& call) { return call.subject; }

constexpr auto kListMethods = std::to_array<Builtin>({
    {"copy", copy_method},
    {"count", count_in_list},
    {"index", index_in_list},
});

Value get_from_dict(const Call& call) {
  const Value* found = call.subject.dict().find(call.heap, call.get(0, "key"));
  return found != nullptr ? *found : call.get(1, "default", Value::none());
}

Value values_of_dict(const Call& call) {
  List values(List::Flavour::view);
  for (const Dict::Entry& entry : call.subject.dict().entries())
    values.push(call.heap, entry.value);
  return values;
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"copy", copy_method},
    {"get", get_from_dict},
    {"items",
     [](const Call& call) {
       return Value(pairs_of(call.heap, call.subject.dict()).as(List::Flavour::view));
     }},
    {"keys",
     [](const Call& call) {
       return Value(items_of(call.heap, call.subject).as(List::Flavour::view));
     }},
    {"values", values_of_dict},
});

}  // namespace

const Builtin* find_method(Kind kind, std::string_view name) {
  switch (kind) {
    case Kind::text: return find_builtin(kTextMethods, name);
    case Kind::list: return find_builtin(kListMethods, name);
    case Kind::dict: return find_builtin(kDictMethods, name);
    default: return nullptr;
  }
}

}  // namespace thimble::jinja
