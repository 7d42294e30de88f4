#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/host/cache/entry.h"
#include "tools/host/cache/folders.h"
#include "tools/host/cache/hub_name.h"
#include "tools/host/cache/inventory.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/json.h"
#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

using CachedItems = std::vector<CachedItem>;

const char* kind_name(const CachedItem& item) {
  constexpr std::array kNames = {"model", "stale", "earlier", "download", "partial"};
  return kNames.at(static_cast<size_t>(item.kind));
}

uint64_t bytes_of_all(const CachedItems& items) {
  uint64_t bytes = 0;
  for (const CachedItem& item : items) bytes += item.bytes;
  return bytes;
}

void print_items_json(const char* key, const CachedItems& items) {
  Json list = Json::array();
  for (const CachedItem& item : items) {
    list.push_back({{"source", item.source},
                    {"kind", kind_name(item)},
                    {"bytes", item.bytes},
                    {"path", item.path.native()}});
  }
  print_json({{key, list}, {"bytes", bytes_of_all(items)}});
}

// Only a model that its source no longer names needs its path.
void print_items(const CachedItems& items) {
  for (const CachedItem& item : items) {
    const bool by_path = !item.is_download() && item.kind != CachedItem::Kind::model;
    print("{:<9}{:>10}  {}{}\n", kind_name(item), format_size(item.bytes), printable(item.source),
          by_path ? "  " + printable(item.path.native()) : "");
  }
}

bool is_named(const CachedItem& item, const std::string& name) {
  std::error_code absent;
  return item.source == canonical_source(name) ||
         std::filesystem::equivalent(item.path, name, absent) ||
         item.path.parent_path() == CacheEntry::of_source(name).folder();
}

struct Removal {
  std::vector<std::string> names;
  bool downloads = false;
  bool all = false;

  bool any() const { return all || downloads || !names.empty(); }

  // A name that matches nothing is refused before anything is removed.
  CachedItems choose() const {
    CachedItems items = list_cache();
    for (const std::string& name : names) {
      if (std::ranges::none_of(items, [&](const CachedItem& one) { return is_named(one, name); }))
        fail("the cache has nothing of {}; `thimble models` lists what it has", name);
    }
    std::erase_if(items, [&](const CachedItem& item) {
      return !all && !(downloads && item.is_download()) &&
             std::ranges::none_of(names, [&](const auto& name) { return is_named(item, name); });
    });
    return items;
  }
};

// Those that are in use stay, and leave the list. It returns the reason for the last of them.
std::optional<Failure> remove_items(CachedItems& items) {
  std::optional<Failure> refusal;
  for (CachedItem& item : std::exchange(items, {})) {
    try {
      remove_cached(item);
      items.push_back(std::move(item));
    } catch (const Failure& failure) {
      refusal = failure;
    }
  }
  remove_abandoned();
  return refusal;
}

void add_to_cache(const std::string& name, bool update, bool json) {
  const std::string path = update ? update_model(name) : resolve_model(name);
  if (path == name)
    fail("{} is no hub name, GGUF file or checkpoint's folder{}", name, suggest_hub_name(name));
  json ? print_json({{"source", canonical_source(name)}, {"path", path}}) : print(path + "\n");
}

}  // namespace

void models(CommandLine& line) {
  std::optional<std::string> added;
  std::optional<std::string> updated;
  Removal removal;
  bool json = false;
  line.json(json);
  line.text("--add", "SOURCE", added, "Convert it now unless it is cached, and print its path");
  line.text("--update", "SOURCE", updated,
            "Ask the hub for its latest files, and convert it again.\n"
            "An earlier model stays, for the sessions that were saved with it");
  line.list("--remove", "SOURCE", removal.names,
            "Remove its models and downloads, or the one model with this path;\nmay be repeated");
  line.flag("--remove-downloads", removal.downloads, "Remove all downloads. The models still run");
  line.flag("--remove-all", removal.all, "Remove all models and downloads");
  line.exclusive("--add", {"--update", "--remove", "--remove-downloads", "--remove-all"});
  line.exclusive("--update", {"--remove", "--remove-downloads", "--remove-all"});
  line.parse(
      "  thimble models\n"
      "  thimble models --add hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  thimble models --remove hf:HuggingFaceTB/SmolLM2-135M-Instruct");
  if (added || updated) return add_to_cache(added ? *added : *updated, !added, json);

  CachedItems items = removal.any() ? removal.choose() : list_cache();
  const std::optional<Failure> refusal = removal.any() ? remove_items(items) : std::nullopt;
  json ? print_items_json(removal.any() ? "removed" : "items", items) : print_items(items);
  if (refusal) throw Failure(*refusal);
  if (json) return;
  note("{} {} {}", format_size(bytes_of_all(items)), removal.any() ? "removed from" : "in",
       conversions_root().parent_path().native());
}

}  // namespace thimble::host::cli
