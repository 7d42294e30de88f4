#include "runtime/sampling/json_schema/linker.h"

#include <algorithm>
#include <utility>

#include "runtime/sampling/json_schema/automaton.h"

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

uint8_t around(uint32_t inner, uint32_t words = 1) {
  return static_cast<uint8_t>(std::min<uint32_t>(inner + words, kNever));
}

uint8_t depth_of(const Grammar& grammar, const Arrays& arrays) {
  if (arrays.items.empty()) return kNever;
  uint8_t deepest = 0;
  for (uint32_t index = 0; index < std::min(arrays.items.least, arrays.prefix.count + 1); ++index)
    deepest = std::max(deepest, grammar[grammar.item_at(arrays, index)].depth);
  return around(deepest);
}

uint8_t depth_of(const Grammar& grammar, const Objects& objects) {
  const std::span members = grammar[objects.members];
  uint32_t deepest = 0;
  uint32_t required = 0;
  for (const Member& member : members) {
    if (!member.required) continue;
    deepest = std::max<uint32_t>(deepest, grammar[member.value].depth);
    ++required;
  }
  const auto has_enough = [&] {
    const auto fits = [&](const auto& member) { return grammar[member.value].depth <= deepest; };
    return static_cast<uint32_t>(std::ranges::count_if(members, fits)) >= objects.count.least ||
           std::ranges::any_of(grammar[objects.extras],
                               [&](const Extra& extra) { return extra.plentiful && fits(extra); });
  };
  while (objects.count.least > 0 && deepest < kNever && !has_enough()) ++deepest;
  return required > objects.count.most
             ? kNever
             : around(deepest, 1U + objects.member_words + objects.name_words);
}

// Says whether any of them fell.
bool lower_depths(Builder& builder, Node& node) {
  const Grammar& grammar = builder.grammar();
  const auto before = std::array{node.array_depth, node.object_depth, node.depth};
  if (node.arrays) node.array_depth = depth_of(grammar, grammar[node.arrays]);
  if (node.objects) node.object_depth = depth_of(grammar, grammar[node.objects]);
  const bool flat = node.literals.count > 0 || (node.types & (kNumber | kString)) != 0;
  node.depth = flat ? 0 : std::min(node.array_depth, node.object_depth);
  for (const NodeId id : grammar[node.alternatives])
    node.depth = std::min(node.depth, grammar[id].depth);
  builder.count_steps(1 + node.alternatives.count +
                      (node.objects ? grammar[node.objects].members.count : 0));
  return before != std::array{node.array_depth, node.object_depth, node.depth};
}

class Checker {
 public:
  explicit Checker(Document& document) : document_(document), grammar_(document.grammar()) {}

  void check_width(const Node& node) {
    for (const Type type : {kNumber, kString, kArray, kObject}) {
      const auto paths =
          static_cast<uint32_t>(std::ranges::count_if(grammar_[node.alternatives], [&](NodeId id) {
            return (grammar_[id].types & type) != 0;
          }));
      if (paths <= kMaxPaths) continue;
      const Node* choice = find(node, [](const Node& one) { return one.blame != 0; });
      document_.refuse_limit("the schema has too many alternatives of one type",
                             choice == nullptr ? nullptr : at(choice->blame), paths, kMaxPaths);
    }
  }

  // A value that is left with nothing to write is refused, if values that fit may have been lost.
  void check_value(NodeId id) {
    if (grammar_[id].depth < kNever) return;
    if (const Node* doubtful =
            find(grammar_[id], [](const Node& one) { return one.doubtful && one.blame != 0; })) {
      document_.refuse(Code::unsupported,
                       "the schema has a keyword that no value was found to be sure to satisfy",
                       at(doubtful->blame));
    }
  }

  void check_contents(const Node& node) {
    if (node.objects) {
      for (const Member& member : grammar_[grammar_[node.objects].members])
        check_value(member.value);
      for (const Extra& extra : grammar_[grammar_[node.objects].extras]) check_value(extra.value);
    }
    if (!node.arrays) return;
    const Arrays& arrays = grammar_[node.arrays];
    for (uint32_t index = 0; index <= arrays.prefix.count && index < arrays.items.most; ++index) {
      const NodeId item = grammar_.item_at(arrays, index);
      check_value(item);
      const uint32_t needed = index < arrays.prefix.count ? std::min(index + 1, arrays.items.least)
                                                          : arrays.items.least;
      if (arrays.unique)
        check_unique(arrays, grammar_[item], index < arrays.items.least ? needed : 0);
    }
  }

 private:
  const char* at(uint32_t place) const { return document_.root().data() + place; }

  // Of a node and its alternatives.
  template <class Test>
  const Node* find(const Node& node, const Test& test) const {
    document_.builder().count_steps(node.alternatives.count);
    if (test(node)) return &node;
    for (const NodeId id : grammar_[node.alternatives]) {
      if (test(grammar_[id])) return &grammar_[id];
    }
    return nullptr;
  }

  // Where any value would do, the items are scalars.
  void check_unique(const Arrays& arrays, const Node& item, uint32_t needed) {
    constexpr uint8_t kContainers = kArray | kObject;
    const bool has_containers = find(item,
                                     [](const Node& one) {
                                       return (one.types & kContainers) != 0 &&
                                              one.types != (kContainers | kString | kNumber);
                                     }) != nullptr ||
                                std::ranges::any_of(grammar_[item.literals], [this](Text text) {
                                  return (type_of(grammar_.text_of(text)) & kContainers) != 0;
                                });
    document_.builder().count_steps(size_t{std::min(needed, kMaxUniqueItems)} *
                                    item.literals.count);
    if (has_containers) {
      document_.refuse(Code::unsupported,
                       "the schema has a keyword that is not enforced for arrays or objects",
                       at(arrays.unique_blame));
    } else if (needed > kMaxUniqueItems || (item.depth < kNever && document_.ok() &&
                                            count_scalars(grammar_, item, {}, needed) < needed)) {
      document_.refuse(Code::unsupported, "the schema asks for more unique items than can be found",
                       at(arrays.unique_blame));
    }
  }

  Document& document_;
  const Grammar& grammar_;
};

}  // namespace

void link(Document& document) {
  Builder& builder = document.builder();
  const Grammar& grammar = builder.grammar();
  const NodeId root = document.first_node();
  for (uint32_t id = root; id < builder.nodes(); ++id) grammar[id].mark = 0;
  for (uint32_t id = root; id < builder.nodes() && builder.ok(); ++id) {
    if (grammar[id].alternatives.count > 0) gather_alternatives(builder, static_cast<NodeId>(id));
    gather_literals(builder, grammar[id]);
  }
  for (bool fell = true; std::exchange(fell, false) && builder.ok();) {
    for (uint32_t id = builder.nodes(); id-- > root;)
      fell = lower_depths(builder, grammar[id]) || fell;
  }
  for (uint32_t id = root; id < builder.nodes(); ++id) {
    if (grammar[id].array_depth == kNever) grammar[id].types &= ~kArray;
    if (grammar[id].object_depth == kNever) grammar[id].types &= ~kObject;
  }
  Checker checker(document);
  for (uint32_t id = root; id < builder.nodes() && document.ok(); ++id) {
    checker.check_width(grammar[id]);
    checker.check_contents(grammar[id]);
  }
  if (document.ok()) checker.check_value(root);
  if (document.ok() && grammar[root].depth == kNever)
    document.refuse(Code::invalid_argument, "no value that can be written fits the schema",
                    nullptr);
}

}  // namespace thimble::json_schema
