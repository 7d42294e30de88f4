// Following a reply through a grammar, a byte at a time. A byte is taken only if the reply can
// still be finished after it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/grammar.h"
#include "runtime/sampling/json_schema/numeral.h"
#include "runtime/sampling/json_schema/string_rule.h"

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

  // What is known of the place. It is cleared on leaving, so that parses which meet are equal.
  struct Detail {
    uint32_t read = 0;   // White space, a name's or literal's bytes, or a string's characters.
    uint32_t first = 0;  // Of the names or literals that still match; or a pattern's state.
    uint32_t end = 0;    // Of those literals; or a string's hash.

    bool operator==(const Detail&) const = default;
  };

  Place place = Place::before_value;
  uint8_t depth = 0;        // In words of the stack.
  NodeId node = kRootNode;  // Of the value that is due, or being read. Or an extra name's index.
  Detail detail;
  OpenCharacter character;
  Numeral numeral;
  // For each array or object that is open, its name_words and member_words, and then its frame.
  std::array<uint32_t, kMaxDepth> stack{};

  bool operator==(const Path&) const = default;
};

class ByteSet {
 public:
  constexpr void add(uint8_t byte) { words_[byte / 32] |= 1U << byte % 32; }
  constexpr bool has(uint8_t byte) const { return (words_[byte / 32] >> byte % 32 & 1) != 0; }

 private:
  std::array<uint32_t, 8> words_{};
};

// What may come next, of characters that need no escape.
struct PlainRoom {
  static constexpr uint32_t kMaxRules = 3;

  uint32_t characters = 0;   // Any, up to this many.
  bool only_strings = true;  // No parse would take others than those, and what the rules take.
  // If some would, and it is known which bytes those can start with: these.
  bool knows_other_bytes = false;
  ByteSet other_bytes;

  bool quote_opens = false;  // A quote would open a string, and close none.

  // Of the strings that more than their length constrains.
  uint32_t rule_count = 0;
  std::array<StringRule, kMaxRules> rules{};
  std::array<Prefix, kMaxRules> prefixes{};
};

class Paths {
 public:
  void restart(NodeId root = kRootNode) {
    paths_[0] = {.node = root};
    count_ = 1;
    item_count_ = 0;
  }

  // Becomes what `before` is after one more byte. False if no parse takes it.
  bool follow(const Grammar& grammar, const Paths& before, uint8_t byte);
  void assign(const Paths& other);

  bool is_whole(const Grammar& grammar) const;
  uint8_t next_types(const Grammar& grammar) const;  // Of the value that is due, if one is.
  PlainRoom plain_room(const Grammar& grammar) const;

  // Past the limit a parse is dropped, which narrows the reply and never breaks it.
  void add(const Path& path);

  // Unique items are scalars, so only the innermost array has them, and all parses agree on them.
  std::span<const uint32_t> item_hashes(uint32_t count) const {
    return {item_hashes_.data(), count};
  }
  void set_last_item(uint32_t index, uint32_t hash) {
    item_hashes_[index] = hash;
    item_count_ = index + 1;
  }
  void forget_items() { item_count_ = 0; }

 private:
  std::span<const Path> live() const { return {paths_.data(), count_}; }
  void copy_items(const Paths& other);

  uint32_t count_ = 0;
  uint32_t item_count_ = 0;
  std::array<Path, kMaxPaths> paths_;
  std::array<uint32_t, kMaxUniqueItems> item_hashes_;
};

// How many scalars a node has outside the taboo. It may count too few, and stops at `enough`.
uint32_t count_scalars(const Grammar& grammar, const Node& node, const Taboo& taboo,
                       uint32_t enough);

}  // namespace thimble::json_schema
