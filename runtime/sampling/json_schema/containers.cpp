#include "runtime/sampling/json_schema/containers.h"

#include <algorithm>

#include "runtime/sampling/json_schema/scalars.h"
#include "runtime/sampling/json_schema/string_rule.h"

namespace thimble::json_schema {
namespace {

constexpr uint32_t kMaxSubschemas = 40;  // That the terms of its container give one value.
constexpr uint32_t kMaxMemberWords = 8;
constexpr uint32_t kMaxNameWords = 15;

void add_subschema(const Document& document, Value subschema, Conjunction& conjunction) {
  if (subschema != "true" && subschema != "{}")
    conjunction.add(document.term(Kind::fits, subschema));
}

// What `contains` asks for comes first, or just after a tuple.
NodeId item_node(Document& document, const Conjunction& array, uint32_t tuple_items,
                 uint32_t index) {
  Terms<kMaxSubschemas> item(document);
  uint32_t contained_from = tuple_items;
  for (const Term term : array) {
    if (term.kind() == Kind::prefix_items) {
      uint32_t at = 0;
      for (Children items(document.read(term)); at <= index && items.next(); ++at) {
        if (at == index) add_subschema(document, items.value(), item);
      }
    } else if (term.kind() == Kind::items && index >= term.detail()) {
      add_subschema(document, document.read(term), item);
    } else if (term.kind() == Kind::contains) {
      if (index >= contained_from && index < contained_from + term.detail())
        item.add(term.as(Kind::fits));
      contained_from += term.detail();
    } else if (term.kind() == Kind::first_item_fails && index == 0) {
      item.add(term.as(Kind::fails));
    }
  }
  return item.node();
}

// Whether every engine finds the pattern in the name, or with `negated` none does.
bool surely_matches(Document& document, Value pattern, const char* blame, Value name,
                    bool negated) {
  Terms<1> names(document);
  names.add(document.term(Kind::pattern, pattern, negated ? 1 : 0));
  return Scalars(document, names, blame).admits(name);
}

// Engines differ only beyond printable ASCII.
bool is_plain_ascii(Value name) {
  return std::ranges::all_of(
      name, [](char byte) { return byte != '\\' && static_cast<uint8_t>(byte) < 0x80; });
}

class ObjectCompiler {
 public:
  ObjectCompiler(Document& document, const Conjunction& object, Bounds count)
      : document_(document),
        builder_(document.builder()),
        grammar_(document.grammar()),
        object_(object),
        names_(document),
        objects_{.count = count} {}

  Objects run() {
    read_property_names();
    const Scalars names(document_, names_);
    objects_.members = builder_.start_list<Member>();
    list_properties();
    invites_any_name_ = invites_any_name();
    const bool open = invites_any_name_ || has(Kind::pattern_properties);
    list_required();
    // A map whose names are constants has them as optional members.
    if (open && names.has_choices()) {
      objects_.any_order = true;
      any_choice(document_, names.summary().choices, [&](Value name) {
        if (type_of(name) == kString) find_or_add(name);
        return false;
      });
    }
    const bool has_extras = open && !names.has_choices() && may_have_extras();
    for (const Term term : object_) {
      if (has_extras && (term.kind() == Kind::lacks || term.kind() == Kind::member_fails))
        find_or_add(document_.read(term));
    }
    for (Member& member : grammar_[objects_.members]) {
      if (document_.ok()) finish_member(names, member);
    }
    if (has_extras) add_extras();
    if (document_.ok()) choose_order();
    return objects_;
  }

 private:
  Value name_of(const Member& member) const {
    return {document_.root().data() + member.name.offset, member.name.count};
  }

  void read_property_names() {
    names_.add(types_term(kString));
    for (const Term term : object_) {
      if (term.kind() != Kind::property_names) continue;
      names_.add(term.as(Kind::fits));
      names_.flatten();
      if (std::ranges::any_of(
              names_, [](Term one) { return one.is_between(Kind::any_of, Kind::fails_each); })) {
        document_.refuse(
            Code::unsupported,
            "the schema has a keyword that is not enforced with anyOf, not or the like in it",
            document_.read(term).data());
      }
    }
  }

  // Until the list is complete, a member's name is its place in the schema, and its value is
  // the index of the term that lists it.
  Member* find_or_add(Value name, uint16_t listed_by = kUnlisted) {
    const uint32_t hash = hash_string(name);
    builder_.count_steps(objects_.members.count);
    for (Member& member : grammar_[objects_.members]) {
      if (member.name_hash == hash && same_strings(name_of(member), name)) return &member;
    }
    if (objects_.members.count == kMaxCount) builder_.run_out();
    builder_.append(
        objects_.members,
        {{document_.place_of(name.data()), static_cast<uint32_t>(name.size())}, hash, listed_by});
    return builder_.ok() ? &grammar_[objects_.members].back() : nullptr;
  }

  void list_properties() {
    for (uint32_t index = 0; index < object_.size(); ++index) {
      if (object_[index].kind() != Kind::properties) continue;
      for (Children named(document_.read(object_[index])); named.next() && document_.ok();) {
        const Member* member = find_or_add(named.name(), static_cast<uint16_t>(index));
        if (member != nullptr && member->value == index &&
            name_of(*member).data() != named.name().data() && !document_.options().lenient)
          document_.refuse(Code::invalid_argument, "the schema names a property twice", nullptr,
                           named.name());
      }
    }
  }

  void list_required() {
    const auto require = [this](Value name) {
      if (Member* member = find_or_add(name)) member->required = true;
    };
    for (const Term term : object_) {
      if (term.kind() == Kind::has) require(document_.read(term));
      if (term.kind() != Kind::required) continue;
      for (Children names(document_.read(term)); names.next() && document_.ok();)
        require(names.value());
    }
  }

  bool has(Kind kind) const { return object_.find(kind).kind() == kind; }

  // Nobody who lists properties wants a model to invent more, unless they say so.
  bool invites_any_name() const {
    const bool lists_none = objects_.members.count == 0 && !has(Kind::pattern_properties) &&
                            (!has(Kind::closed) || has(Kind::property_names));
    return lists_none || has(Kind::additional_properties) ||
           objects_.count.least > objects_.members.count;
  }
  bool forbids_any_name() const {
    return std::ranges::any_of(object_, [this](Term term) {
      return term.kind() == Kind::additional_properties && document_.read(term) == "false";
    });
  }
  bool may_have_extras() const { return has(Kind::pattern_properties) || !forbids_any_name(); }

  void finish_member(const Scalars& names, Member& member) {
    const Value name = name_of(member);
    Terms<kMaxSubschemas> value(document_);
    const bool avoided = !member.required && std::ranges::any_of(object_, [&](Term term) {
      return term.kind() == Kind::avoids && may_be_among(document_, term, name);
    });
    if (avoided || !names.admits(name)) {
      value.add(types_term(0));
    } else {
      add_member_terms(document_, object_, name, value, member.value);
    }
    member.value = value.node();
    member.name = serialize(builder_, name);
    if (member.required)
      objects_.required_members_end =
          static_cast<uint16_t>(&member - grammar_[objects_.members].data() + 1);
  }

  // Calls visit(term, pattern, subschema) for each of every `patternProperties`.
  template <class Visit>
  void for_each_pattern(const Visit& visit) const {
    for (const Term term : object_) {
      if (term.kind() != Kind::pattern_properties) continue;
      for (Children patterns(document_.read(term)); patterns.next() && document_.ok();)
        visit(term, patterns.name(), patterns.value());
    }
  }

  void add_extras() {
    uint32_t count = 1;
    for_each_pattern([&](Term /*term*/, Value /*pattern*/, Value /*subschema*/) { ++count; });
    objects_.extras = builder_.make_list<Extra>(count);
    objects_.extras.count = 0;
    for_each_pattern(
        [this](Term /*term*/, Value pattern, Value /*subschema*/) { add_extra(pattern); });
    if (invites_any_name_ && !forbids_any_name()) add_extra({});
  }

  // For the names that match this pattern and no other, or if it is empty, none.
  void add_extra(Value chosen) {
    const uint32_t common_terms = names_.size();
    Terms<kMaxSubschemas> value(document_);
    const char* blame = nullptr;
    bool repeated = false;
    for_each_pattern([&](Term term, Value pattern, Value subschema) {
      const bool same = !chosen.empty() && same_strings(pattern, chosen);
      repeated = repeated || (pattern.data() == chosen.data() && value.size() > 0);
      names_.add(document_.term(Kind::pattern, pattern, same ? 0 : 1));
      if (same) value.add(document_.term(Kind::fits, subschema));
      blame = document_.root().data() + term.offset();
    });
    for (uint32_t index = 0; index < object_.size(); ++index) {
      if (object_[index].kind() != Kind::additional_properties) continue;
      const bool has_patterns =
          object_[index].detail() > 0 && object_[index - 1].kind() == Kind::pattern_properties;
      if (chosen.empty() || !has_patterns ||
          member_named_like(document_.read(object_[index - 1]), chosen).empty())
        add_subschema(document_, document_.read(object_[index]), value);
    }
    const Scalars names(document_, names_, blame);
    if (!repeated && names.strings() != nullptr) {
      const StringRule rule(grammar_, *names.strings(), {.members = grammar_[objects_.members]});
      const uint32_t least = std::clamp<uint32_t>(objects_.count.least, 1, kMaxNameWords + 1);
      const Extra extra{*names.strings(), value.node(), rule.count_endings({}, least) == least};
      if (document_.ok())
        grammar_[List<Extra>{objects_.extras.offset, ++objects_.extras.count}].back() = extra;
    }
    names_.cut(common_terms);
  }

  // Counting members takes the same record as writing them in any order.
  void choose_order() {
    const std::span members = grammar_[objects_.members];
    const auto required =
        static_cast<uint32_t>(std::ranges::count(members, true, &Member::required));
    Bounds& count = objects_.count;
    if (count.least <= required) count.least = 0;
    if (objects_.extras.count == 0 && count.most >= members.size()) count.most = UINT32_MAX;
    const uint32_t member_words = divide_up(objects_.members.count, 32U);
    const uint32_t name_words = objects_.extras.count > 0 && count.least > 0 ? count.least - 1 : 0;
    const bool counts = count != Bounds{};
    if (counts && (member_words > kMaxMemberWords || name_words > kMaxNameWords)) {
      const Term term = object_.find(count.least > 0 ? Kind::min_properties : Kind::max_properties);
      return document_.refuse(Code::unsupported,
                              "the schema counts more properties than can be remembered",
                              term.kind() == Kind::nothing ? nullptr : document_.read(term).data());
    }
    const bool wanted = (objects_.any_order || document_.options().any_order) &&
                        members.size() + objects_.extras.count > 1;
    objects_.any_order = counts || (wanted && member_words <= kMaxMemberWords);
    if (count.most != UINT32_MAX) count.most = std::min(count.most, kMaxCount);
    objects_.member_words = static_cast<uint8_t>(objects_.any_order ? member_words : 0);
    objects_.name_words = static_cast<uint8_t>(name_words);
  }

  Document& document_;
  Builder& builder_;
  const Grammar& grammar_;
  const Conjunction& object_;
  Terms<> names_;
  Objects objects_;
  bool invites_any_name_ = false;
};

}  // namespace

void add_arrays(Document& document, const Conjunction& conjunction, Bounds items, Node& node) {
  uint32_t tuple_items = 0;
  uint32_t contained_items = 0;
  for (const Term term : conjunction) {
    if (term.kind() == Kind::prefix_items)
      tuple_items = std::max(tuple_items, count_children(document.read(term)));
    if (term.kind() == Kind::contains) contained_items += term.detail();
  }
  uint32_t special_items = tuple_items + contained_items;
  if (contained_items > 0) items.least = std::max(items.least, special_items);
  if (conjunction.find(Kind::first_item_fails).kind() != Kind::nothing) {
    items.least = std::max<uint32_t>(items.least, 1);
    special_items = std::max<uint32_t>(special_items, 1);
  }
  // Nobody who lists a tuple's items wants a model to invent more, unless they say so.
  if (tuple_items > 0 && conjunction.find(Kind::items).kind() == Kind::nothing)
    items.most = std::min(items.most, std::max(items.least, special_items));
  if (items.most != UINT32_MAX || items.least > kMaxCount)
    items.most = std::min(items.most, kMaxCount);

  const Term unique = conjunction.find(Kind::unique_items);
  Arrays arrays{.items = items,
                .prefix = document.builder().make_list<NodeId>(special_items),
                .unique = unique.kind() != Kind::nothing && items.most > 1};
  if (arrays.unique) {
    arrays.items.most = std::min(items.most, kMaxUniqueItems);
    arrays.unique_blame = unique.offset();
  }
  for (uint32_t index = 0; index < special_items && document.ok(); ++index)
    document.grammar()[arrays.prefix][index] = item_node(document, conjunction, tuple_items, index);
  arrays.item = item_node(document, conjunction, tuple_items, special_items);
  node.arrays = document.builder().store(arrays);
  node.types |= kArray;
}

void add_objects(Document& document, const Conjunction& conjunction, Bounds count, Node& node) {
  node.objects = document.builder().store(ObjectCompiler(document, conjunction, count).run());
  node.types |= kObject;
}

void add_member_terms(Document& document, const Conjunction& object, Value name,
                      Conjunction& member, uint32_t listed_by) {
  uint32_t covered_until = 0;  // Just after the last term that gave the name a subschema.
  for (uint32_t index = 0; index < object.size(); ++index) {
    const Term term = object[index];
    if (term.kind() == Kind::properties) {
      const Value subschema =
          index == listed_by ? value_after(name) : member_named_like(document.read(term), name);
      if (subschema.empty()) continue;
      add_subschema(document, subschema, member);
      covered_until = index + 1;
    } else if (term.kind() == Kind::pattern_properties) {
      const Value all = document.read(term);
      for (Children patterns(all); patterns.next() && document.ok();) {
        const bool matches = surely_matches(document, patterns.name(), all.data(), name, false);
        if (matches) covered_until = index + 1;
        if (matches || (!is_plain_ascii(name) &&
                        !surely_matches(document, patterns.name(), all.data(), name, true)))
          add_subschema(document, patterns.value(), member);
      }
    } else if (term.kind() == Kind::additional_properties &&
               covered_until + term.detail() <= index) {
      add_subschema(document, document.read(term), member);
    } else if (term.kind() == Kind::member_fails && same_strings(document.read(term), name)) {
      member.add(document.term(Kind::fails, value_after(document.read(term))));
    } else if (term.kind() == Kind::lacks && same_strings(document.read(term), name)) {
      member.add(types_term(0));
    }
  }
}

}  // namespace thimble::json_schema
