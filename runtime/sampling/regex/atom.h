// The part of an expression that matches one character: a literal, an escape, a dot or a class.
#pragma once

#include <cstdint>

namespace thimble::regex {

// An expression is code points, and then this.
constexpr uint32_t kEndOfExpression = 1U << 25U;
// A code point with this bit stands for itself.
constexpr uint32_t kQuoted = 1U << 24U;

// ECMA-262, Python and Rust differ on some characters, such as whether \w matches an accented
// letter. So a match is sure only if they all agree.
enum class Match : uint8_t { no, maybe, yes };

// Returns what follows it, or null if it is malformed or not supported.
const uint32_t* skip_atom(const uint32_t* atom);

Match match_atom(const uint32_t* atom, uint32_t character);

// The least character above this one that the atom may treat otherwise.
uint32_t next_boundary(const uint32_t* atom, uint32_t character);

}  // namespace thimble::regex
