// The flags that every command which plans or runs a model shares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "thimble/thimble.hpp"
#include "tools/host/flags/command_line.h"
#include "tools/host/model/compiled_schema.h"

namespace thimble::host {

// The cache that the library gives a store, unless it is told a size.
inline constexpr uint64_t kLibraryStoreBytes = 512 << 20;

struct Pin {
  uint64_t first_position;
  uint32_t tokens;
};

struct ModelOptions {
  std::string path;
  thimble_config settings = api::defaults<thimble_config>();  // Without its pointers.
  std::string kernels;
  std::string draft_path;  // Of a draft model, or empty.
  std::vector<float> layer_shares;
  std::vector<Pin> pins;
  std::string schema;  // The text of one that has been checked, or empty.
  bool lenient_schema = false;
  bool takes_frames = false;
  bool serves = false;
  // If the count of sessions was chosen for the user. A budget would have it chosen again.
  std::optional<uint64_t> least_budget_bytes;
  // Of a server, whose sizes follow the model. None with a denser cache would get more.
  std::optional<thimble_config> roomiest_settings;

  // Declares MODEL, and the flags for memory, the cache and the processor.
  void declare(CommandLine& line);
  void declare_pins(CommandLine& line);
  void declare_schema(CommandLine& line);
  void declare_schema_room(CommandLine& line);  // After declare_schema, if both are used.
  void declare_question_room(CommandLine& line);
  void declare_sessions(CommandLine& line);
  void declare_drafts(CommandLine& line, bool by_default = true);

  // A server has a store, and room for any request's schema.
  void plan_to_serve();

  ReplySchema reply_schema() const { return {schema, !lenient_schema}; }
  bool has_size() const { return settings.budget_bytes > 0 || settings.cache_bytes > 0; }

  void drop_drafts() {
    settings.draft_tokens = 0;
    draft_path.clear();
  }

  // Points into this object. It lacks the draft model, which a ModelConfig opens.
  thimble_config config() const;
};

// Nothing is computed, so the smallest runtime will do.
ModelOptions for_tokenizing(std::string path);

}  // namespace thimble::host
