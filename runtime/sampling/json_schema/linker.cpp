#include "runtime/sampling/json_schema/linker.h"

#include <algorithm>
#include <utility>

namespace thimble::json_schema {
namespace {

// The list is its own queue, and marks end any cycle.
void gather_alternatives(Builder& builder, NodeId id) {
  const Grammar& grammar = builder.grammar();
  const auto mark = static_cast<NodeId>(id + 1);
  List<NodeId> reached = builder.start_list<NodeId>();
  const auto add_those_of = [&](const Node& node) {
    for (const NodeId other : grammar[node.alternatives]) {
      if (std::exchange(grammar[other].mark, mark) != mark) builder.append(reached, other);
    }
  };
  grammar[id].mark = mark;
  add_those_of(grammar[id]);
  for (uint32_t i = 0; i < reached.count; ++i) add_those_of(grammar[grammar[reached][i]]);
  grammar[id].alternatives = reached;
}

// Returns how many are distinct. A heap sorts them, since that takes no stack.
size_t sort_literals(const Grammar& grammar, std::span<Text> literals) {
  const auto text_of = [&grammar](Text text) { return grammar.text_of(text); };
  std::ranges::make_heap(literals, {}, text_of);
  std::ranges::sort_heap(literals, {}, text_of);
  return literals.size() - std::ranges::unique(literals, {}, text_of).size();
}

// In one list they take one path, however many alternatives each give a constant.
void gather_literals(Builder& builder, Node& node) {
  const Grammar& grammar = builder.grammar();
  if (node.alternatives.count == 0) {
    node.literals.count = static_cast<uint32_t>(sort_literals(grammar, grammar[node.literals]));
    return;
  }
  node.literals = builder.start_list<Text>();
  for (const NodeId id : grammar[node.alternatives]) {
    if (grammar[id].alternatives.count > 0) continue;
    for (const Text literal : grammar[grammar[id].literals]) builder.append(node.literals, literal);
  }
  builder.shrink(node.literals, sort_literals(grammar, grammar[node.literals]));
}

Status check_width(const Grammar& grammar, const Node& node) {
  for (const Type type : {kNumber, kString, kArray, kObject}) {
    const auto paths = static_cast<uint64_t>(std::ranges::count_if(
        grammar[node.alternatives], [&](NodeId id) { return (grammar[id].types & type) != 0; }));
    if (paths > kMaxPaths)
      return {Code::limit, "an anyOf has too many alternatives of one type", paths, kMaxPaths};
  }
  return {};
}

// Says whether any of them fell.
bool lower_depths(const Grammar& grammar, Node& node) {
  const auto around = [](uint8_t inner) { return std::min<uint8_t>(inner + 1, kNever); };
  const auto before = std::array{node.array_depth, node.object_depth, node.depth};
  if ((node.types & kArray) != 0 && node.items.least <= node.items.most)
    node.array_depth = around(node.items.least > 0 ? grammar[node.item].depth : 0);
  if ((node.types & kObject) != 0) {
    uint8_t deepest = 0;
    for (const Member& member : grammar[node.members]) {
      if (member.required) deepest = std::max(deepest, grammar[member.value].depth);
    }
    node.object_depth = around(deepest);
  }
  const bool flat = node.literals.count > 0 || (node.types & (kNumber | kString)) != 0;
  node.depth = flat ? 0 : std::min(node.array_depth, node.object_depth);
  for (const NodeId id : grammar[node.alternatives])
    node.depth = std::min(node.depth, grammar[id].depth);
  return before != std::array{node.array_depth, node.object_depth, node.depth};
}

}  // namespace

Status link(Builder& builder, NodeId root) {
  const Grammar& grammar = builder.grammar();
  for (uint32_t id = root; id < builder.nodes(); ++id) {
    if (grammar[id].alternatives.count > 0) gather_alternatives(builder, static_cast<NodeId>(id));
    gather_literals(builder, grammar[id]);
    THIMBLE_TRY(builder.status());
    THIMBLE_TRY(check_width(grammar, grammar[id]));
  }
  for (bool fell = true; std::exchange(fell, false);) {
    for (uint32_t id = builder.nodes(); id-- > root;)
      fell = lower_depths(grammar, grammar[id]) || fell;
  }
  if (grammar[root].depth < kNever) return {};
  return {Code::invalid_argument, "no value that can be written fits the schema"};
}

}  // namespace thimble::json_schema
