#include "runtime/sampling/json_schema/compiler.h"

#include <algorithm>

#include "runtime/sampling/json_schema/containers.h"
#include "runtime/sampling/json_schema/linker.h"
#include "runtime/sampling/json_schema/negation.h"
#include "runtime/sampling/json_schema/scalars.h"
#include "thimble/thimble.h"

namespace thimble::json_schema {
namespace {

// Choices multiply, so this bounds how often one value's are made.
constexpr uint8_t kMaxSplits = 96;

// Compiles one node. While a term can be met in several ways, the node has an alternative for each.
// Those, and the nodes of members and items, are compiled later, so nothing recurses.
class NodeCompiler {
 public:
  NodeCompiler(Document& document, NodeId id)
      : document_(document),
        builder_(document.builder()),
        id_(id),
        node_(document.grammar()[id]),
        terms_(document) {
    for (const Term term : document.terms_of(node_)) terms_.add(term);
  }

  void run() {
    // All that merely refer to a subschema share its node.
    if (is_one_subschema()) {
      terms_.expand(0, Conjunction::Reading::enforced);
      if (is_one_subschema()) {
        node_.alternatives = builder_.make_list<NodeId>(1);
        return set_alternative(0);
      }
    }
    for (bool goes_on = true; goes_on && document_.ok();) {
      terms_.flatten();
      const Term* choice = std::ranges::min_element(terms_, {}, &Term::kind);
      if (!document_.ok() || allows_no_type()) return;
      if (choice == terms_.end() || choice->kind() > Kind::fails_each) return add_values();
      goes_on = settle(static_cast<uint32_t>(choice - terms_.begin()));
    }
  }

 private:
  bool is_one_subschema() const { return terms_.size() == 1 && terms_[0].kind() == Kind::fits; }

  bool allows_no_type() const {
    uint32_t types = kAnyType;
    for (const Term term : terms_) types &= term.kind() == Kind::types ? term.detail() : types;
    return types == 0;
  }

  // This and settle() are out of line, so that their stacks do not add up.
  __attribute__((noinline)) void add_values() {
    const Scalars scalars(document_, terms_);
    scalars.add_to(node_);
    const Summary& summary = scalars.summary();
    // A format is written in only some of its forms, which the other keywords may all rule out.
    const Term format = terms_.find(Kind::format);
    if (format.kind() == Kind::format && (summary.types_to_write() & kString) != 0)
      blame(document_.read(format).data(), true);
    if (document_.options().lenient && node_.key.kind() == Kind::fits) blame_slips(summary);
    const uint8_t types = scalars.has_choices() ? 0 : summary.types_to_write();
    if ((types & kArray) != 0) add_arrays(document_, terms_, summary.items, node_);
    if ((types & kObject) != 0) add_objects(document_, terms_, summary.members, node_);
  }

  // A subschema that contradicts itself is a slip, and a lenient schema then loses the keyword.
  void blame_slips(const Summary& summary) {
    if (summary.choices.kind() == Kind::among)
      return blame(document_.read(summary.choices).data(), true);
    const Value required = document_.read(terms_.find(Kind::required));
    const Value properties = document_.read(terms_.find(Kind::properties));
    for (Children names(required); names.next() && document_.ok();) {
      builder_.count_steps(properties.size());
      if (member_named_like(properties, names.value()).empty()) blame(required.data(), true);
    }
  }

  // True if there was just one way to meet the term, which has then taken its place.
  __attribute__((noinline)) bool settle(uint32_t index) {
    const Term term = terms_[index];
    const Value text = document_.read(
        term.kind() == Kind::fails_each ? Term{term.kind(), term.offset(), 0, 0} : term);
    if (term.kind() <= Kind::one_of) {
      blame(text.data(), term.kind() == Kind::one_of);
      split_by_subschemas(index, text);
      return false;
    }
    terms_.erase(index);
    Ways ways;
    if (term.kind() == Kind::condition) {
      find_branches(text, ways);
    } else if (term.kind() == Kind::dependency) {
      find_dependency_ways(term, text, ways);
    } else if (term.kind() == Kind::fails) {
      find_ways_to_fail(document_, terms_, text, /*is_rival=*/false, ways);
      if (term.detail() == 1 && !ways.exhaustive) blame(text.data(), true);
    } else {
      fail_first_of(index, term, ways);
    }
    if (ways.count == 1) {
      for (const Term added : ways.ways[0]) terms_.add(added);
    } else if (ways.count > 1 && !is_hopeless(document_, terms_)) {
      split_by_ways(ways);
    }
    return ways.count == 1;
  }

  void blame(const char* keyword_value, bool doubtful) {
    if (node_.doubtful) return;
    node_.blame = document_.place_of(keyword_value);
    node_.doubtful = doubtful;
  }

  void find_branches(Value subschema, Ways& ways) {
    const auto term_for = [&](Kind kind, std::string_view keyword) {
      const Value value = member_named(subschema, keyword);
      return value.empty() ? Term{} : document_.term(kind, value);
    };
    blame(member_named(subschema, "if").data(), true);
    ways.add({term_for(Kind::fits, "if"), term_for(Kind::fits, "then")});
    ways.add({term_for(Kind::fails, "if"), term_for(Kind::fits, "else")});
  }

  void find_dependency_ways(Term term, Value text, Ways& ways) {
    const Value name(text.data() + text.size() - term.detail(), term.detail());
    const Value needs = value_after(name);
    blame(text.data(), false);
    if (!terms_.requires_member(name)) ways.add({document_.term(Kind::lacks, name)});
    if (terms_.lists_member(name) && !terms_.lacks_member(name))
      ways.add({document_.term(Kind::has, name),
                document_.term(needs.starts_with('[') ? Kind::required : Kind::fits, needs)});
  }

  // The rest of the stretch stays to be failed.
  void fail_first_of(uint32_t index, Term stretch, Ways& ways) {
    const uint32_t end = stretch.offset() + stretch.bytes();
    Children subschemas({document_.root().data() + stretch.offset(), stretch.bytes()});
    if (!subschemas.next()) return ways.add({});
    const uint32_t rest = document_.place_of(subschemas.delimiter());
    if (rest + 1 < end)
      terms_.insert(index, {Kind::fails_each, rest, end - rest, stretch.detail()});
    find_ways_to_fail(document_, terms_, subschemas.value(), stretch.detail() == 1, ways);
    // Whoever writes alternatives that cannot be told apart means any of them.
    if (ways.count == 0 && stretch.detail() == 1 && document_.options().lenient) ways.add({});
  }

  void start_split(uint32_t count) {
    Node& origin = document_.grammar()[node_.mark == 0 ? id_ : node_.mark - 1U];
    if (++origin.splits > kMaxSplits) {
      const uint32_t place = node_.blame != 0 ? node_.blame : origin.blame;
      document_.refuse_limit("the schema has too many choices for one value",
                             place == 0 ? nullptr : document_.root().data() + place, origin.splits,
                             kMaxSplits);
    }
    node_.alternatives = builder_.make_list<NodeId>(count);
  }

  void set_alternative(uint32_t index) {
    const uint32_t known_nodes = builder_.nodes();
    const NodeId alternative = terms_.node();
    if (!document_.ok()) return;
    document_.grammar()[node_.alternatives][index] = alternative;
    if (alternative >= known_nodes && !is_one_subschema())
      document_.grammar()[alternative].mark =
          node_.mark == 0 ? static_cast<NodeId>(id_ + 1) : node_.mark;
  }

  void split_by_ways(const Ways& ways) {
    start_split(ways.count);
    const uint32_t common_terms = terms_.size();
    for (uint32_t index = 0; index < ways.count && document_.ok(); ++index) {
      for (const Term added : ways.ways[index]) terms_.add(added);
      set_alternative(index);
      terms_.cut(common_terms);
    }
  }

  // An alternative of a `oneOf` also has to fail those before it, and those after it.
  void split_by_subschemas(uint32_t index, Value array) {
    const Term whole = terms_[index];
    start_split(count_children(array));
    const uint32_t common_terms = terms_.size();
    const uint32_t end = whole.offset() + whole.bytes();
    uint32_t number = 0;
    uint32_t before = whole.offset();
    for (Children subschemas(array); subschemas.next() && document_.ok(); ++number) {
      const uint32_t after = document_.place_of(subschemas.delimiter());
      terms_[index] = document_.term(Kind::fits, subschemas.value());
      if (whole.kind() == Kind::one_of) {
        if (number > 0)
          terms_.add({Kind::fails_each, whole.offset(), before + 1 - whole.offset(), 1});
        if (after + 1 < end) terms_.add({Kind::fails_each, after, end - after, 1});
      }
      set_alternative(number);
      terms_.cut(common_terms);
      before = after;
    }
  }

  Document& document_;
  Builder& builder_;
  NodeId id_;
  Node& node_;
  Terms<> terms_;
};

void compile_nodes(Document& document) {
  const uint8_t types = document.options().types;
  const std::array terms = {document.term(Kind::fits, document.root()), types_term(types),
                            Term{Kind::closed, 0, 0, 0}};
  document.node_for(std::span(terms).first(types == kAnyType ? 1 : types == kObject ? 3 : 2));
  for (uint32_t id = document.first_node(); id < document.builder().nodes() && document.ok(); ++id)
    NodeCompiler(document, static_cast<NodeId>(id)).run();
  if (document.ok()) link(document);
}

}  // namespace

Result<NodeId> add_schema(Builder& builder, std::string_view text, const Options& options,
                          std::string_view& fault) {
  if (text.size() > THIMBLE_MAX_SCHEMA_TEXT_BYTES)
    return Status{Code::limit, "the schema is too long", text.size(),
                  THIMBLE_MAX_SCHEMA_TEXT_BYTES};
  const Result<Value> root = parse(text, fault);
  THIMBLE_TRY(root.status());
  if ((type_of(*root) & (kObject | kBoolean)) == 0) {
    fault = *root;
    return Status{Code::invalid_argument, "a schema must be an object, true or false"};
  }

  // A lenient compilation starts again without the keyword that stopped it.
  const Builder start = builder;
  for (Waivers waivers;; builder.go_back_to(start)) {
    Document document(*root, options, waivers, builder);
    compile_nodes(document);
    fault = document.fault();
    if (document.ok()) return document.first_node();
    if (!options.lenient || !waivers.add(document.keyword_at_fault())) return document.status();
  }
}

}  // namespace thimble::json_schema
