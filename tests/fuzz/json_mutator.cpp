#include "tests/fuzz/json_mutator.h"

#include <nlohmann/json.hpp>

namespace thimble::testing {
namespace {

using Json = nlohmann::json;

constexpr const char* kOddValues =
    R"([null, true, false, 0, 1, 2, -1, 0.5, 31, 255, 256, 65535, 65536,
    2147483647, 2147483648, 4294967295, 4294967296, 18446744073709551615, -9223372036854775808,
    1e-320, 1e38, 1e308, -1e308, "", " ", "\u0000", "\ud83d\ude00", [], [[]], [0], [""], {}, {"": {}}])";

// Only so deep that the JSON library's own recursion is safe.
Json parse_shallow(std::string_view text) {
  bool too_deep = false;
  const Json document = Json::parse(
      text, [&](int depth, Json::parse_event_t, Json&) { return !(too_deep |= depth > 200); },
      false);
  return too_deep ? Json(Json::value_t::discarded) : document;
}

}  // namespace

struct JsonMutator::Parts {
  Json odd_values = Json::parse(kOddValues);
  std::vector<std::pair<std::string, Json>> members = {{"", nullptr}};

  // A long list, such as a vocabulary, would crowd out the rest.
  void gather(const Json& value) {
    if (!value.is_structured() || value.size() > 64) return;
    for (const auto& [key, member] : value.items()) {
      members.emplace_back(key, member);
      gather(member);
    }
  }
};

JsonMutator::JsonMutator(const Seeds& seeds) : parts_(std::make_unique<Parts>()) {
  for (const std::string& seed : seeds)
    parts_->gather(parse_shallow(std::string_view(seed).substr(1)));
}

JsonMutator::~JsonMutator() = default;

std::string JsonMutator::mutate(std::string_view text, uint32_t seed) const {
  Json document = parse_shallow(text);
  if (!document.is_structured() || document.empty()) return "";
  Choices choices(seed);
  Json* parent = &document;
  auto place = std::next(parent->begin(), choices.below(parent->size()));
  while (place->is_structured() && !place->empty() && !choices.one_in(4)) {
    parent = &*place;
    place = std::next(parent->begin(), choices.below(parent->size()));
  }

  const auto& [key, value] = parts_->members[choices.below(parts_->members.size())];
  switch (choices.below(6)) {
    case 0: parent->erase(place); break;
    case 1: *place = value; break;
    case 2:
      *place = place->is_number_unsigned() ? Json(place->get<uint64_t>() + choices.below(5) - 2)
                                           : Json::array({*place});
      break;
    case 3:
      parent->is_object() ? void((*parent)[key] = value) : parent->push_back(Json(*place));
      break;
    default: *place = parts_->odd_values[choices.below(parts_->odd_values.size())];
  }
  return document.dump();
}

}  // namespace thimble::testing
