// A template's values, with Python's meanings. All are cheap to copy, and live as long as a heap.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tools/chat/jinja/text.h"

namespace thimble::jinja {

class Value;
class Dict;
struct Function;
struct Loop;

// Immutable. A slice shares its items, and a range of numbers stores none.
class List {
 public:
  enum class Flavour : uint8_t { list, tuple, view, generator };

  class Iterator {
   public:
    Iterator(const List& list, size_t at) : list_(list), at_(at) {}
    Value operator*() const;
    void operator++() { ++at_; }
    bool operator==(const Iterator& other) const { return at_ == other.at_; }

   private:
    const List& list_;
    size_t at_;
  };

  List() = default;
  explicit List(Flavour flavour) : flavour_(flavour) {}
  static List of(Heap& heap, std::span<const Value> items, Flavour flavour = Flavour::list);
  static List range(int32_t first, int32_t step, uint32_t count);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](size_t at) const;
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size_}; }
  Flavour flavour() const { return flavour_; }
  List as(Flavour flavour) const;

  List slice(size_t first, int64_t step, size_t count) const;
  void reserve(Heap& heap, size_t capacity);
  void push(Heap& heap, const Value& item);  // In place where it can be, as for a Text.

 private:
  struct Store {
    Value* items;
    uint32_t used;
    uint32_t capacity;
  };

  Store* store_ = nullptr;  // Without one, the items are their own indices.
  int32_t first_ = 0;
  int32_t step_ = 1;
  uint32_t size_ = 0;
  Flavour flavour_ = Flavour::list;
};

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  text,
  list,
  dict,
  space,  // A namespace: the one kind that can change.
  function,
  loop,
};

// The accessors of a kind refuse a value of another.
class Value {
 public:
  Value() : text_() {}
  Value(const Text& text) : text_(text), kind_(Kind::text) {}  // NOLINT(*-explicit-constructor)
  Value(const List& list) : list_(list), kind_(Kind::list) {}  // NOLINT(*-explicit-constructor)
  explicit Value(bool truth) : integer_(truth ? 1 : 0), kind_(Kind::boolean) {}
  explicit Value(double real) : real_(real), kind_(Kind::real) {}
  explicit Value(int64_t integer) : integer_(integer), kind_(Kind::integer) {}
  explicit Value(Dict* dict, Kind kind = Kind::dict) : dict_(dict), kind_(kind) {}
  explicit Value(const Function* function) : function_(function), kind_(Kind::function) {}
  explicit Value(Loop* loop) : loop_(loop), kind_(Kind::loop) {}
  explicit Value(const char*) = delete;

  static Value none();
  static Value undefined(std::string_view name);  // For the message, if it is misused.
  static Value count(size_t count) { return Value(static_cast<int64_t>(count)); }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_absent() const { return is(Kind::undefined) || is(Kind::none); }
  bool is_true() const;

  int64_t integer() const;
  double real() const;  // Of any number.
  const Text& text() const;
  const List& list() const;
  Dict& dict() const;  // Also of a namespace.
  const Function& function() const;
  Loop& loop() const;

  // What printing it adds, such as digits and brackets, has this origin. A text has its own.
  Origin origin() const { return origin_; }
  Value from(Origin origin) const;

  // `wanted` is what was needed instead, such as "a string".
  [[noreturn]] void refuse_type(std::string_view wanted) const;

 private:
  union {
    int64_t integer_;
    double real_;
    Text text_;
    List list_;
    Dict* dict_;
    const Function* function_;
    Loop* loop_;
  };
  Kind kind_ = Kind::undefined;
  Origin origin_ = Origin::source;
};

// Keeps its keys in the order in which they came.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  static Dict* make(Heap& heap, size_t capacity = 0);

  std::span<const Entry> entries() const { return {entries_, size_}; }
  const Value* find(Heap& heap, const Value& key) const;
  const Value* find(Heap& heap, std::string_view key) const {
    return find(heap, Text(key, Origin::source));
  }
  void set(Heap& heap, const Value& key, const Value& value);
  void set(Heap& heap, std::string_view borrowed_key, const Value& value) {
    set(heap, Text(borrowed_key, Origin::source), value);
  }
  void add(Heap& heap, const Value& new_key, const Value& value);

 private:
  Entry* entries_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

bool equal(Heap& heap, const Value& left, const Value& right);
bool less(Heap& heap, const Value& left, const Value& right);

}  // namespace thimble::jinja
