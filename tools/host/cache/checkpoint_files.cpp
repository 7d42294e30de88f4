#include "tools/host/cache/checkpoint_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "tools/host/cache/folders.h"
#include "tools/host/values.h"

namespace thimble::host {

namespace fs = std::filesystem;

bool is_checkpoint_file(const fs::path& file) {
  // Not any JSON, since a trainer's state or a user's own chat may lie there too.
  static constexpr auto kEndings = std::to_array<std::string_view>(
      {".safetensors", ".safetensors.index.json", ".gguf", ".jinja", "config.json",
       "tokenizer.json", "tokenizer.model", "merges.txt", "special_tokens_map.json",
       "added_tokens.json", "chat_template.json"});
  return std::ranges::any_of(
      kEndings, [&](std::string_view ending) { return file.native().ends_with(ending); });
}

std::vector<std::string> gguf_parts(const std::string& first) {
  constexpr std::string_view kFirst = "-00001-of-";
  const size_t mark = first.rfind(kFirst);
  if (mark == first.npos) return {first};
  const std::string ending = first.substr(mark + kFirst.size());
  const uint16_t count = number_from<uint16_t>(ending.substr(0, ending.find('.'))).value_or(1);
  std::vector<std::string> parts = {first};
  for (uint32_t part = 2; part <= count; ++part)
    parts.push_back(fmt::format("{}-{:05}-of-{}", first.substr(0, mark), part, ending));
  return parts;
}

bool is_gguf_model(const fs::path& path) {
  const std::string name = path.filename();
  const auto has = [&name](const char* part) { return name.find(part) != name.npos; };
  return name.ends_with(".gguf") && !name.starts_with('.') && !has("mmproj") &&
         (!has("-of-0") || has("-00001-of-"));
}

std::vector<fs::path> checkpoint_files(std::span<const fs::path> sources) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& source : sources) {
    if (!fs::is_directory(source, absent)) {
      for (const std::string& part : gguf_parts(source)) files.emplace_back(part);
      continue;
    }
    for (const fs::path& folder : {source, source / kTemplateFolder})
      std::ranges::copy_if(list_folder(folder), std::back_inserter(files), is_checkpoint_file);
    // In Hugging Face's cache, it names the snapshot.
    if (fs::exists(source / "refs/main", absent)) files.push_back(source / "refs/main");
  }
  return files;
}

}  // namespace thimble::host
