#include "tools/chat/jinja/value.h"

#include <algorithm>
#include <array>
#include <memory>

namespace thimble::jinja {

Value List::Iterator::operator*() const { return list_[at_]; }

List List::of(Heap& heap, std::span<const Value> items, Flavour flavour) {
  List list(flavour);
  list.reserve(heap, items.size());
  for (const Value& item : items) list.push(heap, item);
  return list;
}

List List::range(int32_t first, int32_t step, uint32_t count) {
  List numbers;
  numbers.first_ = first;
  numbers.step_ = step;
  numbers.size_ = count;
  return numbers;
}

Value List::operator[](size_t at) const {
  const int64_t index = first_ + static_cast<int64_t>(at) * step_;
  return store_ != nullptr ? store_->items[index] : Value(index);
}

List List::as(Flavour flavour) const {
  List other = *this;
  other.flavour_ = flavour;
  return other;
}

List List::slice(size_t first, int64_t step, size_t count) const {
  if (count == 0) return List(flavour_);
  List part = *this;
  part.first_ = static_cast<int32_t>(first_ + static_cast<int64_t>(first) * step_);
  part.step_ = count > 1 ? static_cast<int32_t>(step * step_) : 1;
  part.size_ = static_cast<uint32_t>(count);
  return part;
}

void List::reserve(Heap& heap, size_t capacity) {
  heap.spend(size_);
  auto* items = heap.take<Value>(capacity);
  for (size_t at = 0; at < size_; ++at) std::construct_at(items + at, (*this)[at]);
  store_ = heap.make(Store{items, size_, static_cast<uint32_t>(capacity)});
  first_ = 0;
  step_ = 1;
}

void List::push(Heap& heap, const Value& item) {
  heap.spend(1);
  if (store_ == nullptr || step_ != 1 || first_ + size_ != store_->used ||
      store_->used == store_->capacity)
    reserve(heap, 2 * size() + 2);
  std::construct_at(store_->items + store_->used++, item);
  ++size_;
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::undefined(std::string_view name) {
  Value value;
  value.text_ = Text(name, Origin::outside);
  return value;
}

Value Value::from(Origin origin) const {
  Value value = *this;
  value.origin_ = origin;
  return value;
}

bool Value::is_true() const {
  switch (kind_) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::boolean:
    case Kind::integer: return integer_ != 0;
    case Kind::real: return real_ != 0;
    case Kind::text: return !text_.empty();
    case Kind::list: return !list_.empty() || list_.flavour() == List::Flavour::generator;
    case Kind::dict: return !dict_->entries().empty();
    default: return true;
  }
}

void Value::refuse_type(std::string_view wanted) const {
  constexpr size_t kMostShownBytes = 64;
  if (is(Kind::undefined) && !text_.empty())
    refuse("it uses '{}', which is undefined", text_.view().substr(0, kMostShownBytes));
  constexpr std::array kNames = {"an undefined value",
                                 "none",
                                 "a boolean",
                                 "an integer",
                                 "a float",
                                 "a string",
                                 "a list",
                                 "a dict",
                                 "a namespace",
                                 "a function",
                                 "a loop"};
  refuse("it uses a value of the wrong type: {} for {}", kNames.at(static_cast<size_t>(kind_)),
         wanted);
}

int64_t Value::integer() const {
  if (!is_whole()) refuse_type("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) refuse_type("a number");
  return is(Kind::real) ? real_ : static_cast<double>(integer_);
}

const Text& Value::text() const {
  if (!is(Kind::text)) refuse_type("a string");
  return text_;
}

const List& Value::list() const {
  if (!is(Kind::list)) refuse_type("a list");
  return list_;
}

Dict& Value::dict() const {
  if (!is(Kind::dict) && !is(Kind::space)) refuse_type("a dict");
  return *dict_;
}

const Function& Value::function() const {
  if (!is(Kind::function)) refuse_type("a function");
  return *function_;
}

Loop& Value::loop() const {
  if (!is(Kind::loop)) refuse_type("a loop");
  return *loop_;
}

Dict* Dict::make(Heap& heap, size_t capacity) {
  Dict* dict = heap.make(Dict());
  dict->entries_ = heap.take<Entry>(capacity);
  dict->capacity_ = capacity;
  return dict;
}

const Value* Dict::find(Heap& heap, const Value& key) const {
  for (const Entry& entry : entries()) {
    if (equal(heap, entry.key, key)) return &entry.value;
  }
  return nullptr;
}

void Dict::set(Heap& heap, const Value& key, const Value& value) {
  for (Entry& entry : std::span(entries_, size_)) {
    if (!equal(heap, entry.key, key)) continue;
    entry.value = value;
    return;
  }
  add(heap, key, value);
}

void Dict::add(Heap& heap, const Value& new_key, const Value& value) {
  if (size_ == capacity_) {
    auto* grown = heap.take<Entry>(2 * size_ + 2);
    std::uninitialized_copy_n(entries_, size_, grown);
    entries_ = grown;
    capacity_ = 2 * size_ + 2;
  }
  std::construct_at(entries_ + size_++, Entry{new_key, value});
}

namespace {

// How many items two lists start with alike.
size_t common_items(Heap& heap, const List& left, const List& right) {
  const Heap::Level level(heap);
  size_t at = 0;
  while (at < std::min(left.size(), right.size()) && equal(heap, left[at], right[at])) ++at;
  return at;
}

bool equal_lists(Heap& heap, const List& left, const List& right) {
  const auto is_tuple = [](const List& list) { return list.flavour() == List::Flavour::tuple; };
  return is_tuple(left) == is_tuple(right) && left.size() == right.size() &&
         common_items(heap, left, right) == left.size();
}

bool equal_dicts(Heap& heap, const Dict& left, const Dict& right) {
  if (&left == &right) return true;
  const Heap::Level level(heap);
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(heap, entry.key);
           return other != nullptr && equal(heap, entry.value, *other);
         });
}

}  // namespace

bool equal(Heap& heap, const Value& left, const Value& right) {
  heap.spend(1);
  if (left.is_whole() && right.is_whole()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::text:
      if (left.text().size() != right.text().size()) return false;
      heap.scan(left.text().size());
      return left.text().view() == right.text().view();
    case Kind::list: return equal_lists(heap, left.list(), right.list());
    case Kind::dict: return equal_dicts(heap, left.dict(), right.dict());
    case Kind::space: return &left.dict() == &right.dict();
    case Kind::function: return &left.function() == &right.function();
    case Kind::loop: return &left.loop() == &right.loop();
    default: return true;
  }
}

bool less(Heap& heap, const Value& left, const Value& right) {
  const Heap::Level level(heap);
  if (left.is(Kind::text)) {
    heap.scan(left.text().size());
    return left.text().view() < right.text().view();
  }
  if (left.is(Kind::list)) {
    const size_t at = common_items(heap, left.list(), right.list());
    return at < right.list().size() &&
           (at == left.list().size() || less(heap, left.list()[at], right.list()[at]));
  }
  if (left.is_whole() && right.is_whole()) return left.integer() < right.integer();
  return left.real() < right.real();
}

}  // namespace thimble::jinja
