// Following a reply through a grammar, a byte at a time. A byte is taken only if the reply can
// still be finished after it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/grammar.h"

namespace thimble::json_schema {

// One parse of the reply so far. Alternatives make several.
struct Path {
  enum class Place : uint8_t {
    before_value,
    after_opening,
    before_name,
    after_value,
    before_colon,
    in_name,
    in_extra_name,
    in_string,
    in_literal,
    in_number,
  };

  // An array or an object that is open.
  struct Frame {
    uint32_t node : 15 = 0;
    uint32_t object : 1 = 0;
    uint32_t passed : 16 = 0;  // Items begun, or members begun or left out.

    bool operator==(const Frame&) const = default;
  };

  // What is known of the place. It is cleared on leaving, so that parses which meet are equal.
  struct Detail {
    uint32_t read = 0;   // White space, a name's or literal's bytes, or a string's characters.
    uint32_t first = 0;  // Of the names or literals that still match; or an extra name's hash.
    uint32_t end = 0;
    std::array<char, 6> open{};  // A character, or its escape, that is not yet whole.
    uint8_t open_bytes = 0;
    Numeral numeral;

    bool operator==(const Detail&) const = default;
  };

  Place place = Place::before_value;
  uint8_t depth = 0;
  NodeId node = kRootNode;  // Of the value that is due, or being read.
  Detail detail;
  std::array<Frame, kMaxDepth> frames{};

  bool operator==(const Path&) const = default;
};

// How many characters that need no escape may come next.
struct PlainRoom {
  uint32_t characters = 0;
  bool only_strings = true;  // No parse would take more of them.
};

class Paths {
 public:
  void restart(NodeId root = kRootNode) {
    paths_[0] = {.node = root};
    count_ = 1;
  }

  // Becomes what `before` is after one more byte. False if no parse takes it.
  bool follow(const Grammar& grammar, const Paths& before, uint8_t byte);
  void assign(const Paths& other);

  bool is_whole(const Grammar& grammar) const;
  uint8_t next_types(const Grammar& grammar) const;  // Of the value that is due, if one is.
  PlainRoom plain_room(const Grammar& grammar) const;

  // Past the limit a parse is dropped, which narrows the reply and never breaks it.
  void add(const Path& path);

 private:
  std::span<const Path> live() const { return {paths_.data(), count_}; }

  std::array<Path, kMaxPaths> paths_;
  uint32_t count_ = 0;
};

}  // namespace thimble::json_schema
