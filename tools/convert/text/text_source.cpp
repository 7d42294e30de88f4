#include "tools/convert/text/text_source.h"

#include <cstdlib>

#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/text/pipeline.h"
#include "tools/convert/text/sentencepiece_file.h"
#include "tools/host/cache/checkpoint_files.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

json read_json_if_present(const fs::path& path) {
  return fs::exists(path) ? read_json(path) : json::object();
}

// Configs give a token as its spelling, or as an object that holds it. Empty if there is none.
std::string configured_token(const json& entry) {
  const json& spelling = entry.is_object() ? member(entry, "content") : entry;
  return spelling.is_string() ? spelling.get<std::string>() : "";
}

// As in transformers, any setting whose name ends in _token is one.
NamedTexts find_special_tokens(const json& config, const json& special) {
  json named = special;
  named.update(config);
  for (const char* key : {"extra_special_tokens", "model_specific_special_tokens"}) {
    if (const json others = member(named, key); others.is_object()) named.update(others);
  }
  NamedTexts tokens;
  for (const auto& [name, entry] : named.items()) {
    const std::string spelling = configured_token(entry);
    if (name.ends_with("_token") && !spelling.empty()) tokens[name] = spelling;
  }
  return tokens;
}

// One template, or several by name, as a list or as an object.
NamedTexts configured_templates(const json& entry, const fs::path& file) {
  if (entry.is_string()) return {{kDefaultTemplate, entry.get<std::string>()}};
  NamedTexts templates;
  for (const auto& [key, item] : entry.items()) {
    const json name = entry.is_object() ? json(key) : member(item, "name");
    const json& source = entry.is_object() ? item : member(item, "template");
    if (!name.is_string() || !source.is_string()) {
      fail("{} has a chat_template that is neither text nor a list of named templates: {}",
           file.string(), excerpt(entry));
    }
    templates[name.get<std::string>()] = source.get<std::string>();
  }
  return templates;
}

// Jinja ignores one last newline, so an editor that adds it should not change the model's file.
std::string read_template_file(const fs::path& file) {
  std::string text = read_text_file(file);
  if (text.ends_with('\n') && !text.ends_with("\n\n")) text.pop_back();
  return text;
}

// As in transformers, files of their own override the config.
NamedTexts find_chat_templates(const fs::path& folder, const json& config) {
  NamedTexts templates;
  std::error_code no_folder;
  for (const fs::path& file : fs::directory_iterator(folder / host::kTemplateFolder, no_folder)) {
    if (file.extension() == ".jinja") templates[file.stem()] = read_template_file(file);
  }
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file))
    templates[kDefaultTemplate] = read_template_file(file);
  if (templates.contains(kDefaultTemplate)) return templates;

  const json processors = read_json_if_present(folder / "chat_template.json");
  const bool has_own = processors.contains("chat_template");
  templates.merge(
      configured_templates(member(has_own ? processors : config, "chat_template"),
                           folder / (has_own ? "chat_template.json" : "tokenizer_config.json")));
  return templates;
}

void add_configured_stops(const fs::path& file, std::set<uint64_t>& stops) {
  const json config = read_json_if_present(file);
  for (const json& id : member(config, "eos_token_id")) {  // One number iterates as a list of one.
    if (!id.is_number_integer()) {
      fail("{} has an eos_token_id that is not a token id: {}", file.string(), excerpt(id));
    }
    if (id.is_number_unsigned()) stops.insert(id.get<uint64_t>());
  }
}

void gather_strings(const json& value, std::set<std::string>& strings) {
  if (value.is_string()) strings.insert(value.get<std::string>());
  if (!value.is_structured()) return;
  for (const json& item : value) gather_strings(item, strings);
}

// Older folders list them in a file of their own, and name the special ones in another.
std::map<uint64_t, json> configured_added_tokens(const fs::path& folder, const json& config,
                                                 const json& special) {
  std::map<uint64_t, json> added;
  for (const auto& [id, token] : member(config, "added_tokens_decoder").items()) {
    added[std::strtoull(id.c_str(), nullptr, 10)] = {{"content", configured_token(token)},
                                                     {"special", member(token, "special") == true},
                                                     {"lstrip", member(token, "lstrip") == true},
                                                     {"rstrip", member(token, "rstrip") == true}};
  }
  const json listed = read_json_if_present(folder / "added_tokens.json");
  std::set<std::string> specials;
  gather_strings(special, specials);
  for (const auto& [spelling, id] : listed.items()) {
    if (!id.is_number_unsigned())
      fail("{} gives {} no id", (folder / "added_tokens.json").string(), excerpt(spelling));
    added.emplace(id.get<uint64_t>(),
                  json{{"content", spelling}, {"special", specials.contains(spelling)}});
  }
  return added;
}

// Only the config tells which user-defined pieces are markers, such as Gemma's <start_of_turn>.
void apply_options(const json& token, Piece& piece) {
  if (piece.type == Piece::kUserDefined && member(token, "special") == true)
    piece.type = Piece::kControl;
  piece.strips_left = member(token, "lstrip") == true;
  piece.strips_right = member(token, "rstrip") == true;
}

// The defaults are those of transformers' LlamaTokenizer.
void read_sentencepiece(const fs::path& folder, const json& config, const json& special,
                        TextSource& source) {
  source.name = folder / kSentencePieceFile;
  auto [pieces, adds_prefix_space] = read_sentencepiece_file(source.name);
  const bool prefixed = adds_prefix_space && member(config, "add_prefix_space") != false;
  source.tokenizer = sentencepiece_tokenizer(pieces, prefixed, source.name);
  if (prefixed && member(config, "legacy") == false) {
    source.tokenizer["normalizer"] = nullptr;
    source.tokenizer["pre_tokenizer"] = {{"type", "Metaspace"},
                                         {"replacement", kSpaceMark},
                                         {"prepend_scheme", "first"},
                                         {"split", false}};
  }
  std::map<uint64_t, json> added = configured_added_tokens(folder, config, special);
  while (!added.empty() && added.begin()->first < pieces.size()) {
    const auto own = added.extract(added.begin());
    apply_options(own.mapped(), pieces[static_cast<size_t>(own.key())]);
  }
  add_vocabulary(pieces, !prefixed, source.tokenizer);
  for (auto& [id, token] : added) {
    token["id"] = id;
    source.tokenizer["added_tokens"].push_back(token);
  }
  source.special_tokens.insert({{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  if (member(config, "add_bos_token") != false)
    open_texts_with(source.special_token("bos_token"), source.tokenizer);
}

TextSource read_tokenizer(const fs::path& folder) {
  const fs::path file = folder / "tokenizer.json";
  if (!fs::exists(file) && fs::exists(folder / "merges.txt")) {
    fail(
        "{} has its tokenizer only in an older form; load it with transformers' AutoTokenizer, "
        "whose save_pretrained writes tokenizer.json",
        folder.string());
  }
  const json config = read_json_if_present(folder / "tokenizer_config.json");
  const json special = read_json_if_present(folder / "special_tokens_map.json");
  TextSource source = {.name = file.string(),
                       .special_tokens = find_special_tokens(config, special)};
  if (!fs::exists(file) && fs::exists(folder / kSentencePieceFile)) {
    read_sentencepiece(folder, config, special, source);
  } else {
    source.tokenizer = read_json(file);
  }
  return source;
}

// Whatever the folder has of templates and of sampling replaces the source's.
void read_generation(const fs::path& folder, TextSource& source) {
  NamedTexts templates =
      find_chat_templates(folder, read_json_if_present(folder / "tokenizer_config.json"));
  if (!templates.empty()) source.chat_templates = std::move(templates);
  const fs::path generation = folder / "generation_config.json";
  if (fs::exists(generation)) source.generation = {read_json(generation), generation.string()};
  for (const fs::path& file : {folder / "config.json", generation})
    add_configured_stops(file, source.stop_tokens);
}

}  // namespace

std::string TextSource::special_token(const char* role) const {
  const auto found = special_tokens.find(role);
  return found != special_tokens.end() ? found->second : "";
}

TextSource read_text_source(const fs::path& folder, std::span<const fs::path> adapters) {
  fs::path with_tokenizer = folder;
  for (const fs::path& adapter : adapters) {
    for (const char* name : {"tokenizer.json", kSentencePieceFile, "merges.txt"}) {
      if (fs::exists(adapter / name)) with_tokenizer = adapter;
    }
  }
  TextSource source = read_tokenizer(with_tokenizer);
  read_generation(folder, source);
  for (const fs::path& adapter : adapters) read_generation(adapter, source);
  return source;
}

}  // namespace thimble::convert
