#include "tools/serve/replies/completion_writer.h"

#include <ctime>

#include "tools/serve/replies/logprobs.h"

namespace thimble::host::serve {
namespace {

Json completion_usage(const Usage& usage) {
  Json report = {{"prompt_tokens", usage.prompt_tokens},
                 {"completion_tokens", usage.reply_tokens},
                 {"total_tokens", usage.prompt_tokens + usage.reply_tokens},
                 {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
  if (usage.reasoning_tokens > 0)
    report["completion_tokens_details"]["reasoning_tokens"] = usage.reasoning_tokens;
  usage.add_own_counts(report);
  return report;
}

// Clients join every string that they are sent, so a call is named only once.
Json call_delta(const chat::CallDelta& delta, const chat::ToolCall& call) {
  Json entry = delta.name.empty() ? Json::object() : chat::to_json({call.id, call.name});
  entry["index"] = delta.index;
  entry["function"]["arguments"] = delta.arguments;
  return {{"tool_calls", Json::array({std::move(entry)})}};
}

}  // namespace

CompletionWriter::CompletionWriter(const Request& request, const Model& model)
    : request_(request),
      model_(model),
      chat_(request.endpoint == Endpoint::chat),
      id_(draw_id(chat_ ? "chatcmpl-" : "cmpl-")),
      created_unix_seconds_(std::time(nullptr)) {}

std::string CompletionWriter::prompt_text() const {
  std::string text = request_.text;
  for (const uint32_t token : request_.tokens) text += model_.token_text(token);
  return text;
}

Json CompletionWriter::logprobs_of(const Piece& piece) {
  if (!request_.reply.top_logprobs) return nullptr;
  if (!chat_) return logprob_columns(piece.logprobs, model_, text_offset_);
  Json logprobs = {{"content", Json::array()}, {"refusal", nullptr}};
  append_logprob_entries(piece.logprobs, model_, logprobs["content"]);
  return logprobs;
}

// A call that was cut is left out, so that every call parses.
Json CompletionWriter::message_of(const Piece& piece) const {
  const auto& [reasoning, answer, deltas] = piece.delta;
  if (!chat_) return request_.echoes_prompt ? prompt_text() + answer : answer;
  Json message = {{"role", "assistant"}, {"content", answer}, {"refusal", nullptr}};
  if (!reasoning.empty()) message["reasoning_content"] = reasoning;
  for (const chat::ToolCall& call : piece.calls) {
    if (call.whole) message["tool_calls"].push_back(chat::to_json(call));
  }
  if (answer.empty() && message.contains("tool_calls")) message["content"] = nullptr;
  return message;
}

// An object that grows copies all that it holds, so what is large goes in last.
Json CompletionWriter::choice_of(Json content, Json logprobs) const {
  const char* key = !chat_ ? "text" : request_.stream ? "delta" : "message";
  Json choice = {{"index", request_.choice},
                 {key, nullptr},
                 {"logprobs", nullptr},
                 {"finish_reason", nullptr}};
  choice[key] = std::move(content);
  choice["logprobs"] = std::move(logprobs);
  return choice;
}

Json CompletionWriter::envelope(Json choices, const Usage* usage) const {
  const char* chat_object = request_.stream ? "chat.completion.chunk" : "chat.completion";
  Json document = {{"id", id_},
                   {"object", chat_ ? chat_object : "text_completion"},
                   {"created", created_unix_seconds_},
                   {"model", model_.name()},
                   {"choices", nullptr}};
  if (request_.stream_usage) document["usage"] = nullptr;
  if (usage != nullptr) document["usage"] = completion_usage(*usage);
  document["choices"] = std::move(choices);
  return document;
}

void CompletionWriter::write_chunk(Json choice, const Usage* usage) {
  Json choices = Json::array();
  choices.push_back(std::move(choice));
  write_event(to_ascii(envelope(std::move(choices), usage)));
}

// The logprobs go with the first of them.
void CompletionWriter::write_deltas(const Piece& piece) {
  const auto& [reasoning, answer, calls] = piece.delta;
  Json logprobs = piece.logprobs.empty() ? Json() : logprobs_of(piece);
  const auto write_delta = [&](Json delta) {
    write_chunk(choice_of(std::move(delta), std::exchange(logprobs, nullptr)));
  };
  if (!reasoning.empty()) write_delta({{"reasoning_content", reasoning}});
  if (!answer.empty()) write_delta(chat_ ? Json{{"content", answer}} : Json(answer));
  for (const chat::CallDelta& call : calls) {
    if (!call.name.empty() || !call.arguments.empty())
      write_delta(call_delta(call, piece.calls[call.index]));
  }
  if (!logprobs.is_null()) write_delta(chat_ ? Json::object() : Json(""));
}

void CompletionWriter::begin_choice() {
  if (!chat_ && request_.reply.top_logprobs) text_offset_ = count_characters(prompt_text());
  if (!request_.stream) return;
  if (chat_) write_chunk(choice_of({{"role", "assistant"}, {"content", ""}}));
  if (request_.echoes_prompt) write_chunk(choice_of(prompt_text()));
}

void CompletionWriter::add(const Piece& piece) {
  if (request_.stream) return write_deltas(piece);
  choices_.push_back(choice_of(message_of(piece), logprobs_of(piece)));
}

void CompletionWriter::end_choice(std::span<const chat::ToolCall> calls, bool cut,
                                  const Usage& usage) {
  const char* reason = cut ? "length" : calls.empty() ? "stop" : "tool_calls";
  if (!request_.stream) {
    choices_.back()["finish_reason"] = reason;
    return;
  }
  Json choice = choice_of(chat_ ? Json::object() : Json(""));
  choice["finish_reason"] = reason;
  // A client that did not ask for usage must still be able to learn of an eviction.
  const bool shows_usage = request_.is_last_choice() && usage.evicted_slots > 0;
  write_chunk(std::move(choice), shows_usage && !request_.stream_usage ? &usage : nullptr);
}

void CompletionWriter::end(const Usage& usage) {
  if (!request_.stream) return write(to_text(envelope(std::move(choices_), &usage)));
  if (request_.stream_usage) write_event(to_ascii(envelope(Json::array(), &usage)));
  write_event("[DONE]");
}

void CompletionWriter::fail(const ApiError& error) { write_event(error.json()); }

}  // namespace thimble::host::serve
