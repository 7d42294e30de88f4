#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "format/text_generated.h"

namespace thimble::convert {

// By their spelling in tokenizer.json.
using TokenIds = std::map<std::string, uint32_t>;

struct ImportedTokenizer {
  std::unique_ptr<schema::TokenizerT> tables;
  TokenIds ids;
  TokenIds control_ids;
  TokenIds rowless_ids;  // Of added tokens that are past the model's vocabulary, and are left out.
};

// From the contents of a tokenizer.json. Whatever the runtime would not reproduce is refused by
// name.
ImportedTokenizer import_tokenizer(const nlohmann::json& file, const std::string& name,
                                   uint32_t vocabulary);

}  // namespace thimble::convert
