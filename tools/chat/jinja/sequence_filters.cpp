// The filters that go through a list, a string's characters or a dict's keys.
#include <algorithm>
#include <array>
#include <charconv>
#include <list>
#include <numeric>
#include <vector>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

constexpr List::Flavour kGenerator = List::Flavour::generator;
constexpr size_t kOnlyNamed = SIZE_MAX;

List subject_items(const Call& call) { return items_of(call.heap, call.subject); }

// The path is like "function.name" or "calls.0". An absent one leads to the item itself.
Value follow(Heap& heap, Value item, const Value& path) {
  heap.spend(1);
  if (!path.is(Kind::text)) return path.is_absent() ? item : item_of(heap, item, path);
  heap.scan(path.text().size());
  for (Text rest = path.text();;) {
    const std::string_view name = rest.view().substr(0, rest.view().find('.'));
    const char* end = name.data() + name.size();
    int64_t index = 0;
    const bool numbered =
        std::from_chars(name.data(), end, index) == std::from_chars_result{end, {}};
    item = item_of(heap, item, numbered ? Value(index) : Value(rest.substr(0, name.size())));
    if (name.size() == rest.size()) return item;
    rest = rest.substr(name.size() + 1);
  }
}

// What the items are compared by.
List keys_of(Heap& heap, const List& items, const Value& case_sensitive, const Value& path) {
  List keys;
  keys.reserve(heap, items.size());
  for (const Value item : items) {
    const Value key = follow(heap, item, path);
    const bool folds = key.is(Kind::text) && !case_sensitive.is_true();
    keys.push(heap, folds ? Value(recase(heap, key.text(), Case::lower)) : key);
  }
  return keys;
}

List sorted_by(Heap& heap, const List& items, const List& keys, bool descending) {
  // A list's sort is stable, and safe even when a NaN upsets the order.
  std::list<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  order.sort([&](size_t left, size_t right) {
    return less(heap, keys[descending ? right : left], keys[descending ? left : right]);
  });
  List sorted;
  for (const size_t at : order) sorted.push(heap, items[at]);
  return sorted;
}

Value sort_items(const Call& call) {
  const List items = subject_items(call);
  const List keys =
      keys_of(call.heap, items, call.get(1, "case_sensitive"), call.get(2, "attribute"));
  return sorted_by(call.heap, items, keys, call.get(0, "reverse").is_true());
}

Value sort_dict(const Call& call) {
  const List pairs = pairs_of(call.heap, call.subject.dict());
  const bool by_value = equal(call.heap, call.get(1, "by"), Text("value", Origin::source));
  const List keys =
      keys_of(call.heap, pairs, call.get(0, "case_sensitive"), Value::count(by_value ? 1 : 0));
  return sorted_by(call.heap, pairs, keys, call.get(2, "reverse").is_true());
}

template <bool kLargest>
Value extreme_item(const Call& call) {
  const List items = subject_items(call);
  const List keys =
      keys_of(call.heap, items, call.get(0, "case_sensitive"), call.get(1, "attribute"));
  size_t best = 0;
  for (size_t at = 1; at < items.size(); ++at) {
    if (less(call.heap, keys[kLargest ? best : at], keys[kLargest ? at : best])) best = at;
  }
  return items.empty() ? Value() : items[best];
}

Value unique_items(const Call& call) {
  const List items = subject_items(call);
  const List keys =
      keys_of(call.heap, items, call.get(0, "case_sensitive"), call.get(1, "attribute"));
  List seen;
  List unique(kGenerator);
  for (size_t at = 0; at < items.size(); ++at) {
    if (operate(call.heap, "in", keys[at], seen).is_true()) continue;
    seen.push(call.heap, keys[at]);
    unique.push(call.heap, items[at]);
  }
  return unique;
}

template <bool kByAttribute, bool kKeeps>
Value select_items(const Call& call) {
  List kept(kGenerator);
  if (!call.subject.is_true()) return kept;
  const Value path = kByAttribute ? call.get(0, "attribute") : Value();
  const Arguments test = call.arguments.without_first(kByAttribute ? 1 : 0);
  for (const Value item : subject_items(call)) {
    const Value tested = follow(call.heap, item, path);
    const bool passes =
        test.listed.empty()
            ? tested.is_true()
            : apply_test(test.listed[0].text().view(), {call.heap, tested, test.without_first(1)});
    if (passes == kKeeps) kept.push(call.heap, item);
  }
  return kept;
}

Value map_items(const Call& call) {
  List mapped(kGenerator);
  if (!call.subject.is_true()) return mapped;
  const std::span<const Value> filter = call.arguments.listed;
  for (const Value item : subject_items(call)) {
    const Value result = filter.empty()
                             ? follow(call.heap, item, call.get(kOnlyNamed, "attribute"))
                             : apply_filter(filter[0].text().view(),
                                            {call.heap, item, call.arguments.without_first(1)});
    const bool lacking = filter.empty() && result.is(Kind::undefined);
    mapped.push(call.heap, lacking ? call.get(kOnlyNamed, "default", result) : result);
  }
  return mapped;
}

Value join_items(const Call& call) {
  const Text separator = to_text(call.heap, call.get(0, "d"));
  const List items = subject_items(call);
  Text joined;
  for (size_t at = 0; at < items.size(); ++at) {
    if (at > 0) joined.append(call.heap, separator);
    joined.append(call.heap,
                  to_text(call.heap, follow(call.heap, items[at], call.get(1, "attribute"))));
  }
  return joined;
}

Value sum_items(const Call& call) {
  Value sum = call.get(1, "start", Value::count(0));
  for (const Value item : subject_items(call))
    sum = operate(call.heap, "+", sum, follow(call.heap, item, call.get(0, "attribute")));
  return sum;
}

Value length_of(const Call& call) {
  const Value& subject = call.subject;
  if (subject.is(Kind::text))
    return Value::count(count_characters(call.heap, subject.text().view()));
  return Value::count(subject.is(Kind::dict) ? subject.dict().entries().size()
                                             : subject_items(call).size());
}

template <int64_t kIndex>
Value end_item(const Call& call) {
  const Value sequence = call.subject.is(Kind::text) ? call.subject : Value(subject_items(call));
  return item_of(call.heap, sequence, Value(kIndex));
}

Value reverse_items(const Call& call) {
  if (!call.subject.is(Kind::text)) return reversed(subject_items(call)).as(kGenerator);
  return slice_of(call.heap, call.subject, {}, {}, Value(int64_t{-1}));
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"count", length_of},
    {"dictsort", sort_dict},
    {"first", end_item<0>},
    {"items",
     [](const Call& call) {
       if (call.subject.is(Kind::undefined)) return Value(List(kGenerator));
       return Value(pairs_of(call.heap, call.subject.dict()).as(kGenerator));
     }},
    {"join", join_items},
    {"last", end_item<-1>},
    {"length", length_of},
    {"list", [](const Call& call) { return Value(subject_items(call).as(List::Flavour::list)); }},
    {"map", map_items},
    {"max", extreme_item<true>},
    {"min", extreme_item<false>},
    {"reject", select_items<false, false>},
    {"rejectattr", select_items<true, false>},
    {"reverse", reverse_items},
    {"select", select_items<false, true>},
    {"selectattr", select_items<true, true>},
    {"sort", sort_items},
    {"sum", sum_items},
    {"unique", unique_items},
});

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(kSequenceFilters, name);
}

}  // namespace thimble::jinja
