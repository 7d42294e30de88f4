#include "runtime/sampling/json_schema/negation.h"

#include <algorithm>

#include "runtime/sampling/json_schema/containers.h"

namespace thimble::json_schema {
namespace {

using Reading = Conjunction::Reading;

// The best comes first.
enum class Rank : uint8_t {
  already,  // Every value that would be written fails anyway.
  tag,      // An optional member tells them apart, and has only to be written.
  absence,  // A member that it requires is left out.
  other,
  none,
};

// The types of which a flat conjunction may have a value to write.
uint8_t types_left(const Document& document, const Conjunction& conjunction, const Summary& summary,
                   uint8_t types) {
  if (summary.choices.kind() == Kind::nothing) return types;
  uint8_t left = 0;
  any_choice(document, summary.choices, [&](Value constant) {
    const uint8_t type = exact_type_of(document, constant);
    if ((left & type) == 0 && may_admit(document, conjunction, summary, constant)) left |= type;
    return false;
  });
  return left;
}

// Whether no value of the member could fit the subschema too, if there is one. Constants that are
// too large or too nested to compare count as fitting.
bool member_excludes(Document& document, const Conjunction& object, Value name, Value subschema) {
  Terms<> member(document);
  add_member_terms(document, object, name, member);
  member.flatten();
  if (!subschema.empty()) member.add(document.term(Kind::fits, subschema));
  member.flatten(Reading::binding);
  const Summary summary(document, member);
  if (summary.possible_types() == 0) return true;
  return summary.choices.kind() != Kind::nothing &&
         !any_choice(document, summary.choices, [&](Value constant) {
           const bool inexact =
               type_of(constant) == kNumber && enclose(constant).least != enclose(constant).most;
           return inexact || (type_of(constant) & (kArray | kObject)) != 0 ||
                  may_admit(document, member, summary, constant);
         });
}

class Negation {
 public:
  Negation(Document& document, const Conjunction& given, bool is_rival, Ways& ways)
      : document_(document),
        given_(given),
        summary_(document, given),
        refuted_(document),
        is_rival_(is_rival),
        ways_(ways) {}

  void run(Value subschema) {
    refuted_.add(document_.term(Kind::fits, subschema));
    refuted_.flatten(Reading::binding);
    const uint8_t types = types_left(document_, given_, summary_, summary_.types_to_write());
    ways_.exhaustive = refuted_.size() == 0 || types == 0;
    uint8_t safe_types = types & ~Summary(document_, refuted_).possible_types();
    for (const uint8_t type : {kNull, kBoolean, kNumber, kString, kArray, kObject}) {
      types_ = types & type & ~safe_types;
      if (types_ == 0 || !document_.ok()) continue;
      first_way_ = ways_.count;
      best_ = Rank::none;
      for (uint32_t index = 0; index < refuted_.size() && best_ != Rank::already; ++index)
        try_to_break(index);
      if (best_ == Rank::already && ways_.ways[first_way_][1].kind() == Kind::nothing) {
        safe_types |= types_;
        ways_.count = first_way_;
      }
    }
    if (safe_types != 0) ways_.add({types_term(safe_types)});
  }

 private:
  void offer(Rank rank, Term one = {}, Term other = {}) {
    if (best_ == Rank::already || first_way_ == Ways::kMaxWays) return;
    const bool picky = is_rival_ || rank == Rank::already;
    if (picky && (rank > best_ || (rank == best_ && rank != Rank::other))) return;
    if (picky && rank < best_) ways_.count = first_way_;
    best_ = std::min(best_, rank);
    ways_.add({types_term(types_), one, other});
  }

  void try_to_break(uint32_t index) {
    const Term term = refuted_[index];
    const uint8_t constrained = type_constrained_by(term);
    if (constrained != 0 && (constrained & types_) == 0) return;
    if (term.is_between(Kind::minimum, Kind::max_properties)) return break_bound(term);
    switch (term.kind()) {
      case Kind::any_of:
      case Kind::one_of: return offer(Rank::other, term.as(Kind::fails_each, is_rival_ ? 1 : 0));
      case Kind::fails: return offer(Rank::other, term.as(Kind::fits));
      case Kind::among: return break_choices(term);
      case Kind::pattern: return offer(Rank::other, term.as(Kind::pattern, 1));
      case Kind::items:
        if (term.detail() == 0) offer(Rank::other, term.as(Kind::first_item_fails));
        return;
      case Kind::required: return break_required(term);
      case Kind::properties: return break_properties(term);
      case Kind::additional_properties: return break_closure(index);
      default: return;
    }
  }

  void break_bound(Term term) {
    const auto leaves_values = [&](Term bound) {
      Summary narrowed = summary_;
      narrowed.add(document_, bound);
      return (narrowed.possible_types() & types_) != 0;
    };
    const Term broken = term.as(term.kind(), 1);
    if (leaves_values(broken)) offer(leaves_values(term) ? Rank::other : Rank::already, broken);
  }

  void break_choices(Term choices) {
    const auto is_of_type = [this](Value constant) { return (type_of(constant) & types_) != 0; };
    const Term unlike = choices.as(Kind::unlike, choices.detail());
    if (summary_.choices.kind() != Kind::nothing) {
      const bool overlap = any_choice(document_, summary_.choices, [&](Value constant) {
        return is_of_type(constant) && may_be_among(document_, choices, constant);
      });
      return overlap ? offer(Rank::other, unlike) : offer(Rank::already);
    }
    Value least;
    Value most;
    any_choice(document_, choices, [&](Value constant) {
      if (!is_of_type(constant)) return false;
      const bool compares = type_of(constant) == kNumber && !least.empty();
      if (!compares || enclose(constant).least < enclose(least).least) least = constant;
      if (!compares || enclose(constant).most > enclose(most).most) most = constant;
      return false;
    });
    if (least.empty()) return offer(Rank::already);
    if ((types_ & kNumber) != 0) {
      break_bound(document_.term(Kind::minimum, least));
      break_bound(document_.term(Kind::maximum, most));
    } else if ((types_ & (kArray | kObject)) == 0) {
      offer(Rank::other, unlike);
    }
  }

  void break_required(Term required) {
    for (Children names(document_.read(required)); names.next() && document_.ok();) {
      const Value name = names.value();
      const Term lacks = document_.term(Kind::lacks, name);
      if (given_.lacks_member(name)) return offer(Rank::already);
      if (!given_.lists_member(name)) return offer(Rank::already, lacks);
      if (!given_.requires_member(name))
        offer(Rank::absence, lacks, is_rival_ ? required.as(Kind::avoids) : Term{});
    }
  }

  void break_properties(Term properties) {
    for (Children members(document_.read(properties));
         members.next() && document_.ok() && best_ != Rank::already;) {
      const Value name = members.name();
      if (!given_.lists_member(name) || given_.lacks_member(name)) continue;
      const Term has = document_.term(Kind::has, name);
      if (!member_excludes(document_, given_, name, members.value())) {
        if (!shares_subschema(name, members.value()))
          offer(Rank::other, has, has.as(Kind::member_fails));
      } else if (given_.requires_member(name) || refuted_.requires_member(name)) {
        offer(Rank::already);
      } else {
        offer(Rank::tag, has);
      }
    }
  }

  // Then it would be in vain to look for a value that fits one and fails the other.
  bool shares_subschema(Value name, Value subschema) const {
    return std::ranges::any_of(given_, [&](Term term) {
      return term.kind() == Kind::properties &&
             member_named_like(document_.read(term), name) == subschema;
    });
  }

  // By a member that `"additionalProperties": false` forbids.
  void break_closure(uint32_t index) {
    const Term term = refuted_[index];
    const Term sibling = term.detail() > 0 ? refuted_[index - 1] : Term{};
    if (document_.read(term) != "false" || sibling.kind() == Kind::pattern_properties) return;
    for (const Term given : given_) {
      if (given.kind() != Kind::properties) continue;
      for (Children members(document_.read(given)); members.next() && document_.ok();) {
        const Value name = members.name();
        if (!member_named_like(document_.read(sibling), name).empty() || given_.lacks_member(name))
          continue;
        given_.requires_member(name) ? offer(Rank::already)
                                     : offer(Rank::other, document_.term(Kind::has, name));
      }
    }
  }

  Document& document_;
  const Conjunction& given_;
  Summary summary_;
  Terms<> refuted_;
  bool is_rival_;
  Ways& ways_;

  // Of the type that is being tried.
  uint8_t types_ = 0;
  uint32_t first_way_ = 0;
  Rank best_ = Rank::none;
};

}  // namespace

void find_ways_to_fail(Document& document, const Conjunction& conjunction, Value subschema,
                       bool is_rival, Ways& ways) {
  Negation(document, conjunction, is_rival, ways).run(subschema);
}

bool is_hopeless(Document& document, const Conjunction& conjunction) {
  const Summary summary(document, conjunction);
  const uint8_t types = types_left(document, conjunction, summary, summary.possible_types());
  if (types != kObject) return types == 0;
  const auto is_impossible = [&](Value name) {
    return member_excludes(document, conjunction, name, {});
  };
  for (const Term term : conjunction) {
    if (term.kind() == Kind::has && is_impossible(document.read(term))) return true;
    if (term.kind() != Kind::required) continue;
    for (Children names(document.read(term)); names.next() && document.ok();) {
      if (is_impossible(names.value())) return true;
    }
  }
  return false;
}

}  // namespace thimble::json_schema
