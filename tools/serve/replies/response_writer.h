#pragma once

#include <string>
#include <vector>

#include "tools/serve/replies/writer.h"

namespace thimble::host::serve {

// For /v1/responses, whose one reply is a list of items: its reasoning, its message and its calls.
class ResponseWriter final : public Writer {
 public:
  ResponseWriter(const Request& request, const Model& model);

  void begin_choice() override;
  void add(const Piece& piece) override;
  void end_choice(std::span<const chat::ToolCall> calls, bool cut, const Usage& usage) override;
  void end(const Usage& usage) override;
  void fail(const ApiError& error) override;
  // A stream's last events each repeat the reply.
  uint32_t kept_copies() const override { return request_.stream ? 3 : 1; }

  struct ItemShape;

 private:
  struct Item {
    const ItemShape* shape;
    std::string id;
    std::string_view status;
    std::string call_id;
    std::string name;
    std::string text;  // Of a call, its arguments.
  };

  bool has_open_item() const;
  void open(const ItemShape& shape, const chat::ToolCall& call = {});
  void extend(const std::string& text);
  void add_text(const ItemShape& shape, const std::string& text);
  void close(std::string_view status);

  Json part_of(const Item& item) const;
  Json item_of(const Item& item) const;
  std::string document(std::string_view status, const Usage* usage,
                       const Json& error = nullptr) const;

  // Each writes one event. The last two are about the last item.
  void send(std::string_view type, std::string_view members);
  void send_document(std::string_view type, std::string_view document);
  void send_item(std::string_view stage);
  void send_within_item(const char* subject, const char* stage, const Json& fields);

  const Request& request_;
  const Model& model_;
  const std::string id_;
  const int64_t created_unix_seconds_;
  std::vector<Item> items_;  // Only the last can be in progress.
  Json logprobs_ = Json::array();
  size_t sent_logprobs_ = 0;
  uint64_t events_ = 0;
  bool cut_ = false;
};

}  // namespace thimble::host::serve
