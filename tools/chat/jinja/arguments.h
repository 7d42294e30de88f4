#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// Of one call, which borrows them.
struct Arguments {
  struct Named {
    Text name;
    Value value;
  };

  std::span<const Value> listed;
  std::span<const Named> named;

  // A parameter may be given by its place or by its name.
  const Value* find(Heap& heap, size_t index, std::string_view name) const {
    if (index < listed.size()) return &listed[index];
    for (const Named& given : named) {
      heap.scan(name.size());
      if (given.name.view() == name) return &given.value;
    }
    return nullptr;
  }

  Arguments without_first(size_t count) const {
    return {listed.subspan(std::min(count, listed.size())), named};
  }
};

// What a filter, a test or a method is given.
struct Call {
  Heap& heap;
  const Value& subject;
  Arguments arguments;

  Value get(size_t index, std::string_view name, const Value& otherwise) const {
    const Value* given = arguments.find(heap, index, name);
    return given != nullptr ? *given : otherwise;
  }
  Value get(size_t index, std::string_view name) const {
    return get(index, name, Value::undefined(name));
  }
  int64_t integer(size_t index, std::string_view name, int64_t otherwise) const {
    const Value given = get(index, name);
    return given.is_absent() ? otherwise : given.integer();
  }
};

struct Builtin {
  std::string_view name;
  Value (*run)(const Call& call);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

struct Node;

// A macro, or a builtin with the value that it is bound to.
struct Function {
  const Builtin* builtin = nullptr;
  Value subject;
  const Node* macro = nullptr;
  uint64_t scope = 0;  // The serial number of the one that defined the macro.
};

}  // namespace thimble::jinja
