#include "runtime/sampling/json_schema/scalars.h"

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "format/checksum.h"
#include "runtime/sampling/json_schema/formats.h"
#include "runtime/sampling/json_schema/numeral.h"
#include "runtime/sampling/json_schema/string_rule.h"
#include "runtime/sampling/regex/compiler.h"

namespace thimble::json_schema {
namespace {

constexpr uint32_t kMaxViableBits = 1U << 18U;
constexpr const char* kTooComplex = "the schema has a pattern that is too complex to enforce";

// Takes expressions as a regex::Compiler does.
struct ExpressionHash {
  void add(uint32_t character) { hash = hash_more(hash, character); }
  void add_quoted(uint32_t character) { add(~character); }
  void end_expression(bool negated) { add(regex::kUnicodeEnd + (negated ? 1 : 0)); }

  uint64_t hash = 0;
};

bool is_expression(const Document& document, Term term) {
  if (term.kind() != Kind::unlike) return term.is_between(Kind::pattern, Kind::format);
  return any_choice(document, term, [](Value choice) { return type_of(choice) == kString; });
}

template <class Sink>
void spell_expression(const Document& document, Term term, Sink& sink) {
  const auto spell_string = [&](Value string, bool quoted) {
    StringBytes characters(string);
    for (int32_t next = characters.read_character(); next >= 0; next = characters.read_character())
      quoted ? sink.add_quoted(next) : sink.add(next);
  };
  if (term.kind() == Kind::pattern) {
    spell_string(document.read(term), false);
  } else if (term.kind() == Kind::format) {
    spell_format(*find_format(document.read(term), document.options().lenient),
                 [&](char character) { sink.add(character); });
  } else {
    sink.add('^');
    char separator = '(';
    any_choice(document, term, [&](Value choice) {
      if (type_of(choice) != kString) return false;
      sink.add(separator);
      separator = '|';
      spell_string(choice, true);
      return false;
    });
    sink.add(')');
    sink.add('$');
  }
  sink.end_expression(term.kind() == Kind::unlike || term.detail() == 1);
}

// The value of the keyword that the expression of this number comes from, or else the last does.
const char* source_of_expression(const Document& document, const Conjunction& conjunction,
                                 uint32_t number) {
  const char* source = nullptr;
  for (const Term term : conjunction) {
    if (!is_expression(document, term)) continue;
    source = document.read(term).data();
    if (number-- == 0) break;
  }
  return source;
}

// Null if there is no expression, or they are refused.
Ref<Pattern> compile_pattern(Document& document, const Conjunction& conjunction,
                             const char* blame) {
  Builder& builder = document.builder();
  const Grammar& grammar = document.grammar();
  const auto spell_all = [&](auto& sink) {
    for (const Term term : conjunction) {
      if (is_expression(document, term)) spell_expression(document, term, sink);
    }
  };
  ExpressionHash key;
  spell_all(key);
  if (key.hash == 0) return {};
  for (Ref<Pattern> known = builder.latest_pattern(); known; known = grammar[known].earlier) {
    builder.count_steps(1);
    if (grammar[known].key == key.hash) return known;
  }

  // The header is left to the regex compiler, whose result starts with it.
  const List<uint64_t> start =
      builder.make_list<uint64_t>(offsetof(Pattern, header) / sizeof(uint64_t));
  if (!document.ok()) return {};
  regex::Compiler compiler(builder.spare_memory());
  spell_all(compiler);
  const uint32_t bytes = compiler.finish();
  const regex::Workspace& workspace = compiler.workspace();
  builder.count_steps(workspace.steps());
  if (workspace.fault() == regex::Fault::no_room) {
    builder.run_out();
  } else if (!workspace.ok()) {
    const char* source = source_of_expression(document, conjunction, compiler.faulty_expression());
    document.refuse(Code::unsupported,
                    workspace.fault() == regex::Fault::syntax
                        ? "the schema has a keyword that is not enforced, as its expression is "
                          "malformed, or has a backreference, a flag, \\b or an inner lookaround"
                        : kTooComplex,
                    blame != nullptr ? blame : source);
  }
  builder.keep_spare_memory(workspace.peak_bytes(), bytes);
  if (!document.ok()) return {};
  const Ref<Pattern> pattern{start.offset};
  grammar[pattern].key = key.hash;
  grammar[pattern].earlier = builder.latest_pattern();
  return builder.latest_pattern() = pattern;
}

}  // namespace

Scalars::Scalars(Document& document, const Conjunction& conjunction, const char* blame)
    : document_(document), conjunction_(conjunction), summary_(document, conjunction) {
  const uint8_t types = summary_.types_to_write();
  if ((types & kString) != 0) compile_strings(blame);
  for (const Term term : conjunction) {
    if (term.kind() == Kind::multiple_of && (types & kNumber) != 0) add_step(document.read(term));
  }
}

void Scalars::compile_strings(const char* blame) {
  Bounds& characters = strings_.characters;
  characters = summary_.characters;
  for (const Term term : conjunction_) {
    if (term.kind() == Kind::format)
      characters.most =
          std::min(characters.most,
                   find_format(document_.read(term), document_.options().lenient)->most_characters);
  }
  strings_.pattern = compile_pattern(document_, conjunction_, blame);
  if (strings_.pattern) {
    const regex::DfaHeader& header = document_.grammar()[strings_.pattern].header;
    characters = {std::max(characters.least, header.least_characters),
                  std::min(characters.most, header.most_characters)};
    if (characters.empty()) return;
    if (characters.least <= regex::Dfa(header).distance(regex::kStartState)) characters.least = 0;
    tabulate_viable_states(blame);
  }
  has_strings_ = document_.ok() && !characters.empty() &&
                 StringRule(document_.grammar(), strings_).is_viable(regex::kStartState, 0);
}

// A pattern may allow only some lengths, so the distance to a match does not tell by itself.
void Scalars::tabulate_viable_states(const char* blame) {
  const regex::Dfa dfa(document_.grammar()[strings_.pattern].header);
  const uint64_t bits = uint64_t{strings_.characters.least} * dfa.states();
  if (bits > kMaxViableBits) {
    return document_.refuse(
        Code::unsupported, kTooComplex,
        blame != nullptr ? blame : source_of_expression(document_, conjunction_, 0));
  }
  strings_.viable =
      document_.builder().make_list<uint8_t>(divide_up(static_cast<uint32_t>(bits), 8U));
  document_.builder().count_steps(static_cast<uint32_t>(bits) * dfa.classes());
  if (!document_.ok()) return;
  const StringRule rule(document_.grammar(), strings_);
  for (auto bit = static_cast<uint32_t>(bits); bit-- > 0;) {
    for (uint32_t class_id = 0; class_id < dfa.classes(); ++class_id) {
      if (rule.is_viable(dfa.next(bit % dfa.states(), class_id), bit / dfa.states() + 1))
        document_.grammar()[strings_.viable][bit / 8] |= static_cast<uint8_t>(1U << bit % 8);
    }
  }
}

void Scalars::add_step(Value value) {
  const Interval around = enclose(value);
  Step step;
  int64_t unit = Decimal::kOne;
  for (; around.least.fraction % unit != 0; unit /= 10) step.units_in_one *= 10;
  bool enforced = around.least == around.most && step.units_in_one <= kMostStepUnits &&
                  around.least.whole <= kMostStepUnits / step.units_in_one;
  if (enforced) {
    step.units = around.least.whole * step.units_in_one + around.least.fraction / unit;
    // Validators divide in floating point, and so find that 0.07 is no multiple of 0.01.
    if (step.units_in_one > 1 && !document_.options().lenient)
      step.divisor = static_cast<double>(step.units) / static_cast<double>(step.units_in_one);
  }
  if (enforced && step_.units != 0 && step != step_) {
    const int64_t factor = step_.units / std::gcd(step_.units, step.units);
    enforced =
        step.units_in_one == 1 && step_.units_in_one == 1 && factor <= kMostStepUnits / step.units;
    if (enforced) step.units *= factor;
  }
  if (!enforced)
    return document_.refuse(Code::unsupported,
                            "the schema has a step that has too many digits, or meets another",
                            value.data());
  step_ = step;
}

bool Scalars::admits(Value constant) const {
  if (!may_admit(document_, conjunction_, summary_, constant)) return false;
  if (type_of(constant) == kString)
    return has_strings_ && StringRule(document_.grammar(), strings_).admits(constant);
  if (type_of(constant) != kNumber || step_.units == 0) return true;
  const Interval around = enclose(constant);
  return around.least == around.most && is_multiple(step_, around.least);
}

void Scalars::add_to(Node& node) const {
  Builder& builder = document_.builder();
  add_literals(node);
  if (has_choices()) return;
  if (has_strings_) {
    node.types |= kString;
    node.strings = builder.store(strings_);
  }
  const uint8_t types = summary_.types_to_write();
  Step step = step_;
  if ((types & kFraction) == 0 && step.units != 0) {
    const int64_t factor = step.units_in_one / std::gcd(step.units, step.units_in_one);
    if (factor > kMostStepUnits / step.units) return;
    step.units *= factor;
  }
  const Numbers numbers = make_numbers(summary_.range, types, step);
  if ((types & kNumber) != 0 && count_numbers(numbers, {}, 1) > 0) {
    node.types |= kNumber;
    node.numbers = builder.store(numbers);
  }
}

// Until the list is complete, a literal is its place in the schema.
void Scalars::add_literals(Node& node) const {
  Builder& builder = document_.builder();
  if (!has_choices()) {
    std::array<Text, 3> words{};
    size_t count = 0;
    for (const Value word : {"false", "null", "true"}) {
      if ((summary_.types_to_write() & type_of(word)) != 0 && admits(word))
        words[count++] = serialize(builder, word);
    }
    node.literals = builder.start_list<Text>();
    for (const Text word : std::span(words).first(count)) builder.append(node.literals, word);
    return;
  }
  uint8_t constrained_types = 0;
  for (const Term term : conjunction_) constrained_types |= type_constrained_by(term);
  node.literals = builder.start_list<Text>();
  any_choice(document_, summary_.choices, [&](Value constant) {
    if (!admits(constant)) return false;
    if ((type_of(constant) & constrained_types & (kArray | kObject)) != 0) {
      document_.refuse(
          Code::unsupported,
          "an array or object in enum or const is not held to the keywords beside that",
          document_.read(summary_.choices).data(), constant);
    }
    builder.append(node.literals,
                   {document_.place_of(constant.data()), static_cast<uint32_t>(constant.size())});
    return false;
  });
  for (Text& literal : document_.grammar()[node.literals])
    literal = serialize(builder, {document_.root().data() + literal.offset, literal.count});
}

Text serialize(Builder& builder, Value value) {
  Text text = builder.start_list<char>();
  const auto put = [&](char byte) { builder.append(text, byte); };
  while (!value.empty()) {
    if (value.front() > ' ') put(value.front());
    if (value.front() != '"') {
      value.remove_prefix(1);
      continue;
    }
    StringBytes bytes(value);
    for (int byte = bytes.next(); byte >= 0; byte = bytes.next())
      escape_byte(static_cast<char>(byte), put);
    put('"');
    value = bytes.rest();
  }
  return text;
}

}  // namespace thimble::json_schema
