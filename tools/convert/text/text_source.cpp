#include "tools/convert/text/text_source.h"

#include "tools/convert/failure.h"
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

void add_configured_stops(const fs::path& file, std::set<uint64_t>& stops) {
  const json config = read_json_if_present(file);
  for (const json& id : member(config, "eos_token_id")) {  // One number iterates as a list of one.
    if (!id.is_number_integer()) {
      fail("{} has an eos_token_id that is not a token id: {}", file.string(), excerpt(id));
    }
    if (id.is_number_unsigned()) stops.insert(id.get<uint64_t>());
  }
}

}  // namespace

TextSource read_text_source(const fs::path& folder) {
  const fs::path file = folder / "tokenizer.json";
  if (!fs::exists(file) &&
      (fs::exists(folder / "tokenizer.model") || fs::exists(folder / "merges.txt"))) {
    fail(
        "{} has its tokenizer only in an older form; load it with transformers' AutoTokenizer, "
        "whose save_pretrained writes tokenizer.json",
        folder.string());
  }
  const json config = read_json_if_present(folder / "tokenizer_config.json");
  const json special = read_json_if_present(folder / "special_tokens_map.json");
  const auto token = [&](const char* key) {
    return configured_token(config.contains(key) ? config : special, key);
  };
  TextSource source = {file.string(), read_json(file), token("bos_token"), token("eos_token"),
                       find_chat_template(folder, config)};
  for (const char* name : {"config.json", "generation_config.json"}) {
    add_configured_stops(folder / name, source.stop_tokens);
  }
  return source;
}

}  // namespace thimble::convert
