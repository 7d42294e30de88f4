#include "runtime/sampling/json_schema/compiler.h"

#include <algorithm>

#include "runtime/sampling/json_schema/builder.h"
#include "runtime/sampling/json_schema/keywords.h"
#include "runtime/sampling/json_schema/linker.h"
#include "runtime/sampling/json_schema/pointer.h"
#include "thimble/thimble.h"

namespace thimble::json_schema {
namespace {

uint32_t hash_of(Value string) {
  uint32_t hash = 0;
  StringBytes bytes(string);
  for (int byte = bytes.next(); byte >= 0; byte = bytes.next())
    hash = hash_name_byte(hash, static_cast<uint8_t>(byte));
  return hash;
}

// Arrays and objects count as the same only if they are written alike.
bool same_constants(Value one, Value other) {
  if (type_of(one) != type_of(other)) return false;
  if (type_of(one) == kString) return same_strings(one, other);
  if (type_of(one) != kNumber || one == other) return one == other;
  const Interval around = enclose(one);
  return around.least == around.most && around == enclose(other);
}

// Nodes are compiled in the order in which they are first named, so nothing recurses.
class Compiler {
 public:
  Compiler(Value root, Builder& builder, std::string_view& fault)
      : root_(root),
        builder_(builder),
        grammar_(builder.grammar()),
        fault_(fault),
        first_(builder.nodes()) {}

  Status run() {
    node_for(root_);
    for (uint32_t id = first_; id < builder_.nodes() && builder_.status().ok(); ++id) {
      THIMBLE_TRY(compile_node(grammar_[id]));
    }
    if (has_references_ && !inner_base_.empty()) {
      fault_ = inner_base_;
      return {Code::unsupported, "the schema has an inner $id, which changes what a $ref means"};
    }
    fault_ = {};
    return builder_.status();
  }

 private:
  Text source_of(Value value) const {
    if (value.empty()) return {};
    return {static_cast<uint32_t>(value.data() - root_.data()),
            static_cast<uint32_t>(value.size())};
  }
  Value value_at(Text source) const { return {root_.data() + source.offset, source.count}; }

  // No subschema at all takes anything.
  NodeId node_for(Value subschema) {
    const Text source = source_of(subschema);
    builder_.count_steps(builder_.nodes());
    for (uint32_t id = first_; id < builder_.nodes(); ++id) {
      const Text known = grammar_[id].source;
      if (known.offset == source.offset && known.count == source.count)
        return static_cast<NodeId>(id);
    }
    return builder_.add_node(source);
  }

  Status compile_node(Node& node) {
    Keywords keywords;
    THIMBLE_TRY(keywords.read(value_at(node.source), fault_));
    builder_.count_steps(node.source.count);
    if (node.source.offset > 0 && !keywords.base.empty()) inner_base_ = keywords.base;
    if (!keywords.reference.empty() || !keywords.alternatives.empty())
      return add_alternatives(node, keywords);
    if (!keywords.constant.empty() || !keywords.choices.empty()) return add_choices(node, keywords);
    return add_types(node, keywords);
  }

  Status add_alternatives(Node& node, const Keywords& keywords) {
    node.alternatives = builder_.start_list<NodeId>();
    for (Children parts(keywords.alternatives); parts.next() && builder_.status().ok();)
      builder_.append(node.alternatives, node_for(parts.value()));
    if (keywords.reference.empty()) return {};
    fault_ = keywords.reference;
    has_references_ = true;
    uint32_t searched_bytes = 0;
    const Result<Value> target = follow_pointer(root_, keywords.reference, searched_bytes);
    builder_.count_steps(searched_bytes);
    if (target.ok()) builder_.append(node.alternatives, node_for(*target));
    return target.status();
  }

  Status add_choices(Node& node, const Keywords& keywords) {
    node.literals = builder_.start_list<Text>();
    const auto add = [&](Value literal) -> Status {
      fault_ = literal;
      if ((type_of(literal) & keywords.constrained_types & (kArray | kObject)) != 0)
        return {Code::unsupported,
                "an array or object in enum or const is not held to the keywords beside that"};
      if (keywords.admits(literal)) builder_.append(node.literals, source_of(literal));
      return {};
    };
    if (keywords.choices.empty()) THIMBLE_TRY(add(keywords.constant));
    for (Children choices(keywords.choices); choices.next();) {
      if (keywords.constant.empty() || same_constants(keywords.constant, choices.value()))
        THIMBLE_TRY(add(choices.value()));
    }
    for (Text& literal : grammar_[node.literals]) literal = serialize(value_at(literal));
    return {};
  }

  Status add_types(Node& node, const Keywords& keywords) {
    const uint8_t types = keywords.types_to_write();
    add_words(node, types);
    node.types = types & (kArray | kObject);
    node.characters = keywords.characters;
    if (node.characters.least <= node.characters.most) node.types |= types & kString;
    if (const Numbers numbers(keywords.range, (types & kFraction) != 0);
        (types & kNumber) != 0 && !numbers.empty()) {
      node.types |= kNumber;
      node.numbers = builder_.start_list<Numbers>();
      builder_.append(node.numbers, numbers);
    }
    node.items = keywords.items;
    if (node.items.most != UINT32_MAX) node.items.most = std::min(node.items.most, kMaxCount);
    if ((types & kArray) != 0) node.item = node_for(keywords.item);
    return (types & kObject) != 0 ? add_members(node, keywords) : Status{};
  }

  void add_words(Node& node, uint8_t types) {
    std::array<Text, 3> words{};
    size_t count = 0;
    for (const Value word : {"false", "null", "true"}) {
      if ((types & type_of(word)) != 0) words[count++] = serialize(word);
    }
    node.literals = builder_.start_list<Text>();
    for (const Text word : std::span(words).first(count)) builder_.append(node.literals, word);
  }

  // Until the list is complete, a member's name is its place in the schema, hashed unescaped.
  Status add_members(Node& node, const Keywords& keywords) {
    node.members = builder_.start_list<Member>();
    const auto find = [&](Value name) -> Member* {
      const uint32_t hash = hash_of(name);
      builder_.count_steps(node.members.count);
      for (Member& member : grammar_[node.members]) {
        if (member.name_hash == hash && same_strings(value_at(member.name), name)) return &member;
      }
      return nullptr;
    };
    const auto add = [&](Value name, Value subschema, bool required) {
      builder_.append(node.members,
                      {source_of(name), hash_of(name), node_for(subschema), required});
    };
    for (Children named(keywords.properties); named.next() && builder_.status().ok();) {
      fault_ = named.name();
      if (find(named.name()) != nullptr)
        return {Code::invalid_argument, "the schema names a property twice"};
      add(named.name(), named.value(), false);
    }
    // Nobody who lists properties wants a model to invent more, unless they say so.
    node.has_extra_members = node.members.count == 0 || !keywords.extra_member.empty();
    for (Children names(keywords.required); names.next() && builder_.status().ok();) {
      if (Member* member = find(names.value())) {
        member->required = true;
      } else {
        add(names.value(), keywords.extra_member, true);
      }
    }
    if (node.has_extra_members) node.extra_member = node_for(keywords.extra_member);

    uint16_t count = 0;
    for (Member& member : grammar_[node.members]) {
      member.name = serialize(value_at(member.name));
      member.name_hash = 0;
      for (const char byte : grammar_[member.name])
        member.name_hash = hash_name_byte(member.name_hash, byte);
      ++count;
      if (member.required) node.required_members_end = count;
    }
    return {};
  }

  // As a model would write it: no white space, and no escape that can be done without.
  Text serialize(Value value) {
    Text text = builder_.start_list<char>();
    while (!value.empty()) {
      if (value.front() == '"') {
        value = serialize_string(value, text);
        continue;
      }
      if (value.front() > ' ') builder_.append(text, value.front());
      value.remove_prefix(1);
    }
    return text;
  }

  // Returns what follows the string.
  std::string_view serialize_string(std::string_view string, Text& text) {
    const auto write = [&](std::initializer_list<char> bytes) {
      for (const char byte : bytes) builder_.append(text, byte);
    };
    write({'"'});
    StringBytes bytes(string);
    for (int byte = bytes.next(); byte >= 0; byte = bytes.next()) {
      const size_t escape = kEscapedBytes.find(static_cast<char>(byte));
      if (escape != std::string_view::npos && byte != '/') {
        write({'\\', kEscapeLetters[escape]});
      } else if (byte < ' ') {
        write({'\\', 'u', '0', '0', "01"[byte / 16], "0123456789abcdef"[byte % 16]});
      } else {
        write({static_cast<char>(byte)});
      }
    }
    write({'"'});
    return bytes.rest();
  }

  Value root_;
  Builder& builder_;
  Grammar grammar_;
  std::string_view& fault_;
  uint32_t first_;
  Value inner_base_;
  bool has_references_ = false;
};

}  // namespace

Result<NodeId> add_schema(Builder& builder, std::string_view text, const Options& /*options*/,
                          std::string_view& fault) {
  // Each member of an object takes at least four bytes of it.
  static_assert(THIMBLE_MAX_SCHEMA_TEXT_BYTES / 4 <= kMaxCount + 1);
  if (text.size() > THIMBLE_MAX_SCHEMA_TEXT_BYTES)
    return Status{Code::limit, "the schema is too long", text.size(),
                  THIMBLE_MAX_SCHEMA_TEXT_BYTES};
  const Result<Value> root = parse(text, fault);
  THIMBLE_TRY(root.status());
  const auto first = static_cast<NodeId>(builder.nodes());
  THIMBLE_TRY(Compiler(*root, builder, fault).run());
  THIMBLE_TRY(link(builder, first));
  return first;
}

Result<uint32_t> compile(std::string_view text, const Grammar& grammar, std::string_view& fault) {
  Builder builder(grammar);
  THIMBLE_TRY(add_schema(builder, text, {}, fault).status());
  return builder.needed_bytes();
}

}  // namespace thimble::json_schema
