#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/sampling/json_schema/automaton.h"
#include "runtime/sampling/json_schema/compiler.h"

namespace thimble::testing {

// A schema in memory of its own, which starts out dirty.
class Compiled {
 public:
  explicit Compiled(std::string_view schema, size_t bytes = 1 << 16,
                    const json_schema::Options& options = {})
      : memory_(bytes / sizeof(uint64_t), 0xA5A5A5A5A5A5A5A5),
        grammar_({reinterpret_cast<uint8_t*>(memory_.data()), memory_.size() * sizeof(uint64_t)}) {
    std::string_view fault;
    json_schema::Builder builder(grammar_);
    status_ = json_schema::add_schema(builder, schema, options, fault).status();
    needed_bytes_ = builder.needed_bytes();
    fault_ = fault;
  }

  const json_schema::Grammar& grammar() const { return grammar_; }
  const Status& status() const { return status_; }
  const std::string& fault() const { return fault_; }
  uint32_t needed_bytes() const { return needed_bytes_; }

  // Follows the text from the start, and says whether every byte was taken.
  bool follow(std::string_view text, json_schema::Paths& paths) const {
    paths.restart();
    json_schema::Paths next;
    for (const char byte : text) {
      if (!next.follow(grammar_, paths, static_cast<uint8_t>(byte))) return false;
      paths.assign(next);
    }
    return true;
  }
  bool may_start(std::string_view text) const {
    json_schema::Paths paths;
    return follow(text, paths);
  }
  bool accepts(std::string_view text) const {
    json_schema::Paths paths;
    return follow(text, paths) && paths.is_whole(grammar_);
  }

 private:
  std::vector<uint64_t> memory_;
  json_schema::Grammar grammar_;
  Status status_;
  std::string fault_;
  uint32_t needed_bytes_;
};

inline std::string repeated(std::string_view text, size_t times) {
  std::string result;
  for (size_t i = 0; i < times; ++i) result += text;
  return result;
}

// Between them they use every keyword, and most of the ways to paint oneself into a corner.
inline const std::vector<std::string> kVariedSchemas = {
    "true",
    R"({"type":"string","minLength":2,"maxLength":3})",
    R"({"type":"integer","minimum":-120,"exclusiveMaximum":-99})",
    R"({"exclusiveMinimum":0.25,"maximum":0.2500001})",
    R"({"enum":[1,12,"a","ab\n",null,[1,{"é":2}]]})",
    R"({"items":{"anyOf":[{"type":"number"},{"maxLength":2},{"const":"long enough"}]},"maxItems":4})",
    R"({"properties":{"a":{"type":"boolean"},"ab":false,"b":{"minItems":2,"items":{"const":0}}},
        "required":["b"],"additionalProperties":{"type":"null"}})",
    R"({"properties":{"name":{"maxLength":9},"next":{"$ref":"#"}},"required":["name"]})",
    R"({"anyOf":[{"properties":{"k":{"const":1},"x":{"type":"null"}},"required":["k","x"]},
                 {"properties":{"k":{"const":12},"y":{"type":"string"}},"required":["k"]}]})",
    R"({"items":{"pattern":"^[a-c]+( [A-Z][a-z]*)?$","minLength":2,"maxLength":6},"uniqueItems":true})",
    R"({"prefixItems":[{"format":"date"},{"multipleOf":0.25,"maximum":13},{"pattern":"é|\"\\d"}]})",
    R"({"properties":{"name":{"const":1}},"patternProperties":{"^a[b-d]?$":{"type":"null"},"^\\d+$":{}},
        "minProperties":2,"maxProperties":3})",
    R"({"items":{"anyOf":[{"enum":["a","ab",1.0]},{"type":"integer","minimum":0,"maximum":12}]},
        "uniqueItems":true,"minItems":3})",
    R"({"properties":{"a":{"type":"null"},"k":{"maxLength":3}},"dependentRequired":{"a":["k"]},
        "oneOf":[{"required":["a"]},{"properties":{"k":{"not":{"enum":["","a"]}}},"required":["k"]}]})",
    R"({"anyOf":[{"pattern":"^a+$"},{"pattern":"^ab"},{"pattern":"^[^a]$"},{"pattern":"d$"},
                 {"const":"abc"}],"maxLength":5})",
};

}  // namespace thimble::testing
