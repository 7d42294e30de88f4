#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>

#include "tools/convert/base/json_config.h"

namespace thimble::convert {

// It is read only where there is no tokenizer.json.
constexpr const char* kSentencePieceFile = "tokenizer.model";

constexpr const char* kDefaultTemplate = "default";

using NamedTexts = std::map<std::string, std::string>;

// What a checkpoint says about text, whichever way it stores that.
struct TextSource {
  // Empty if there is none.
  std::string special_token(const char* role) const;

  std::string name;           // Of the file with the tokenizer.
  nlohmann::json tokenizer;   // As in tokenizer.json.
  NamedTexts special_tokens;  // What a template's bos_token and the like stand for.
  NamedTexts chat_templates;
  JsonConfig generation = {{}, ""};  // As in generation_config.json.
  std::set<uint64_t> stop_tokens;
  bool guesses_prefix_space = false;
};

// From a Hugging Face folder. An adapter's folder may bring a tokenizer, templates or sampling of
// its own, which then replace those. Throws a Failure, with one line for the user.
TextSource read_text_source(const std::filesystem::path& folder,
                            std::span<const std::filesystem::path> adapters = {});

}  // namespace thimble::convert
