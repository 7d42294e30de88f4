// One prompt and its reply. It owns all that the library borrows for them.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "tools/chat/options.h"
#include "tools/cli/common/reply.h"
#include "tools/host/model/reply_options.h"

namespace thimble::host::python {

// A file's name, a file's bytes, or rows of pixels with no padding.
struct GivenPicture {
  std::string path;
  std::vector<uint8_t> bytes;
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t channels = 0;  // Zero unless the bytes are pixels.

  // The result points into this or the loader. Throws a Failure.
  thimble_image borrow(PictureLoader& loader, bool on_demand);
};

struct Request {
  enum class Kind : uint8_t { chat, text, question, frame_question };

  Kind kind = Kind::chat;
  // For a chat, a JSON object of `messages`, `system`, `tools`, `tool_choice` and `parallel_calls`.
  std::string body;
  std::vector<GivenPicture> pictures;  // They come before the last message.
  bool no_tiles = false;
  std::string schema;
  bool lenient_schema = false;
  std::vector<std::string> flags;  // Of the sampling and the template.
};

// The lists of tools that a conversation's model has been shown, by their hashes.
class ToolListings {
 public:
  void add(uint64_t position, uint32_t tools) { listings_.push_back({position, tools}); }
  // Drops those that have been taken back, in a conversation that now has this length.
  uint32_t latest_before(uint64_t position);

 private:
  struct Listing {
    uint64_t position;
    uint32_t tools;
  };
  std::vector<Listing> listings_;
};

// Only cancel() may be called without the model's lock.
class Turn {
 public:
  explicit Turn(Request request) : request_(std::move(request)) {}

  // Queues the work on an idle session. If it throws a Failure, the conversation is as it was.
  void start(Model& model, const chat::Composer& composer, const ReplyOptions& defaults,
             ToolListings& listings);
  // It throws nothing: a failure ends the turn, and is kept for its owner.
  void step(Model& model);
  void cancel() { cancelled_ = true; }

  bool done() const { return done_; }
  bool has_unread() const { return !unread_.answer.empty() || !unread_.reasoning.empty(); }
  chat::ReplyDelta take_unread();  // Once all is taken, it throws any failure.
  Json report() const;

 private:
  void parse_flags(const chat::Composer& composer, const ReplyOptions& defaults);
  void compose_chat(Model& model, const chat::Composer& composer, ToolListings& listings);
  void hold_reply(Model& model, const chat::Composer& composer);
  api::Status queue_prompt(api::Session& session);
  void record(const thimble_event& event, double seconds);
  void finish(Model& model, int32_t reason);
  void forget_message(Model& model) const;

  Request request_;
  ReplyOptions sampling_;
  chat::TemplateOptions template_options_;
  Json body_;
  thimble_text text_{};
  PictureLoader pictures_;
  std::vector<chat::Message> messages_;
  chat::ToolUse tools_;
  chat::Composition composed_;
  std::optional<chat::ReplyAssembler> assembler_;

  thimble_session_stats before_{};
  cli::Reply reply_;
  chat::ReplyDelta unread_;
  std::exception_ptr failure_;
  bool done_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace thimble::host::python
