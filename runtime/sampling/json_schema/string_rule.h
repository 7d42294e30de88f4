// Writing a string a character at a time, so that it can always still end as one that is allowed.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/sampling/json_schema/taboo.h"

namespace thimble::json_schema {

// What has been written of one.
struct Prefix {
  uint32_t characters = 0;
  uint32_t state = regex::kStartState;
  uint32_t hash = kEmptyHash;
};

class StringRule {
 public:
  StringRule() = default;
  StringRule(const Grammar& grammar, const Strings& strings, const Taboo& taboo = {})
      : dfa_(strings.pattern ? regex::Dfa(grammar[strings.pattern].header) : regex::Dfa()),
        viable_(grammar[strings.viable].data()),
        characters_(strings.characters),
        taboo_(taboo) {}

  const regex::Dfa& dfa() const { return dfa_; }

  // Whether the pattern and the lengths can still be met.
  bool is_viable(uint32_t state, uint32_t characters) const {
    if (state == regex::kDeadState || characters > characters_.most) return false;
    if (characters < characters_.least && !dfa_.matches_anything()) {
      const uint32_t bit = characters * dfa_.states() + state;
      return (viable_[bit / 8] >> bit % 8 & 1) != 0;
    }
    const uint32_t distance = dfa_.distance(state);
    return distance != regex::kNoDistance && distance <= characters_.most - characters;
  }
  // So many characters may come next that the taboo cannot rule out all the endings.
  bool outgrows_taboo(uint32_t state, uint32_t characters) const {
    return taboo_.size() == 0 || count_next(state, characters) > taboo_.size();
  }

  // False if no string starts that way. The prefix is then spoilt.
  bool add(Prefix& prefix, uint32_t character) const {
    prefix = after(prefix, character);
    return is_viable(prefix.state, prefix.characters) &&
           (taboo_.size() == 0 || count_endings(prefix, 1) > 0);
  }
  bool may_add(Prefix prefix, std::string_view whole_characters) const;
  bool may_add_one_of(const Prefix& prefix, uint32_t first, uint32_t end) const;
  bool may_end(const Prefix& prefix) const {
    return is_complete(prefix) && !taboo_.has(prefix.hash);
  }

  // How many endings outside the taboo it finds for a viable prefix, up to `enough`. It tries the
  // shortest, and those that leave that once. What it finds for a prefix, it finds on the way
  // there.
  uint32_t count_endings(Prefix prefix, uint32_t enough) const;

  bool admits(Value string) const;

 private:
  Prefix after(const Prefix& prefix, uint32_t character) const {
    return {prefix.characters + 1, dfa_.next(prefix.state, dfa_.class_of(character)),
            hash_character(prefix.hash, character)};
  }
  bool is_complete(const Prefix& prefix) const {
    return prefix.characters >= characters_.least && dfa_.distance(prefix.state) == 0;
  }
  uint32_t count_next(uint32_t state, uint32_t characters) const;
  uint32_t quickest_character(const Prefix& prefix) const;
  bool shortest_ending_is_free(Prefix prefix) const;

  regex::Dfa dfa_;
  const uint8_t* viable_ = nullptr;
  Bounds characters_;
  Taboo taboo_;
};

// A character of a JSON string that is being read, a byte at a time.
class OpenCharacter {
 public:
  bool is_open() const { return bytes_left_ > 0; }

  // False if no string goes on that way. When a character is whole, it is added to the prefix.
  bool add(const StringRule& rule, Prefix& prefix, uint8_t byte);

  bool operator==(const OpenCharacter&) const = default;

 private:
  // The others are the lengths of UTF-8.
  static constexpr uint8_t kAfterBackslash = 5;
  static constexpr uint8_t kInHex = 6;

  bool read(uint8_t byte);

  uint32_t bits_ = 0;
  uint8_t bytes_left_ = 0;
  uint8_t form_ = 0;
};

}  // namespace thimble::json_schema
