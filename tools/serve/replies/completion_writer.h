#pragma once

#include <string>

#include "tools/serve/replies/writer.h"

namespace thimble::host::serve {

// For /v1/chat/completions and /v1/completions. A reply that is not streamed comes in one piece.
class CompletionWriter final : public Writer {
 public:
  CompletionWriter(const Request& request, const Model& model);

  void begin_choice() override;
  void add(const Piece& piece) override;
  void end_choice(std::span<const chat::ToolCall> calls, bool cut, const Usage& usage) override;
  void end(const Usage& usage) override;
  void fail(const ApiError& error) override;
  uint32_t kept_copies() const override { return request_.stream ? 0 : 1; }

 private:
  std::string prompt_text() const;
  Json logprobs_of(const Piece& piece);
  Json message_of(const Piece& piece) const;
  Json choice_of(Json content, Json logprobs = nullptr) const;
  Json envelope(Json choices, const Usage* usage) const;
  void write_chunk(Json choice, const Usage* usage = nullptr);
  void write_deltas(const Piece& piece);

  const Request& request_;
  const Model& model_;
  const bool chat_;
  const std::string id_;
  const int64_t created_unix_seconds_;
  uint64_t text_offset_ = 0;
  Json choices_ = Json::array();  // If they are not streamed.
};

}  // namespace thimble::host::serve
