#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

namespace thimble::cli {

// A value for --json. It keeps nlohmann's header, which is slow to compile, out of the commands.
class Json {
 public:
  using Field = std::pair<std::string, Json>;

  // NOLINTBEGIN(google-explicit-constructor): values are written as literals.
  Json(std::initializer_list<Field> fields);
  Json(const std::vector<Json>& items);
  Json(const std::string& text);
  Json(const char* text);  // Null for null.
  Json(double number);     // Null unless finite.
  Json(uint64_t number);
  template <std::unsigned_integral Count>
  Json(Count number) : Json(uint64_t{number}) {}
  // NOLINTEND(google-explicit-constructor)

  static Json object() { return std::initializer_list<Field>{}; }
  static Json null() { return static_cast<const char*>(nullptr); }
  static Json boolean(bool truth);
  void set(const std::string& key, const Json& value);

  // One line of ASCII on standard output.
  void print() const;

 private:
  std::shared_ptr<nlohmann::ordered_json> value_;
};

}  // namespace thimble::cli
