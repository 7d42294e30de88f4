// A compiled JSON Schema: a node for each subschema, and the lists and texts that they refer to.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/sampling/json_schema/numeral.h"
#include "runtime/sampling/json_schema/value.h"

namespace thimble::json_schema {

constexpr uint32_t kMaxDepth = 32;          // Of arrays and objects, in a reply.
constexpr uint32_t kMaxPaths = 32;          // Parses of a reply that are followed at once.
constexpr uint32_t kMaxCount = UINT16_MAX;  // Of items that are counted, and of members.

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

struct Bounds {
  uint32_t least = 0;
  uint32_t most = UINT32_MAX;
};

struct Member {
  Text name;  // With its quotes.
  uint32_t name_hash = 0;
  NodeId value = 0;
  bool required = false;
};

constexpr uint32_t hash_name_byte(uint32_t hash, uint8_t byte) { return (hash ^ byte) * 0x1000193; }

// A value is one of its literals, or of one of its types, or of a type of one of its alternatives.
struct Node {
  Text source;  // Within the schema's text. It is empty for the node that takes anything.
  List<NodeId> alternatives;
  List<Text> literals;  // In order of their bytes.
  List<Numbers> numbers;
  List<Member> members;  // In the order in which they are written.
  Bounds characters;
  Bounds items;
  uint16_t required_members_end = 0;
  NodeId item = 0;
  NodeId extra_member = 0;
  NodeId mark = 0;    // For the linker's searches.
  uint8_t types = 0;  // Null and the booleans are literals instead.
  bool has_extra_members = false;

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
  std::string_view text_of(Text text) const { return {(*this)[text].data(), text.count}; }

  size_t capacity_bytes() const { return memory_.size(); }

  void move_nodes(uint32_t nodes, uint32_t end_bytes) const {
    const size_t bytes = nodes * sizeof(Node);
    std::memmove(memory_.data() + end_bytes - bytes, memory_.last(bytes).data(), bytes);
  }

 private:
  std::span<uint8_t> memory_;
};

}  // namespace thimble::json_schema
