#include "tools/convert/quantize/recipe.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tools/convert/base/failure.h"

namespace thimble::convert {
namespace {

// The head is a fifth of a small model, and decoding reads all of it for every token.
constexpr uint32_t kLeastHeadGroupColumns = 64;

// Whoever asks for these wants the smallest file.
constexpr uint32_t kLargestGroupColumns = 128;

constexpr std::array<std::pair<std::string_view, Encoding>, 5> kTypes = {{
    {"int4", {WeightType::int4}},
    {"int4-fine", {WeightType::int4, 0, true}},
    {"int8", {WeightType::int8}},
    {"fp16", {WeightType::fp16}},
    {"fp32", {WeightType::fp32}},
}};

Encoding parse_type(std::string_view text) {
  for (auto [name, encoding] : kTypes) {
    if (text == name) return encoding;
    if (encoding.type != WeightType::int4) continue;
    for (const uint32_t group : {32U, 64U, 128U}) {
      encoding.group_columns = group;
      if (text == fmt::format("{}:{}", name, group)) return encoding;
    }
  }
  fail(Exit::usage,
       "'{}' is not a weight type; use int4, int4-fine, int8, fp16 or fp32, or int4:GROUP with a "
       "group of 32, 64 or 128",
       text);
}

Encoding at_least_int8(Encoding encoding) {
  return is_integer(encoding.type) ? Encoding{WeightType::int8} : encoding;
}

// A glob may leave out ".weight", and whole parts from the front, such as "model.".
bool matches(const std::string& glob, const std::vector<std::string>& names) {
  for (const std::string& pattern :
       {glob, glob + ".weight", "*." + glob, "*." + glob + ".weight"}) {
    for (const std::string& name : names) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

}  // namespace

uint32_t Encoding::residual_rows(uint32_t vocabulary) const {
  if (residual) return vocabulary;
  if (type != WeightType::int4 || group_columns == kLargestGroupColumns) return 0;
  return vocabulary / tokens_per_common_token / kStripRows * kStripRows;
}

Recipe::Recipe(std::string_view weights, uint32_t group_columns,
               const std::vector<std::string>& tensors, std::string_view encoder_weights)
    : weights_(weights), group_columns_(group_columns), default_(parse_type(weights)) {
  if (!is_group_size(group_columns)) {
    fail(Exit::usage, "--group must be 32, 64 or 128, not {}", group_columns);
  }
  if (!encoder_weights.empty()) encoder_ = parse_type(encoder_weights);
  for (const std::string& rule : tensors) {
    const size_t equals = rule.rfind('=');
    if (equals == 0 || equals == std::string::npos) {
      fail(Exit::usage, "--tensor takes GLOB=TYPE, such as '*.down_proj=int8', not '{}'", rule);
    }
    rules_.push_back({rule.substr(0, equals), parse_type(rule.substr(equals + 1))});
  }
}

Recipe Recipe::over(std::string_view weights, uint32_t group_columns) const {
  Recipe result(weights, group_columns);
  result.encoder_ = encoder_;
  result.rules_ = rules_;
  return result;
}

Recipe Recipe::with(std::map<std::string, Encoding> encodings) const {
  Recipe result = *this;
  result.by_name_ = std::move(encodings);
  return result;
}

bool Recipe::has_rule_for(const std::vector<std::string>& names) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) { return matches(rule.glob, names); });
}

Encoding Recipe::usual(Role role) const {
  switch (role) {
    case Role::encoder_layer:
    case Role::encoder_embedding:
    case Role::connector: return encoder_.value_or(at_least_int8(default_));
    case Role::head:
    case Role::small: return at_least_int8(default_);
    default: return default_;
  }
}

Encoding Recipe::choose(const std::vector<std::string>& names, Role role) const {
  const auto named = by_name_.find(names.back());
  Encoding encoding = named != by_name_.end() ? named->second : usual(role);
  for (const Rule& rule : rules_) {
    if (matches(rule.glob, names)) encoding = rule.encoding;
  }
  if (role == Role::connector) return at_least_int8(encoding);
  if (is_integer(encoding.type) && (role == Role::encoder_embedding || role == Role::small))
    return {WeightType::fp16};
  if (encoding.type == WeightType::int4 && encoding.group_columns == 0) {
    encoding.group_columns =
        std::max(group_columns_, is_token_table(role) ? kLeastHeadGroupColumns : 0);
  }
  encoding.residual = encoding.residual && role == Role::vocabulary;
  return encoding;
}

void Recipe::check_globs(const std::vector<std::string>& names) const {
  for (const Rule& rule : rules_) {
    if (!matches(rule.glob, names)) {
      fail(Exit::usage, "--tensor '{}' matches no matrix; they have names like {} and {}",
           rule.glob, names.front(), names.back());
    }
  }
}

}  // namespace thimble::convert
