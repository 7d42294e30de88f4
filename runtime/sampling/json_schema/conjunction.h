// The terms that one value has to satisfy, from however many subschemas.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/document.h"

namespace thimble::json_schema {

class Conjunction {
 public:
  // Some keywords are enforced though a validator may ignore them, such as `format`. Breaking one
  // of those does not make a value invalid, so a subschema that must fail is read without them.
  enum class Reading : uint8_t { enforced, binding };

  Conjunction(const Conjunction&) = delete;
  Conjunction& operator=(const Conjunction&) = delete;

  uint32_t size() const { return size_; }
  const Term* begin() const { return terms_.data(); }
  const Term* end() const { return begin() + size_; }
  Term& operator[](uint32_t index) { return terms_[index]; }
  Term operator[](uint32_t index) const { return terms_[index]; }

  // These ignore a term that it has already. The first says whether it was new.
  bool insert(uint32_t index, Term term);
  void add(Term term) { insert(size_, term); }
  void erase(uint32_t index);
  void cut(uint32_t size) { size_ = size; }

  // Puts a subschema's keywords in its place.
  void expand(uint32_t index, Reading reading);
  // Does so until no subschema is left to fit.
  void flatten(Reading reading = Reading::enforced);

  NodeId node() const { return document_.node_for({begin(), end()}); }

  // The first of the kind, or a term of Kind::nothing.
  Term find(Kind kind) const;

  bool requires_member(Value name) const;
  bool lacks_member(Value name) const;
  bool lists_member(Value name) const;

 protected:
  Conjunction(Document& document, std::span<Term> room) : document_(document), terms_(room) {}

 private:
  Document& document_;
  uint32_t size_ = 0;
  std::span<Term> terms_;
};

template <uint32_t kMaxTerms>
struct TermRoom {
  std::array<Term, kMaxTerms> room;
};

// A conjunction with its memory. Several are on the stack at once, so each is no larger than
// needed.
template <uint32_t kMaxTerms = 80>
class Terms : private TermRoom<kMaxTerms>, public Conjunction {
 public:
  explicit Terms(Document& document) : Conjunction(document, this->room) {}
};

// What the terms say of types and bounds.
struct Summary {
  Summary(const Document& document, const Conjunction& conjunction);

  void add(const Document& document, Term term);

  // Those that its bounds leave a value.
  uint8_t possible_types() const;
  // Of those, the ones that it names. Failing that, those that its keywords speak of, or else all.
  uint8_t types_to_write() const;

  Interval range;
  Bounds characters;
  Bounds items;
  Bounds members;
  Term choices;  // The first `enum` or `const`.
  uint8_t types = kAnyType;
  uint8_t spoken_types = 0;
  bool names_types = false;
};

// The type that a term constrains, or zero if there is not just one.
uint8_t type_constrained_by(Term term);

// Calls test(constant) for each in an `enum` or `const`, until that returns true.
template <class Test>
bool any_choice(const Document& document, Term choices, const Test& test) {
  const Value value = document.read(choices);
  if (choices.detail() == 1) return test(value);
  for (Children constants(value); constants.next() && document.ok();) {
    if (test(constants.value())) return true;
  }
  return false;
}

// As type_of, but it tells integers from fractions.
uint8_t exact_type_of(const Document& document, Value constant);

// By its type, the bounds, and the other choices. Patterns and steps are not looked at.
bool may_admit(const Document& document, const Conjunction& conjunction, const Summary& summary,
               Value constant);

// It errs towards true, for arrays and objects.
bool may_be_among(const Document& document, Term choices, Value constant);

}  // namespace thimble::json_schema
