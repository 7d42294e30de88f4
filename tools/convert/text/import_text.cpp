#include "tools/convert/text/import_text.h"

#include <fmt/core.h>

#include <optional>
#include <set>
#include <stdexcept>

#include "format/text_tables.h"
#include "tools/convert/text/chat_formats.h"
#include "tools/convert/text/image_format.h"
#include "tools/convert/text/import_tokenizer.h"
#include "tools/convert/text/json_file.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

json read_json_if_present(const fs::path& path) {
  return fs::exists(path) ? read_json(path) : json::object();
}

// Configs give a token as its spelling, or as an object that holds it. Empty if there is none.
std::string configured_token(const json& config, std::string_view key) {
  const json& entry = member(config, key);
  const json& spelling = entry.is_object() ? member(entry, "content") : entry;
  return spelling.is_string() ? spelling.get<std::string>() : "";
}

// As in transformers, a file of its own overrides the config.
std::optional<std::string> find_chat_template(const fs::path& folder, const json& config) {
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file)) {
    return read_text_file(file);
  }
  const json processors = read_json_if_present(folder / "chat_template.json");
  const json& entry =
      member(processors.contains("chat_template") ? processors : config, "chat_template");
  if (entry.is_null()) return std::nullopt;
  if (entry.is_string()) return entry.get<std::string>();
  for (const json& named : entry) {
    const json& source = member(named, "template");
    if (member(named, "name") == "default" && source.is_string()) return source.get<std::string>();
  }
  return entry.dump();  // No format matches this, so the warning will show it.
}

std::unique_ptr<schema::ChatFormatT> import_chat(const fs::path& folder, const json& config,
                                                 const ImportedTokenizer& tokenizer,
                                                 bool pictures) {
  const std::optional<std::string> source = find_chat_template(folder, config);
  if (!source && pictures) {
    throw std::runtime_error(fmt::format(
        "{} has no chat template, which pictures need; download it again", folder.string()));
  }
  if (!source) return nullptr;
  auto chat = recognize_chat_format(*source, {.bos = configured_token(config, "bos_token"),
                                              .eos = configured_token(config, "eos_token"),
                                              .control_ids = tokenizer.control_ids});
  if (pictures && (!chat || chat->user->picture_opening.empty())) {
    throw std::runtime_error(fmt::format(
        "Thimble cannot place pictures in the chat template {}; it knows only SmolVLM's",
        excerpt(*source)));
  }
  if (!chat) {
    fmt::print(stderr,
               "warning: unknown chat template {}; the model will take only raw prompts (--raw)\n",
               excerpt(*source));
  }
  return chat;
}

// Stopping on an id that the model cannot produce is harmless, so such ids are left out.
void add_configured_stops(const fs::path& file, uint32_t vocabulary, std::set<uint32_t>& stops) {
  const json config = read_json_if_present(file);
  for (const json& id : member(config, "eos_token_id")) {  // One number iterates as a list of one.
    if (!id.is_number_integer()) {
      throw std::runtime_error(fmt::format("{} has an eos_token_id that is not a token id: {}",
                                           file.string(), excerpt(id)));
    }
    if (id.is_number_unsigned() && id.get<uint64_t>() < vocabulary)
      stops.insert(id.get<uint32_t>());
  }
}

void add_end_of_turn(const schema::ChatFormatT& chat, std::set<uint32_t>& stops) {
  for (const uint32_t symbol : chat.assistant->closing) {
    if (symbol < kFirstMarkupToken) continue;
    stops.insert(symbol - kFirstMarkupToken);
    return;
  }
}

// Returns the control tokens.
TokenIds import_tables(const fs::path& folder, uint32_t vocabulary, bool pictures,
                       schema::ModelT& model) {
  ImportedTokenizer tokenizer = import_tokenizer(folder / "tokenizer.json", vocabulary);
  const json config = read_json_if_present(folder / "tokenizer_config.json");
  model.chat = import_chat(folder, config, tokenizer, pictures);
  model.tokenizer = std::move(tokenizer.tables);

  std::set<uint32_t> stops;
  add_configured_stops(folder / "config.json", vocabulary, stops);
  add_configured_stops(folder / "generation_config.json", vocabulary, stops);
  if (const auto eos = tokenizer.ids.find(configured_token(config, "eos_token"));
      eos != tokenizer.ids.end()) {
    stops.insert(eos->second);
  }
  if (model.chat) add_end_of_turn(*model.chat, stops);
  model.stop_tokens.assign(stops.begin(), stops.end());
  return std::move(tokenizer.control_ids);
}

}  // namespace

void import_text(const fs::path& folder, uint32_t vocabulary, schema::ModelT& model) {
  import_tables(folder, vocabulary, false, model);
}

std::unique_ptr<schema::ImageFormatT> import_text_with_pictures(const fs::path& folder,
                                                                uint32_t vocabulary,
                                                                uint32_t grid_tiles,
                                                                schema::ModelT& model) {
  return make_image_format(grid_tiles, import_tables(folder, vocabulary, true, model));
}

}  // namespace thimble::convert
