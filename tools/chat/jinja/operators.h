// Arithmetic, comparison, indexing and iteration.
#pragma once

#include <string_view>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// Any operator with two operands but `and` and `or`, by its spelling.
Value operate(Heap& heap, std::string_view symbol, const Value& left, const Value& right);

// `a.b` looks for a method first, and `a['b']` for an item. What is missing is undefined.
Value attribute_of(Heap& heap, const Value& subject, std::string_view name);
Value item_of(Heap& heap, const Value& subject, const Value& key);
Value slice_of(Heap& heap, const Value& subject, const Value& start, const Value& stop,
               const Value& step);

List items_of(Heap& heap, const Value& value);  // What a loop over it gives.
List pairs_of(Heap& heap, const Dict& dict);
List reversed(const List& list);

}  // namespace thimble::jinja
