#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "thimble/thimble.hpp"
#include "tools/host/memory.h"
#include "tools/host/model/options.h"
#include "tools/host/model/stream.h"

namespace thimble::host {

// An open model file. Everything here throws a Failure that says what to do.
struct ModelFile {
  explicit ModelFile(std::string file_path);  // As resolve_model() gives it.

  // As check, for a call that read this file.
  void check_file(const thimble_status& status) const;

  void require_text() const;
  void require_encoder() const;

  // A geometry model, and no other, needs a view. It says so if the machine has cut the cache.
  thimble_plan plan(const ModelOptions& options, const thimble_view* view = nullptr) const;
  // Says nothing, and gives nothing where plan() would fail for the options' sake.
  std::optional<thimble_plan> try_plan(const ModelOptions& options) const;
  bool fits_machine(const ModelOptions& options) const {
    return plan(options).arena_bytes <= unclaimed_bytes();
  }

  std::vector<thimble_tensor_info> tensors() const;

  std::string path;  // For messages. That of a model in the user's cache is its source's name.
  std::string cached_path;  // Empty unless it is such a model.
  api::File file;
  thimble_model_info shape;  // Its strings lie in the file, as the tensors' names do.
};

// The options as the library takes them, with their draft model open. It borrows the options.
class ModelConfig {
 public:
  explicit ModelConfig(const ModelOptions& options);

  const thimble_config& get() const { return config_; }

  // As check, for a call that read both models. It blames the one that is at fault.
  void check_against(const ModelFile& model, const thimble_status& status) const;

  uint64_t draft_file_bytes() const { return draft_ ? draft_->file.bytes() : 0; }

 private:
  thimble_config config_;
  std::optional<ModelFile> draft_;
};

// A model loaded into its arena, with one session: from the store, if the options ask for one. A
// server opens its own instead.
class Model {
 public:
  explicit Model(const ModelOptions& options);

  // Starts a new stream, with the options' pins.
  void restart();
  void apply_pins();
  void hold_to_schema();  // The options'. A new model's session is held already.

  // Before any picture or frame. It refuses a model that takes only text.
  void enable_images();

  // Each steps until the session is idle. Ctrl-C stops neither.
  void finish_work();
  void abandon_work();

  // Needs a store. The session's next steps unpark it.
  void park(thimble_park_level level);

  // As check, for a call that pins: the library counts only the cache, so this adds the budget.
  void check_pinned(const thimble_status& status, std::string_view subject = {}) const;

  std::vector<uint32_t> tokenize(std::string_view text);
  std::string_view token_text(uint32_t token) const;
  thimble_cache_stats cache_stats(uint32_t layer = THIMBLE_ALL_LAYERS) const {
    return statistics_of<thimble_cache_stats>(session_, layer);
  }
  auto session_stats() const { return statistics_of<thimble_session_stats>(session_); }
  auto frame_stats() const { return statistics_of<thimble_frame_stats>(session_); }
  auto store_stats() { return statistics_of<thimble_store_stats>(runtime_); }
  uint64_t frames_given() const { return frame_stats().frames + frame_stats().skipped_frames; }
  uint64_t position() const { return session_stats().position; }

  api::Runtime& runtime() { return runtime_; }
  const api::Runtime& runtime() const { return runtime_; }
  api::Session& session() { return session_; }
  const api::Session& session() const { return session_; }
  const ModelOptions& options() const { return options_; }
  const std::string& name() const { return name_; }
  const thimble_model_info& shape() const { return file_.shape; }  // Its strings are null.
  bool has_chat_format() const { return has_chat_format_; }
  bool has_schema() const { return !options_.schema.empty(); }
  const thimble_plan& plan() const { return plan_; }
  uint64_t file_bytes() const { return file_bytes_; }
  uint64_t arena_bytes() const { return arena_->span().size(); }

 private:
  ModelFile file_;
  ModelOptions options_;
  std::optional<ModelConfig> config_;  // Kept only while the runtime borrows the draft model.
  std::optional<Block> arena_;
  api::Runtime runtime_;
  api::Session session_;
  std::string name_;
  bool has_chat_format_;
  uint64_t file_bytes_;
  thimble_plan plan_;
};

}  // namespace thimble::host
