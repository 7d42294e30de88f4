// A compiled JSON Schema: a node for each set of constraints, and the lists and texts that they
// refer to.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/decimal.h"
#include "runtime/sampling/json_schema/term.h"
#include "runtime/sampling/json_schema/value.h"
#include "runtime/sampling/regex/dfa.h"

namespace thimble::json_schema {

constexpr uint32_t kMaxDepth = 32;          // Of arrays and objects, in a reply.
constexpr uint32_t kMaxPaths = 32;          // Parses of a reply that are followed at once.
constexpr uint32_t kMaxCount = UINT16_MAX;  // Of items that are counted, and of members.
constexpr uint32_t kMaxUniqueItems = 160;

using NodeId = uint16_t;
constexpr NodeId kRootNode = 0;
constexpr uint32_t kMaxNodes = 1U << 15U;

// The depth of what has no value at all.
constexpr uint8_t kNever = kMaxDepth + 1;

template <class T>
struct List {
  uint32_t offset = 0;
  uint32_t count = 0;
};
using Text = List<char>;

template <class T>
struct Ref {
  uint32_t offset = UINT32_MAX;

  explicit operator bool() const { return offset != UINT32_MAX; }
};

struct Bounds {
  uint32_t least = 0;
  uint32_t most = UINT32_MAX;

  bool empty() const { return most < least; }
  bool operator==(const Bounds&) const = default;
};

struct Step {
  int64_t units = 0;  // Zero if there is none.
  int64_t units_in_one = 1;
  // If it is not zero, a multiple also has to divide by this exactly, in floating point.
  double divisor = 0;

  bool operator==(const Step&) const = default;
};

struct Numbers {
  std::array<Interval, 2> magnitudes;  // With no sign, and with a minus.
  Step step;
  bool integers = false;
  bool fractions = false;
  bool exponents = false;  // Only where nothing else constrains.
};

// Its tables follow it.
struct Pattern {
  uint64_t key = 0;  // A hash of its expressions, so that the next use can share it.
  Ref<Pattern> earlier;
  alignas(8) regex::DfaHeader header;
};

struct Strings {
  Bounds characters;
  Ref<Pattern> pattern;
  // For each length below the least, a bit for each of the pattern's states that can be finished.
  List<uint8_t> viable;
};

struct Arrays {
  Bounds items;
  List<NodeId> prefix;
  NodeId item = 0;  // After the prefix.
  bool unique = false;
  uint32_t unique_blame = 0;  // For the linker: the place of that keyword's value.
};

struct Member {
  Text name;  // With its quotes.
  uint32_t name_hash = 0;
  NodeId value = 0;
  bool required = false;
};

// Members that are not listed.
struct Extra {
  Strings name;
  NodeId value = 0;
  bool plentiful = false;  // It has names enough for the least count.
};

struct Objects {
  List<Member> members;
  List<Extra> extras;
  Bounds count;  // Only an object in any order has one.
  uint16_t required_members_end = 0;
  bool any_order = false;
  // What it keeps while it is open, each word of which counts as a level of nesting: a bit for each
  // member if they come in any order, and the hashes of the extra names that its least count needs.
  uint8_t member_words = 0;
  uint8_t name_words = 0;
};

// A value is one of its literals, or of one of its types, or of a type of one of its alternatives.
struct Node {
  Term key;  // What it was compiled from.
  List<NodeId> alternatives;
  List<Text> literals;  // In order of their bytes.
  Ref<Numbers> numbers;
  Ref<Strings> strings;
  Ref<Arrays> arrays;
  Ref<Objects> objects;

  // These serve only the compiler.
  uint32_t blame = 0;  // The place of the keyword's value that made it hard, if one did.
  NodeId mark = 0;     // The node that it is an alternative of; and then for the linker's searches.
  uint8_t splits = 0;  // Of it and its alternatives.
  bool doubtful = false;  // It may have lost values that fit.

  uint8_t types = 0;  // Null and the booleans are literals instead.
  // The least nesting that a value takes, as an array, as an object, and as anything.
  uint8_t array_depth = kNever;
  uint8_t object_depth = kNever;
  uint8_t depth = kNever;
};

// Lists grow from the start of the memory, and nodes from its end.
class Grammar {
 public:
  static constexpr uint32_t kAlignment = 8;

  explicit Grammar(std::span<uint8_t> memory)
      : memory_(memory.first(memory.size() - memory.size() % kAlignment)) {}

  Node& operator[](uint32_t id) const {
    return *(reinterpret_cast<Node*>(memory_.data() + memory_.size()) - 1 - id);
  }
  template <class T>
  std::span<T> operator[](List<T> list) const {
    return {reinterpret_cast<T*>(memory_.data() + list.offset), list.count};
  }
  template <class T>
  T& operator[](Ref<T> ref) const {
    return *reinterpret_cast<T*>(memory_.data() + ref.offset);
  }
  std::string_view text_of(Text text) const { return {(*this)[text].data(), text.count}; }

  NodeId item_at(const Arrays& arrays, uint32_t index) const {
    return index < arrays.prefix.count ? (*this)[arrays.prefix][index] : arrays.item;
  }

  size_t capacity_bytes() const { return memory_.size(); }

  void move_nodes(uint32_t nodes, uint32_t end_bytes) const {
    const size_t bytes = nodes * sizeof(Node);
    std::memmove(memory_.data() + end_bytes - bytes, memory_.last(bytes).data(), bytes);
  }

 private:
  std::span<uint8_t> memory_;
};

}  // namespace thimble::json_schema
