// A compiled regular expression: a deterministic automaton over classes of characters.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace thimble::regex {

constexpr uint32_t kAsciiEnd = 0x80;
constexpr uint32_t kSurrogates = 0xD800;
constexpr uint32_t kSurrogatesEnd = 0xE000;
constexpr uint32_t kUnicodeEnd = 0x110000;

constexpr uint32_t kMaxClasses = 64;
constexpr uint32_t kDeadState = 0;
constexpr uint32_t kStartState = 1;
constexpr uint16_t kNoDistance = UINT16_MAX;

// Characters of one class, up to the next run. Class zero is the surrogates, which match nothing.
class Run {
 public:
  constexpr Run(uint32_t first, uint32_t class_id) : bits_(first << 8U | class_id) {}

  constexpr uint32_t first() const { return bits_ >> 8U; }
  constexpr uint32_t class_id() const { return bits_ & 0xFFU; }

 private:
  uint32_t bits_;
};

// The runs follow it in memory, then each state's distance, and then each state's row.
struct DfaHeader {
  // The automaton does not count the characters of an expression such as ^[a-z]{3,4000}$.
  uint32_t least_characters = 0;
  uint32_t most_characters = UINT32_MAX;
  uint32_t runs = 0;
  uint16_t states = 0;
  uint16_t classes = 0;
  std::array<uint8_t, kAsciiEnd> ascii_classes{};
};

class Dfa {
 public:
  Dfa() = default;  // It matches any text.
  explicit Dfa(const DfaHeader& header)
      : header_(&header),
        runs_(reinterpret_cast<const Run*>(&header + 1)),
        distances_(reinterpret_cast<const uint16_t*>(runs_ + header.runs)),
        rows_(distances_ + header.states) {}

  bool matches_anything() const { return header_ == &kAnyHeader; }
  uint32_t states() const { return header_->states; }
  uint32_t classes() const { return header_->classes; }

  uint32_t class_of(uint32_t character) const {
    if (character < kAsciiEnd) return header_->ascii_classes[character];
    const Run* after =
        std::ranges::upper_bound(runs_, runs_ + header_->runs, character, {}, &Run::first);
    return after[-1].class_id();
  }
  uint32_t next(uint32_t state, uint32_t class_id) const {
    return rows_[state * classes() + class_id];
  }
  // The fewest characters that lead on to a match.
  uint32_t distance(uint32_t state) const { return distances_[state]; }

  // Calls visit(first, end, class) for each run, until that returns true.
  template <class Visit>
  bool any_run(const Visit& visit) const {
    for (uint32_t i = 0; i < header_->runs; ++i) {
      const uint32_t end = i + 1 < header_->runs ? runs_[i + 1].first() : kUnicodeEnd;
      if (visit(runs_[i].first(), end, runs_[i].class_id())) return true;
    }
    return false;
  }

 private:
  static constexpr std::array<Run, 3> kAnyRuns = {{{0, 1}, {kSurrogates, 0}, {kSurrogatesEnd, 1}}};
  static constexpr std::array<uint16_t, 2> kAnyDistances = {kNoDistance, 0};
  static constexpr std::array<uint16_t, 4> kAnyRows = {kDeadState, kDeadState, kDeadState,
                                                       kStartState};
  static constexpr DfaHeader kAnyHeader = [] {
    DfaHeader header{.runs = 3, .states = 2, .classes = 2};
    header.ascii_classes.fill(1);
    return header;
  }();

  const DfaHeader* header_ = &kAnyHeader;
  const Run* runs_ = kAnyRuns.data();
  const uint16_t* distances_ = kAnyDistances.data();
  const uint16_t* rows_ = kAnyRows.data();
};

}  // namespace thimble::regex
