// A JSON object in one of a checkpoint's configuration files. What is wrong is refused by name.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

namespace thimble::convert {

class JsonConfig {
 public:
  JsonConfig(nlohmann::json object, std::string file, std::string prefix = "")
      : object_(std::move(object)), file_(std::move(file)), prefix_(std::move(prefix)) {}

  // Null if the key is absent.
  const nlohmann::json& operator[](const char* key) const;
  bool has(const char* key) const { return !(*this)[key].is_null(); }

  const std::string& file() const { return file_; }

  // They fill in for keys that are absent, but not for those that are null.
  JsonConfig with_defaults(nlohmann::json defaults) const;

  // An object within this one, which is empty if the key is absent.
  JsonConfig section(const char* key) const;

  // Of flat keys, as GGUF has them: those that start with `prefix`, without it.
  JsonConfig keys_under(const std::string& prefix) const;

  // Without a fallback, the key must be there.
  uint32_t count(const char* key, uint32_t most, std::optional<uint32_t> fallback = {}) const;
  double number(const char* key, double least, std::optional<double> fallback = {}) const;

  void allow_only(const char* key, const nlohmann::json& supported) const;

  // `rule` continues a sentence that quotes the setting.
  [[noreturn]] void refuse(const char* key, const std::string& rule) const;

 private:
  nlohmann::json object_;
  std::string file_;
  std::string prefix_;  // The keys that lead to this object.
};

}  // namespace thimble::convert
