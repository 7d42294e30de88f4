// The prompt of `thimble run`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tools/chat/options.h"
#include "tools/host/files/input.h"
#include "tools/host/model/model.h"

namespace thimble::host::cli {

struct PromptOptions {
  std::optional<std::string> text;
  std::optional<std::string> system;
  std::string path;
  chat::ChatFileOptions chat_file;
  chat::TemplateOptions chat_template;
  ImageOptions images;
  bool raw = false;
  bool parses_special = false;

  void declare(CommandLine& line);
};

// Owns what the session borrows while it reads.
class Prompt {
 public:
  // One that is to be matched against a session has to be in memory. Any other streams.
  enum class Use { append, match };
  Prompt(const PromptOptions& options, const chat::Composer& composer, Use use);

  // Compiles any tools, with the schema. Returns the schema_bytes that the model then needs.
  uint32_t plan_tools(const ModelOptions& model);
  const chat::ToolUse& tools() const { return chat_.tools; }

  // Each returns how many tokens are reused. Lists of tools are known by their hashes.
  uint64_t append_to(Model& model, uint32_t saved_tools);
  uint64_t match_against(Model& model, int32_t reuse, uint32_t reply_tokens);

  const chat::ReplyStyle& reply_style() const { return composed_->reply; }  // After either.
  uint32_t listed_tools() const { return listed_tools_; }                   // Likewise.

  // Throws if a file or a picture could not be read while the session wanted it.
  void check();
  bool still_coming() const { return file_ && !file_->exhausted(); }

  // The file, and then the text.
  size_t read(std::span<char> out) noexcept;

 private:
  void compose_chat(Model& model, bool opens_stream);
  std::string read_head();

  const PromptOptions& options_;
  const chat::Composer& composer_;
  PictureLoader pictures_;
  Images images_;
  chat::ChatFile chat_;
  std::optional<Input> file_;
  std::string_view unread_;  // Of the text that follows the file.
  bool line_open_ = false;
  std::string held_;  // The two together, unless they stream.
  thimble_text text_{};
  thimble_prompt_part templated_text_{};
  std::optional<chat::Composition> composed_;
  std::shared_ptr<const chat::Constraint> constraint_;
  uint32_t listed_tools_ = 0;  // The latest that the model has been shown.
};

}  // namespace thimble::host::cli
