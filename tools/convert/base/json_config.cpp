#include "tools/convert/base/json_config.h"

#include <limits>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"

namespace thimble::convert {

using nlohmann::json;

const json& JsonConfig::operator[](const char* key) const { return member(object_, key); }

JsonConfig JsonConfig::with_defaults(json defaults) const {
  if (object_.is_object()) defaults.update(object_);
  return {std::move(defaults), file_, prefix_};
}

JsonConfig JsonConfig::section(const char* key) const {
  if (has(key) && !(*this)[key].is_object()) refuse(key, "it must be an object");
  return {(*this)[key], file_, prefix_ + key + "."};
}

JsonConfig JsonConfig::keys_under(const std::string& prefix) const {
  json found;
  for (const auto& [key, value] : object_.items()) {
    if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
  }
  return {std::move(found), file_, prefix_ + prefix};
}

uint32_t JsonConfig::count(const char* key, uint32_t most, std::optional<uint32_t> fallback) const {
  const json& value = (*this)[key];
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number_unsigned() || value < 1 || value > most) {
    refuse(key, fmt::format("it must be a whole number from 1 to {}", most));
  }
  return value.get<uint32_t>();
}

double JsonConfig::number(const char* key, double least, std::optional<double> fallback) const {
  const json& value = (*this)[key];
  if (value.is_null() && fallback) return *fallback;
  // Unlike JSON, GGUF can hold NaN.
  if (!(value.is_number() && value >= least && value <= std::numeric_limits<float>::max())) {
    refuse(key, fmt::format("it must be a number from {} up", least));
  }
  return value.get<double>();
}

void JsonConfig::allow_only(const char* key, const json& supported) const {
  if (has(key) && (*this)[key] != supported) {
    refuse(key, "Thimble supports only " + supported.dump());
  }
}

void JsonConfig::refuse(const char* key, const std::string& rule) const {
  if (!has(key)) fail("{} lacks {}{}; {}", file_, prefix_, key, rule);
  fail("{} sets {}{} to {}; {}", file_, prefix_, key, excerpt((*this)[key]), rule);
}

}  // namespace thimble::convert
