#include "tools/serve/replies/response_writer.h"

#include <fmt/format.h>

#include <ctime>

#include "tools/serve/replies/logprobs.h"

namespace thimble::host::serve {

struct ResponseWriter::ItemShape {
  const char* type;
  const char* id_prefix;
  const char* text_event;
  // A call has no parts. Any other item has one.
  const char* parts_key = nullptr;
  const char* part_type = nullptr;
  const char* part_event = nullptr;
};

namespace {

using ItemShape = ResponseWriter::ItemShape;

constexpr ItemShape kMessage = {"message", "msg_",        "output_text",
                                "content", "output_text", "content_part"};
constexpr ItemShape kReasoning = {"reasoning",      "rs_",         "reasoning_text", "content",
                                  "reasoning_text", "content_part"};
// A client that asks for a summary shows nothing else, so it gets all the reasoning there.
constexpr ItemShape kSummary = {"reasoning", "rs_",          "reasoning_summary_text",
                                "summary",   "summary_text", "reasoning_summary_part"};
constexpr ItemShape kCall = {"function_call", "fc_", "function_call_arguments"};

constexpr std::string_view kInProgress = "in_progress";
constexpr std::string_view kCompleted = "completed";
constexpr std::string_view kIncomplete = "incomplete";

Json response_usage(const Usage& usage) {
  Json report = {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.reply_tokens},
      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.reply_tokens}};
  usage.add_own_counts(report);
  return report;
}

}  // namespace

ResponseWriter::ResponseWriter(const Request& request, const Model& model)
    : request_(request),
      model_(model),
      id_(draw_id("resp_")),
      created_unix_seconds_(std::time(nullptr)) {}

Json ResponseWriter::part_of(const Item& item) const {
  Json part = {{"type", item.shape->part_type}, {"text", item.text}};
  if (item.shape != &kMessage) return part;
  part["annotations"] = Json::array();
  part["logprobs"] = item.status == kInProgress ? Json::array() : logprobs_;
  return part;
}

Json ResponseWriter::item_of(const Item& item) const {
  const ItemShape& shape = *item.shape;
  Json object = {{"id", item.id}, {"type", shape.type}, {"status", item.status}};
  if (&shape == &kCall) {
    object.update({{"call_id", item.call_id}, {"name", item.name}, {"arguments", item.text}});
    return object;
  }
  if (&shape == &kMessage) object["role"] = "assistant";
  if (&shape == &kReasoning) object["summary"] = Json::array();
  Json& parts = object[shape.parts_key] = Json::array();
  if (item.status != kInProgress) parts.push_back(part_of(item));
  return object;
}

std::string ResponseWriter::document(std::string_view status, const Usage* usage,
                                     const Json& error) const {
  Json response = {
      {"id", id_},
      {"object", "response"},
      {"created_at", created_unix_seconds_},
      {"completed_at", status == kCompleted ? Json(std::time(nullptr)) : Json()},
      {"model", model_.name()},
      {"status", status},
      {"error", error},
      {"incomplete_details", cut_ ? Json{{"reason", "max_output_tokens"}} : Json()},
      {"usage", usage != nullptr ? response_usage(*usage) : Json()},
      {"output", Json::array()},
  };
  for (const Item& item : items_) {
    // A call that was cut is left out, so that every call parses. A stream has shown it already.
    if (request_.stream || item.shape != &kCall || item.status == kCompleted)
      response["output"].push_back(item_of(item));
  }
  std::string text = request_.stream ? to_ascii(response) : to_text(response);
  text.back() = ',';
  return std::move(text) + request_.echoed_fields + '}';
}

void ResponseWriter::send(std::string_view type, std::string_view members) {
  const std::string name = fmt::format("response.{}", type);
  write_event(fmt::format(R"({{"type":"{}","sequence_number":{},{}}})", name, events_++, members),
              name);
}

void ResponseWriter::send_document(std::string_view type, std::string_view document) {
  send(type, fmt::format(R"("response":{})", document));
}

void ResponseWriter::send_item(std::string_view stage) {
  send(fmt::format("output_item.{}", stage),
       fmt::format(R"("output_index":{},"item":{})", items_.size() - 1,
                   to_ascii(item_of(items_.back()))));
}

void ResponseWriter::send_within_item(const char* subject, const char* stage, const Json& fields) {
  const Item& item = items_.back();
  std::string members =
      fmt::format(R"("item_id":"{}","output_index":{})", item.id, items_.size() - 1);
  if (item.shape != &kCall) members += fmt::format(R"(,"{}_index":0)", item.shape->parts_key);
  for (auto field = fields.begin(); field != fields.end(); ++field)
    members += fmt::format(R"(,"{}":{})", field.key(), to_ascii(*field));
  send(fmt::format("{}.{}", subject, stage), members);
}

bool ResponseWriter::has_open_item() const {
  return !items_.empty() && items_.back().status == kInProgress;
}

void ResponseWriter::open(const ItemShape& shape, const chat::ToolCall& call) {
  close(kCompleted);
  items_.push_back({&shape, draw_id(shape.id_prefix), kInProgress, call.id, call.name});
  if (!request_.stream) return;
  send_item("added");
  if (&shape != &kCall)
    send_within_item(shape.part_event, "added", {{"part", part_of(items_.back())}});
}

void ResponseWriter::extend(const std::string& text) {
  Item& item = items_.back();
  item.text += text;
  if (!request_.stream || text.empty()) return;
  Json fields = {{"delta", text}};
  if (item.shape == &kMessage) {
    Json& logprobs = fields["logprobs"] = Json::array();
    while (sent_logprobs_ < logprobs_.size()) logprobs.push_back(logprobs_[sent_logprobs_++]);
  }
  send_within_item(item.shape->text_event, "delta", fields);
}

void ResponseWriter::add_text(const ItemShape& shape, const std::string& text) {
  if (text.empty()) return;
  if (!has_open_item() || items_.back().shape != &shape) open(shape);
  extend(text);
}

void ResponseWriter::close(std::string_view status) {
  if (!has_open_item()) return;
  Item& item = items_.back();
  const ItemShape& shape = *item.shape;
  item.status = status;
  if (!request_.stream) return;
  if (&shape != &kCall) {
    Json fields = {{"text", item.text}};
    if (&shape == &kMessage) fields["logprobs"] = logprobs_;
    send_within_item(shape.text_event, "done", fields);
    send_within_item(shape.part_event, "done", {{"part", part_of(item)}});
  } else if (status == kCompleted) {  // On this event, clients run the call.
    send_within_item(shape.text_event, "done", {{"name", item.name}, {"arguments", item.text}});
  }
  send_item("done");
}

void ResponseWriter::begin_choice() {
  if (!request_.stream) return;
  const std::string opening = document(kInProgress, nullptr);
  send_document("created", opening);
  send_document(kInProgress, opening);
}

void ResponseWriter::add(const Piece& piece) {
  append_logprob_entries(piece.logprobs, model_, logprobs_);
  add_text(request_.summarizes_reasoning ? kSummary : kReasoning, piece.delta.reasoning);
  add_text(kMessage, piece.delta.answer);
  for (const chat::CallDelta& delta : piece.delta.calls) {
    if (!delta.name.empty()) open(kCall, piece.calls[delta.index]);
    extend(delta.arguments);
    if (delta.ends) close(kCompleted);
  }
}

void ResponseWriter::end_choice(std::span<const chat::ToolCall> /*calls*/, bool cut,
                                const Usage& /*usage*/) {
  cut_ = cut;
  if (items_.empty()) open(kMessage);
  close(cut ? kIncomplete : kCompleted);
}

void ResponseWriter::end(const Usage& usage) {
  const std::string_view status = cut_ ? kIncomplete : kCompleted;
  if (!request_.stream) return write(document(status, &usage));
  send_document(status, document(status, &usage));
}

void ResponseWriter::fail(const ApiError& error) {
  logprobs_.clear();  // There may be no memory to repeat them.
  close(kIncomplete);
  const Json report = {{"code", error.status() >= 500 ? "server_error" : "invalid_prompt"},
                       {"message", error.what()}};
  send_document("failed", document("failed", nullptr, report));
}

}  // namespace thimble::host::serve
