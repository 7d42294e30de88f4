#include "tools/convert/text/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "format/text_tables.h"
#include "tools/convert/base/json_file.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

using nlohmann::json;
using schema::PrefixSpace;
using schema::SplitRule;

struct KnownSplitting {
  Splitting splitting;
  SplitRule rule;
  const char* pattern;  // Null where the ByteLevel step uses its own.
};

constexpr auto kSplittings = std::to_array<KnownSplitting>({
    {Splitting::gpt2, SplitRule::gpt2, nullptr},
    {Splitting::digits_gpt2, SplitRule::digits_gpt2, nullptr},
    {Splitting::llama3, SplitRule::llama3,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {Splitting::qwen2, SplitRule::qwen2,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {Splitting::qwen3_5, SplitRule::qwen2,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
     R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {Splitting::gpt4o, SplitRule::gpt4o,
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
     R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
});

// The patterns above have other spellings, which match the same.
std::string usual_spelling(std::string pattern) {
  for (const auto& [other, usual] : std::initializer_list<std::pair<const char*, const char*>>{
           {"\r", R"(\r)"},
           {"\n", R"(\n)"},
           {"'(?i:[sdmt]|ll|ve|re)|", "(?i:'s|'t|'re|'ve|'m|'ll|'d)|"},
           {R"(\p{N}]?+\p{L}+|)", R"(\p{N}]?\p{L}+|)"},
           {R"(\p{N}]++[\r\n]*|)", R"(\p{N}]+[\r\n]*|)"},
           {R"(|\s*[\r\n]|)", R"(|\s*[\r\n]+|)"}}) {
    pattern = host::replace_all(pattern, other, usual);
  }
  return pattern.ends_with(R"(|\s)") ? pattern + '+' : pattern;
}

// Whether each step has the members of its model, and perhaps others.
bool are_like(const json& steps, const json& models) {
  return std::ranges::equal(steps, models, [](const json& step, const json& model) {
    for (const auto& [key, value] : model.items()) {
      if (member(step, key) != value) return false;
    }
    return true;
  });
}

// Null if it is not known.
const KnownSplitting* byte_level_splitting(json steps) {
  if (steps.empty() || !steps.back().is_object()) return nullptr;
  steps.back().emplace("use_regex", true);  // The oldest files leave it out.
  if (json& first = steps.front(); member(member(first, "pattern"), "Regex").is_string()) {
    first["pattern"]["Regex"] = usual_spelling(first["pattern"]["Regex"]);
    // The matches of each of our patterns cover a text, so dropping the rest drops nothing.
    if (member(first, "behavior") == "Removed" && member(first, "invert") == true)
      first.update({{"behavior", "Isolated"}, {"invert", false}});
  }
  for (const KnownSplitting& known : kSplittings) {
    if (are_like(steps, splitting_steps(known.splitting))) return &known;
  }
  return nullptr;
}

// Older files mark spaces in the normalizer, and newer ones in the pre-tokenizer.
std::optional<PrefixSpace> sentencepiece_prefix(const json& normalizers, const json& splitters) {
  // Gemma's go on to split at spaces, of which none is left.
  const json at_spaces = {{"type", "Split"}, {"pattern", {{"String", " "}}}, {"invert", false}};
  const bool whole = splitters.empty() || are_like(splitters, json::array({at_spaces}));
  if (whole && are_like(normalizers, space_marking_steps(false))) return PrefixSpace::never;
  if (whole && are_like(normalizers, space_marking_steps(true))) return PrefixSpace::always;

  const json metaspace = {{"type", "Metaspace"}, {"replacement", kSpaceMark}, {"split", false}};
  if (!normalizers.empty() || !are_like(splitters, json::array({metaspace}))) return std::nullopt;
  const json& scheme = member(splitters[0], "prepend_scheme");
  return scheme == "never"   ? PrefixSpace::never
         : scheme == "first" ? PrefixSpace::first
                             : PrefixSpace::each;
}

}  // namespace

void unsupported(std::string_view what, const json& value) {
  throw Refusal(fmt::format("has {} that Thimble does not support: {}", what, excerpt(value)));
}

json steps_of(const json& stage, std::string_view list_key) {
  if (stage.is_null()) return json::array();
  const json& list = member(stage, list_key);
  return member(stage, "type") == "Sequence" && list.is_array() ? list : json::array({stage});
}

json splitting_steps(Splitting splitting) {
  const char* pattern =
      std::ranges::find(kSplittings, splitting, &KnownSplitting::splitting)->pattern;
  const bool own_pattern = pattern != nullptr;
  json steps = json::array();
  if (splitting == Splitting::digits_gpt2)
    steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
  if (own_pattern) {
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", pattern}}},
                     {"behavior", "Isolated"},
                     {"invert", false}});
  }
  steps.push_back(
      {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", !own_pattern}});
  return steps;
}

json space_marking_steps(bool with_prefix) {
  json steps = json::array();
  if (with_prefix) steps.push_back({{"type", "Prepend"}, {"prepend", kSpaceMark}});
  steps.push_back({{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", kSpaceMark}});
  return steps;
}

void import_pipeline(const json& file, schema::TokenizerT& tables) {
  const json normalizers = steps_of(member(file, "normalizer"), "normalizers");
  const json splitters = steps_of(member(file, "pre_tokenizer"), "pretokenizers");
  if (const auto prefix = sentencepiece_prefix(normalizers, splitters)) {
    tables.split_rule = SplitRule::whole;
    tables.prefix_space = *prefix;
    tables.character_ranges = {CharacterRange{kFirstRangedCodePoint, {}}.pack()};
    return;
  }
  const bool composes = are_like(normalizers, json::array({{{"type", "NFC"}}}));
  if (!composes && !normalizers.empty()) unsupported("a normalizer", normalizers);
  const KnownSplitting* known = byte_level_splitting(splitters);
  if (known == nullptr) unsupported("a splitting rule", splitters);
  tables.split_rule = known->rule;
  tables.character_ranges = character_ranges(known->splitting);
  if (composes) tables.composition = make_composition();
}

}  // namespace thimble::convert
