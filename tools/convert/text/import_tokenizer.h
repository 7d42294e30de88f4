#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "format/text_generated.h"

namespace thimble::convert {

// By their spelling in tokenizer.json.
using TokenIds = std::map<std::string, uint32_t>;

struct ImportedTokenizer {
  std::unique_ptr<schema::TokenizerT> tables;
  TokenIds ids;
  TokenIds control_ids;
};

// Reads a tokenizer.json. Whatever the runtime would not reproduce is refused by name.
ImportedTokenizer import_tokenizer(const std::filesystem::path& file, uint32_t vocabulary);

}  // namespace thimble::convert
