// The values that a string or a number may not take: an array's earlier items, or names in use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/grammar.h"

namespace thimble::json_schema {

// They are known by their hashes. A collision only rules out one value more.
struct Taboo {
  std::span<const uint32_t> hashes;
  std::span<const Member> members;

  uint32_t size() const { return static_cast<uint32_t>(hashes.size() + members.size()); }
  bool has(uint32_t hash) const {
    return std::ranges::find(hashes, hash) != hashes.end() ||
           std::ranges::find(members, hash, &Member::name_hash) != members.end();
  }
};

}  // namespace thimble::json_schema
