// Compiling the constants, strings and numbers that a conjunction allows.
#pragma once

#include "runtime/sampling/json_schema/conjunction.h"

namespace thimble::json_schema {

// The conjunction must be flat, and have no choice left to settle.
class Scalars {
 public:
  // `blame` is the value of the keyword that gave it patterns which are names, if one did.
  Scalars(Document& document, const Conjunction& conjunction, const char* blame = nullptr);

  const Summary& summary() const { return summary_; }
  bool has_choices() const { return summary_.choices.kind() != Kind::nothing; }

  // Null if it allows no string, choices aside.
  const Strings* strings() const { return has_strings_ ? &strings_ : nullptr; }
  bool admits(Value constant) const;

  void add_to(Node& node) const;

 private:
  void compile_strings(const char* blame);
  void tabulate_viable_states(const char* blame);
  void add_step(Value value);
  void add_literals(Node& node) const;

  Document& document_;
  const Conjunction& conjunction_;
  Summary summary_;
  Strings strings_;
  bool has_strings_ = false;
  Step step_;
};

// Copies a value as a model would write it: no white space, and no escape that can be done without.
Text serialize(Builder& builder, Value value);

}  // namespace thimble::json_schema
