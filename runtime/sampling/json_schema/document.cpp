#include "runtime/sampling/json_schema/document.h"

#include "runtime/sampling/json_schema/pointer.h"

namespace thimble::json_schema {
namespace {

bool contains(Value outer, Value inner) {
  return outer.data() <= inner.data() && inner.data() < outer.data() + outer.size();
}

// The parts of a URI before and after its `#`, as they are written. Empty if it is no string.
std::string_view address_of(Value string) {
  if (!string.starts_with('"')) return {};
  return {string.data() + 1, std::min(string.find('#'), string.size() - 1) - 1};
}

std::string_view fragment_of(Value string) {
  const size_t mark = string.starts_with('"') ? string.find('#') : Value::npos;
  return mark == Value::npos ? Value{} : Value{string.data() + mark + 1, string.size() - mark - 2};
}

// A relative address is taken to name the resource whose own ends with it.
bool names_resource(std::string_view address, std::string_view id) {
  if (id.size() < address.size()) return false;
  const size_t start = id.size() - address.size();
  return std::string_view(id.data() + start, address.size()) == address &&
         (start == 0 || id[start - 1] == '/');
}

}  // namespace

Document::Document(Value root, const Options& options, const Waivers& waivers, Builder& builder)
    : root_(root),
      options_(options),
      waivers_(waivers),
      builder_(builder),
      first_node_(static_cast<NodeId>(builder.nodes())) {
  constexpr std::array<std::string_view, 4> kDrafts = {"draft-04", "draft-06", "draft-07",
                                                       "2019-09"};
  const Value dialect = member_named(root, "$schema");
  for (size_t i = 0; i < kDrafts.size(); ++i) {
    if (dialect.find(kDrafts[i]) != Value::npos) draft_ = static_cast<Draft>(i);
  }
  const std::string_view id = draft_ == Draft::v4 ? "\"id\"" : "\"$id\"";
  may_have_inner_ids_ =
      id_of(root).empty() ? root.find(id) != Value::npos : root.find(id) != root.rfind(id);
  builder.count_steps(3 * root.size());
}

void Document::refuse(Code code, const char* reason, const char* value, Value fault) {
  if (!ok()) return;
  status_ = {code, reason};
  if (value != nullptr) keyword_at_fault_ = plain_name_before(value);
  fault_ = fault.empty() ? keyword_at_fault_ : fault;
}

void Document::refuse_limit(const char* reason, const char* value, uint32_t needed,
                            uint32_t limit) {
  if (!ok()) return;
  refuse(Code::limit, reason, value);
  status_.needed = needed;
  status_.available = limit;
}

// Before 2019, a `$ref` hides its siblings.
Value Document::id_of(Value subschema) const {
  const Value id = member_named(subschema, draft_ == Draft::v4 ? "id" : "$id");
  return id.empty() || (draft_ <= Draft::v7 && !member_named(subschema, "$ref").empty()) ? Value{}
                                                                                         : id;
}

Value Document::resource_around(Value reference) {
  Value resource = root_;
  for (Value outer = root_; may_have_inner_ids_ && outer.data() != reference.data();) {
    builder_.count_steps(2 * outer.size());
    if (!address_of(id_of(outer)).empty()) resource = outer;
    Children children(outer);
    while (children.next() && !contains(children.value(), reference)) {
    }
    outer = children.value();
  }
  return resource;
}

// The first object that passes, in the order of the text.
template <class Test>
Value Document::find_subschema(Value within, const Test& test) {
  for (const char* at = within.data(); at < within.data() + within.size() && ok(); ++at) {
    if (*at == '"') {
      while (*++at != '"') at += *at == '\\' ? 1 : 0;
    } else if (*at == '{') {
      const Value object = at == within.data() ? within : value_at(at);
      builder_.count_steps(3 * object.size());
      if (test(object)) return object;
    }
  }
  return {};
}

Value Document::resolve(Value reference) {
  const std::string_view address = address_of(reference);
  const std::string_view fragment = fragment_of(reference);
  Value target =
      address.empty() ? resource_around(reference) : find_subschema(root_, [&](Value object) {
        return names_resource(address, address_of(id_of(object)));
      });
  if (target.empty()) {
    refuse(Code::unsupported,
           "the schema has a $ref to another document: put that in $defs, and refer to #/$defs/...",
           reference.data(), reference);
    return {};
  }
  if (fragment.starts_with('/')) {
    uint32_t searched_bytes = 0;
    target = follow_pointer(target, {fragment.data() - 1, fragment.size() + 2}, searched_bytes);
    builder_.count_steps(searched_bytes);
  } else if (!fragment.empty()) {
    const Value resource = target;
    target = find_subschema(resource, [&](Value object) {
      return (fragment_of(id_of(object)) == fragment ||
              address_of(member_named(object, "$anchor")) == fragment) &&
             resource_around(object).data() == resource.data();
    });
  }
  if (target.empty())
    refuse(Code::invalid_argument, "the schema has a $ref that leads nowhere", reference.data(),
           reference);
  return target;
}

NodeId Document::node_for(std::span<const Term> terms) {
  builder_.count_steps(builder_.nodes() - first_node_);
  for (uint32_t id = first_node_; id < builder_.nodes(); ++id) {
    if (std::ranges::equal(terms_of(grammar()[id]), terms)) return static_cast<NodeId>(id);
  }
  if (terms.size() == 1) return builder_.add_node(terms[0]);
  List<Term> list = builder_.start_list<Term>();
  for (const Term term : terms) builder_.append(list, term);
  return builder_.add_node({Kind::list, list.offset, list.count, 0});
}

std::span<const Term> Document::terms_of(const Node& node) const {
  if (node.key.kind() != Kind::list) return {&node.key, 1};
  return grammar()[List<Term>{node.key.offset(), node.key.bytes()}];
}

}  // namespace thimble::json_schema
