#include "tools/cli/json.h"

#include <nlohmann/json.hpp>

#include "tools/cli/output.h"

namespace thimble::cli {

using Value = nlohmann::ordered_json;

Json::Json(std::initializer_list<Field> fields) : value_(std::make_shared<Value>(Value::object())) {
  for (const auto& [key, value] : fields) set(key, value);
}

Json::Json(const std::vector<Json>& items) : value_(std::make_shared<Value>(Value::array())) {
  for (const Json& item : items) value_->push_back(*item.value_);
}

Json::Json(const std::string& text) : value_(std::make_shared<Value>(text)) {}
Json::Json(const char* text) : value_(std::make_shared<Value>(text ? Value(text) : Value())) {}
Json::Json(double number) : value_(std::make_shared<Value>(number)) {}
Json::Json(uint64_t number) : value_(std::make_shared<Value>(number)) {}

Json Json::boolean(bool truth) {
  Json json = null();
  *json.value_ = truth;
  return json;
}

void Json::set(const std::string& key, const Json& value) { (*value_)[key] = *value.value_; }

void Json::print() const {
  cli::print(value_->dump(-1, ' ', /*ensure_ascii=*/true, Value::error_handler_t::replace) + '\n');
}

}  // namespace thimble::cli
