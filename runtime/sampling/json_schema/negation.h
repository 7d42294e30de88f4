// The ways in which a value can be made to fail a subschema, for `not`, `oneOf` and `if`.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/sampling/json_schema/conjunction.h"

namespace thimble::json_schema {

// Terms to add. Those that it does not need are of Kind::nothing.
using Way = std::array<Term, 3>;

struct Ways {
  static constexpr uint32_t kMaxWays = 16;

  void add(const Way& way) {
    if (count < kMaxWays) ways[count++] = way;
  }

  std::array<Way, kMaxWays> ways;
  uint32_t count = 0;
  bool exhaustive = false;  // Where there is none, there could be none.
};

// Each way is sure to fail it, but not every value that fails it is covered. The conjunction must
// be flat. For a rival in a `oneOf`, only the most natural ways are given, since they multiply.
void find_ways_to_fail(Document& document, const Conjunction& conjunction, Value subschema,
                       bool is_rival, Ways& ways);

// Whether it is plain that no value satisfies a flat conjunction.
bool is_hopeless(Document& document, const Conjunction& conjunction);

}  // namespace thimble::json_schema
