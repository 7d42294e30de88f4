#include "runtime/sampling/json_schema/keywords.h"

#include <algorithm>
#include <array>

#include "runtime/sampling/json_schema/formats.h"

namespace thimble::json_schema {
namespace {

constexpr uint8_t kSchema = kObject | kBoolean;

struct Rule {
  std::string_view name;
  uint8_t value_types;
  Kind kind = Kind::nothing;  // Of its term, if that needs no other keyword to be read.
  Draft first_draft = Draft::v4;
  Draft last_draft = Draft::v2020;
};

constexpr auto kRules = std::to_array<Rule>({
    {"$ref", kString},
    {"allOf", kArray},
    {"type", kString | kArray},
    {"const", kAnyType, Kind::nothing, Draft::v6},
    {"enum", kArray},
    {"properties", kObject},
    {"patternProperties", kObject},
    {"additionalProperties", kSchema},
    {"unevaluatedProperties", kSchema, Kind::nothing, Draft::v2019},
    {"required", kArray, Kind::required},
    {"propertyNames", kSchema, Kind::property_names, Draft::v6},
    {"minProperties", kNumber, Kind::min_properties},
    {"maxProperties", kNumber, Kind::max_properties},
    {"prefixItems", kArray, Kind::prefix_items, Draft::v2020},
    {"items", kSchema | kArray},
    {"additionalItems", kSchema, Kind::nothing, Draft::v4, Draft::v2019},
    {"unevaluatedItems", kSchema, Kind::nothing, Draft::v2019},
    {"contains", kSchema, Kind::nothing, Draft::v6},
    {"minContains", kNumber, Kind::nothing, Draft::v2019},
    {"maxContains", kNumber, Kind::nothing, Draft::v2019},
    {"minItems", kNumber, Kind::min_items},
    {"maxItems", kNumber, Kind::max_items},
    {"uniqueItems", kBoolean},
    {"minLength", kNumber, Kind::min_length},
    {"maxLength", kNumber, Kind::max_length},
    {"pattern", kString, Kind::pattern},
    {"format", kAnyType},
    {"minimum", kNumber},
    {"maximum", kNumber},
    {"exclusiveMinimum", kNumber | kBoolean},
    {"exclusiveMaximum", kNumber | kBoolean},
    {"multipleOf", kNumber, Kind::multiple_of},
    {"discriminator", kAnyType},
    {"anyOf", kArray, Kind::any_of},
    {"oneOf", kArray, Kind::one_of},
    {"if", kSchema, Kind::nothing, Draft::v7},
    {"then", kSchema, Kind::nothing, Draft::v7},
    {"else", kSchema, Kind::nothing, Draft::v7},
    {"dependencies", kObject, Kind::nothing, Draft::v4, Draft::v7},
    {"dependentRequired", kObject, Kind::nothing, Draft::v2019},
    {"dependentSchemas", kObject, Kind::nothing, Draft::v2019},
    {"not", kSchema},
    {"$dynamicRef", kString, Kind::nothing, Draft::v2020},
    {"$recursiveRef", kString, Kind::nothing, Draft::v2019},
});

// A keyword's place among the rules, found while compiling this file.
struct Keyword {
  consteval Keyword(const char* name) {  // NOLINT(google-explicit-constructor)
    while (kRules[index].name != name) ++index;
  }
  uint8_t index = 0;
};

struct TypeName {
  std::string_view name;
  uint8_t types;
};
constexpr auto kTypeNames = std::to_array<TypeName>({{"null", kNull},
                                                     {"boolean", kBoolean},
                                                     {"integer", kInteger},
                                                     {"number", kNumber},
                                                     {"string", kString},
                                                     {"array", kArray},
                                                     {"object", kObject}});

bool has_only_strings(Value array) {
  for (Children items(array); items.next();) {
    if (type_of(items.value()) != kString) return false;
  }
  return true;
}

bool is_count(Value number) { return enclose(number).least.whole >= 0 && is_integer(number); }

class Reader {
 public:
  Reader(Document& document, Conjunction::Reading reading, Conjunction& conjunction, uint32_t index)
      : document_(document),
        conjunction_(conjunction),
        index_(index),
        binding_(reading == Conjunction::Reading::binding) {}

  void read(Value subschema) {
    if (subschema.starts_with('f')) return add(types_term(0));
    if ((type_of(subschema) & kSchema) == 0 && !document_.options().lenient)
      document_.refuse(Code::invalid_argument, "a schema must be an object, true or false", nullptr,
                       subschema);
    if (type_of(subschema) != kObject) return;
    find_keywords(subschema);
    if (!document_.ok()) return;

    // What it refers to comes first, so that a base's properties are written before its own.
    if (const Value reference = (*this)["$ref"]; !reference.empty()) {
      add(Kind::fits, document_.resolve(reference));
      if (binding_ && document_.draft() <= Draft::v7) return;
    }
    for (Children parts((*this)["allOf"]); parts.next() && document_.ok();)
      add(Kind::fits, parts.value());
    read_types();
    add(Kind::among, (*this)["enum"]);
    add(Kind::among, (*this)["const"], 1);
    read_members();
    read_items();
    read_bound((*this)["minimum"], (*this)["exclusiveMinimum"], Kind::minimum,
               Kind::exclusive_minimum);
    read_bound((*this)["maximum"], (*this)["exclusiveMaximum"], Kind::maximum,
               Kind::exclusive_maximum);
    if (!binding_ && find_format((*this)["format"], document_.options().lenient) != nullptr)
      add(Kind::format, (*this)["format"]);
    for (size_t i = 0; i < kRules.size(); ++i) add(kRules[i].kind, values_[i]);
    read_logic(subschema);
  }

 private:
  Value operator[](Keyword keyword) const { return values_[keyword.index]; }
  bool has(Keyword keyword) const { return !(*this)[keyword].empty(); }

  void add(Term term) { index_ += conjunction_.insert(index_, term) ? 1 : 0; }
  void add(Kind kind, Value value, uint32_t detail = 0) {
    if (!value.empty()) add(document_.term(kind, value, detail));
  }

  void refuse_form(Value value) {
    document_.refuse(Code::invalid_argument,
                     "the schema gives a keyword a value that it cannot have", value.data());
  }
  void refuse_keyword(Value value,
                      const char* reason = "the schema has a keyword that is not enforced") {
    if (!value.empty()) document_.refuse(Code::unsupported, reason, value.data());
  }

  void find_keywords(Value subschema) {
    for (Children members(subschema); members.next();) {
      document_.builder().count_steps(kRules.size());
      const Value value = members.value();
      const auto* rule = std::ranges::find_if(
          kRules, [&](const Rule& one) { return string_is(members.name(), one.name); });
      if (rule == kRules.end()) continue;
      const auto index = static_cast<size_t>(rule - kRules.begin());
      const bool known =
          rule->first_draft <= document_.draft() && document_.draft() <= rule->last_draft;
      if (binding_ && !known) continue;
      if (document_.waivers().count(members.name()) > 0) {
        if (rule->kind == Kind::one_of && type_of(value) == kArray &&
            document_.waivers().count(members.name()) == 1)
          loose_choice_ = value;
        lost_names_ = lost_names_ || index == Keyword("patternProperties").index ||
                      index == Keyword("properties").index;
        continue;
      }
      const bool counts = (rule->kind >= Kind::min_length && rule->kind <= Kind::max_properties) ||
                          index == Keyword("minContains").index;
      if ((type_of(value) & rule->value_types) == 0 || (counts && !is_count(value)) ||
          (rule->kind == Kind::required && !has_only_strings(value)) ||
          (rule->kind == Kind::multiple_of && enclose(value).most <= Decimal{}))
        return refuse_form(value);
      values_[index] = value;
    }
  }

  void read_types() {
    const Value names = (*this)["type"];
    if (names.empty()) return;
    uint8_t types = 0;
    const auto add_named = [&](Value name) {
      const auto* found = std::ranges::find_if(kTypeNames, [name](const TypeName& type) {
        return type_of(name) == kString && string_is(name, type.name);
      });
      if (found == kTypeNames.end()) return refuse_form(names);
      types |= found->types;
    };
    if (type_of(names) == kString) add_named(names);
    for (Children list(names); list.next();) add_named(list.value());
    add(types_term(types));
  }

  // In draft 4, the exclusive keyword is a flag on the other.
  void read_bound(Value bound, Value exclusive, Kind kind, Kind exclusive_kind) {
    add(exclusive == "true" ? exclusive_kind : kind, bound);
    if (!exclusive.empty() && type_of(exclusive) == kNumber) add(exclusive_kind, exclusive);
  }

  // With no other subschema for the same value, `unevaluated` is `additional`.
  Value rest_of(Value additional, Value unevaluated) {
    if (!additional.empty() || unevaluated == "true") return additional;
    if (has("$ref") || has("allOf") || has("anyOf") || has("oneOf") || has("if") ||
        has("dependentSchemas") || has("contains"))
      refuse_keyword(
          unevaluated,
          "the schema has a keyword that is not enforced beside allOf, $ref or the like");
    return unevaluated;
  }

  void read_members() {
    add(Kind::properties, (*this)["properties"]);
    add(Kind::pattern_properties, (*this)["patternProperties"]);
    const Value rest = rest_of((*this)["additionalProperties"], (*this)["unevaluatedProperties"]);
    if (!lost_names_)
      add(Kind::additional_properties, rest,
          (has("properties") ? 1 : 0) + (has("patternProperties") ? 1 : 0));
  }

  void read_items() {
    const bool is_tuple = (*this)["items"].starts_with('[');
    if (is_tuple) add(Kind::prefix_items, (*this)["items"]);
    const Value tuple = is_tuple                            ? (*this)["items"]
                        : document_.draft() == Draft::v2020 ? (*this)["prefixItems"]
                                                            : Value{};
    const uint32_t skipped = count_children(tuple);
    if (skipped > Term::kMaxDetail) return refuse_count(tuple, skipped, Term::kMaxDetail);
    add(Kind::items,
        rest_of(is_tuple ? (*this)["additionalItems"] : (*this)["items"],
                (*this)["unevaluatedItems"]),
        skipped);
    if ((*this)["uniqueItems"] == "true") add(Kind::unique_items, (*this)["uniqueItems"]);
    if (has("minItems") && enclose((*this)["minItems"]).least.whole > kMaxCount)
      refuse_count((*this)["minItems"], kMaxCount + 1, kMaxCount);

    if (!has("contains")) return;
    refuse_keyword((*this)["maxContains"]);
    int64_t least = has("minContains") ? enclose((*this)["minContains"]).least.whole : 1;
    if (document_.draft() < Draft::v2019) least = std::max<int64_t>(least, 1);
    if (least > Term::kMaxDetail)
      return refuse_count((*this)["minContains"], Term::kMaxDetail + 1, Term::kMaxDetail);
    add(Kind::contains, (*this)["contains"], static_cast<uint32_t>(least));
  }

  void refuse_count(Value value, uint32_t count, uint32_t limit) {
    document_.refuse_limit("the schema asks for too many items", value.data(), count, limit);
  }

  void read_logic(Value subschema) {
    add(Kind::any_of, loose_choice_);
    if (has("if") && (has("then") || has("else"))) add(Kind::condition, subschema);
    for (const Value dependencies :
         {(*this)["dependencies"], (*this)["dependentRequired"], (*this)["dependentSchemas"]}) {
      for (Children members(dependencies); members.next() && document_.ok();) {
        const Type type = type_of(members.value());
        if (type == kArray ? !has_only_strings(members.value()) : (type & kSchema) == 0)
          return refuse_form(dependencies);
        const size_t bytes = static_cast<size_t>(members.name().data() + members.name().size() -
                                                 dependencies.data());
        if (members.name().size() > Term::kMaxDetail) return refuse_keyword(dependencies);
        add(Kind::dependency, {dependencies.data(), bytes},
            static_cast<uint32_t>(members.name().size()));
      }
    }
    add(Kind::fails, (*this)["not"], 1);
    // OpenAPI's readers need the tag, even where each alternative has a default for it.
    const Value tag = member_named((*this)["discriminator"], "propertyName");
    if (!binding_ && tag.starts_with('"') && (has("oneOf") || has("anyOf"))) add(Kind::has, tag);
    refuse_keyword((*this)["$dynamicRef"]);
    refuse_keyword((*this)["$recursiveRef"]);
  }

  Document& document_;
  Conjunction& conjunction_;
  uint32_t index_;
  bool binding_;
  std::array<Value, kRules.size()> values_{};
  Value loose_choice_;       // A `oneOf` that was given up once, and is read as an `anyOf`.
  bool lost_names_ = false;  // So it is not known which names are additional.
};

}  // namespace

void read_keywords(Document& document, Value subschema, Conjunction::Reading reading,
                   Conjunction& conjunction, uint32_t index) {
  Reader(document, reading, conjunction, index).read(subschema);
}

}  // namespace thimble::json_schema
