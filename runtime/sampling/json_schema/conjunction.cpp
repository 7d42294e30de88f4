#include "runtime/sampling/json_schema/conjunction.h"

#include <algorithm>

#include "runtime/sampling/json_schema/keywords.h"

namespace thimble::json_schema {
namespace {

// Only a cycle of references needs more.
constexpr uint32_t kMaxExpansions = 512;

// Arrays and objects count as the same only if they are written alike.
bool same_constants(Value one, Value other) {
  if (type_of(one) != type_of(other)) return false;
  if (type_of(one) == kString) return same_strings(one, other);
  if (type_of(one) != kNumber || one == other) return one == other;
  const Interval around = enclose(one);
  return around.least == around.most && around == enclose(other);
}

bool has_string(Value array, Value string) {
  for (Children strings(array); strings.next();) {
    if (same_strings(strings.value(), string)) return true;
  }
  return false;
}

void narrow(Bounds& bounds, Value value, bool is_least, bool broken) {
  const auto count =
      static_cast<uint32_t>(std::min<int64_t>(enclose(value).least.whole, UINT32_MAX));
  if (broken && count == (is_least ? 0 : UINT32_MAX)) {
    bounds = {UINT32_MAX, 0};
  } else if (is_least == broken) {
    bounds.most = std::min(bounds.most, broken ? count - 1 : count);
  } else {
    bounds.least = std::max(bounds.least, broken ? count + 1 : count);
  }
}

void narrow(Interval& range, Value value, bool is_least, bool exclusive) {
  const Interval bound = enclose(value);
  if (is_least) {
    range.least = std::max(range.least, exclusive ? bound.least.plus(1) : bound.most);
  } else {
    range.most = std::min(range.most, exclusive ? bound.most.plus(-1) : bound.least);
  }
}

}  // namespace

bool Conjunction::insert(uint32_t index, Term term) {
  document_.builder().count_steps(size_ + 1);
  if (term.kind() == Kind::nothing || std::find(begin(), end(), term) != end()) return false;
  if (size_ == terms_.size()) {
    const auto* choice = std::find_if(
        begin(), end(), [](Term known) { return known.is_between(Kind::any_of, Kind::one_of); });
    document_.refuse_limit("the schema has too many keywords for one value",
                           choice == end() ? nullptr : document_.read(*choice).data(), size_ + 1,
                           size_);
    return false;
  }
  std::copy_backward(terms_.begin() + index, terms_.begin() + size_, terms_.begin() + size_ + 1);
  terms_[index] = term;
  ++size_;
  return true;
}

void Conjunction::erase(uint32_t index) {
  std::copy(begin() + index + 1, end(), terms_.begin() + index);
  --size_;
}

void Conjunction::expand(uint32_t index, Reading reading) {
  const Value subschema = document_.read(terms_[index]);
  erase(index);
  read_keywords(document_, subschema, reading, *this, index);
}

void Conjunction::flatten(Reading reading) {
  for (uint32_t index = 0, expansions = 0; index < size_ && document_.ok();) {
    if (terms_[index].kind() != Kind::fits) {
      ++index;
    } else if (++expansions <= kMaxExpansions) {
      expand(index, reading);
    } else {
      document_.refuse(Code::invalid_argument, "the schema's references go round in a circle",
                       nullptr, document_.read(terms_[index]));
    }
  }
}

Term Conjunction::find(Kind kind) const {
  const Term* found = std::ranges::find(*this, kind, &Term::kind);
  return found == end() ? Term{} : *found;
}

bool Conjunction::requires_member(Value name) const {
  return std::ranges::any_of(*this, [&](Term term) {
    return term.kind() == Kind::has
               ? same_strings(document_.read(term), name)
               : term.kind() == Kind::required && has_string(document_.read(term), name);
  });
}

bool Conjunction::lacks_member(Value name) const {
  return std::ranges::any_of(*this, [&](Term term) {
    return term.kind() == Kind::lacks && same_strings(document_.read(term), name);
  });
}

bool Conjunction::lists_member(Value name) const {
  return requires_member(name) || std::ranges::any_of(*this, [&](Term term) {
           return term.kind() == Kind::properties &&
                  !member_named_like(document_.read(term), name).empty();
         });
}

Summary::Summary(const Document& document, const Conjunction& conjunction) {
  for (const Term term : conjunction) add(document, term);
}

void Summary::add(const Document& document, Term term) {
  if (term.kind() < Kind::has) spoken_types |= type_constrained_by(term);
  if (term.kind() == Kind::among && choices.kind() == Kind::nothing) choices = term;
  if (term.kind() == Kind::types) {
    types &= static_cast<uint8_t>(term.detail());
    names_types = true;
  }
  const bool broken = term.detail() == 1;
  if (term.is_between(Kind::minimum, Kind::exclusive_maximum)) {
    const bool is_least = term.kind() == Kind::minimum || term.kind() == Kind::exclusive_minimum;
    narrow(range, document.read(term), is_least != broken,
           (term.kind() >= Kind::exclusive_minimum) != broken);
  } else if (term.is_between(Kind::min_length, Kind::max_properties)) {
    const int index = static_cast<int>(term.kind()) - static_cast<int>(Kind::min_length);
    narrow(index < 2   ? characters
           : index < 4 ? items
                       : members,
           document.read(term), index % 2 == 0, broken);
  }
}

uint8_t Summary::possible_types() const {
  const int empty = (range.empty() ? kNumber : 0) | (characters.empty() ? kString : 0) |
                    (items.empty() ? kArray : 0) | (members.empty() ? kObject : 0);
  return static_cast<uint8_t>(types & ~empty);
}

uint8_t Summary::types_to_write() const {
  const bool named = names_types || spoken_types == 0 || choices.kind() != Kind::nothing;
  return named ? possible_types() : possible_types() & spoken_types;
}

uint8_t type_constrained_by(Term term) {
  if (term.is_between(Kind::minimum, Kind::exclusive_maximum) || term.kind() == Kind::multiple_of)
    return kNumber;
  if (term.is_between(Kind::min_length, Kind::max_length) ||
      term.is_between(Kind::pattern, Kind::format))
    return kString;
  if (term.is_between(Kind::min_items, Kind::max_items) ||
      term.is_between(Kind::prefix_items, Kind::first_item_fails))
    return kArray;
  return term.is_between(Kind::min_properties, Kind::max_properties) ||
                 term.is_between(Kind::properties, Kind::member_fails)
             ? kObject
             : 0;
}

uint8_t exact_type_of(const Document& document, Value constant) {
  if (type_of(constant) != kNumber) return type_of(constant);
  // To draft 4, 1.0 is no integer.
  const bool whole = document.draft() == Draft::v4 ? constant.find_first_of(".eE") == Value::npos
                                                   : is_integer(constant);
  return whole ? kInteger : kFraction;
}

bool may_be_among(const Document& document, Term choices, Value constant) {
  const Type type = type_of(constant);
  return any_choice(document, choices, [&](Value choice) {
    if (type_of(choice) != type) return false;
    if (type == kNumber)
      return !Interval{std::max(enclose(choice).least, enclose(constant).least),
                       std::min(enclose(choice).most, enclose(constant).most)}
                  .empty();
    return (type & (kArray | kObject)) != 0 || same_constants(choice, constant);
  });
}

bool may_admit(const Document& document, const Conjunction& conjunction, const Summary& summary,
               Value constant) {
  const Type type = type_of(constant);
  if ((summary.types & exact_type_of(document, constant)) == 0) return false;
  if (type == kNumber && !summary.range.holds(enclose(constant))) return false;
  if (type == kString) {
    const uint32_t length = count_characters(constant);
    if (length < summary.characters.least || length > summary.characters.most) return false;
  }
  return std::ranges::all_of(conjunction, [&](Term term) {
    if (term.kind() == Kind::unlike) return !may_be_among(document, term, constant);
    if (term.kind() != Kind::among) return true;
    const bool is_own = document.place_of(constant.data()) - term.offset() < term.bytes();
    return is_own || any_choice(document, term,
                                [&](Value choice) { return same_constants(choice, constant); });
  });
}

}  // namespace thimble::json_schema
