#include "tools/serve/http/response.h"

#include <fmt/format.h>

#include <ctime>
#include <random>

namespace thimble::host::serve {
namespace {

std::string random_id(bool chat) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", chat ? "chatcmpl" : "cmpl", random(), random(),
                     random());
}

Json choices_of(const char* key, Json content, const Json& finish_reason) {
  return Json::array({{{"index", 0},
                       {key, std::move(content)},
                       {"logprobs", nullptr},
                       {"finish_reason", finish_reason}}});
}

const char* finish_reason_of(const Outcome& outcome) { return outcome.cut ? "length" : "stop"; }

Json usage_of(const Outcome& outcome) {
  Json usage = {{"prompt_tokens", outcome.prompt_tokens},
                {"completion_tokens", outcome.reply_tokens},
                {"total_tokens", outcome.prompt_tokens + outcome.reply_tokens},
                {"prompt_tokens_details", {{"cached_tokens", outcome.cached_tokens}}},
                {"evicted_slots", outcome.evicted_slots}};
  outcome.drafts.add_to(usage);
  return usage;
}

// Some clients split a stream at Unicode's line breaks too, so events are in ASCII.
std::string as_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

}  // namespace

Response::Response(const Request& request, const std::string& model_name)
    : splitter_(request.composed.reply.splitter),
      chat_(request.endpoint == Endpoint::chat),
      streamed_(request.stream),
      stream_usage_(request.stream && request.stream_usage),
      model_name_(model_name),
      id_(random_id(chat_)),
      created_unix_seconds_(std::time(nullptr)) {}

Json Response::envelope(Json choices) const {
  const char* chat_object = streamed_ ? "chat.completion.chunk" : "chat.completion";
  Json document = {{"id", id_},
                   {"object", chat_ ? chat_object : "text_completion"},
                   {"created", created_unix_seconds_},
                   {"model", model_name_},
                   {"choices", std::move(choices)}};
  if (stream_usage_) document["usage"] = nullptr;
  return document;
}

std::string Response::whole(std::string_view text, const Outcome& outcome) const {
  const auto [reasoning, answer] = chat::ReplySplitter(splitter_).push(text, /*last=*/true);
  Json content = answer;
  if (chat_) content = {{"role", "assistant"}, {"content", answer}, {"refusal", nullptr}};
  if (!reasoning.empty()) content["reasoning_content"] = reasoning;
  Json document = envelope(
      choices_of(chat_ ? "message" : "text", std::move(content), finish_reason_of(outcome)));
  document["usage"] = usage_of(outcome);
  return to_text(document);
}

std::string Response::event(Json delta, const std::optional<Outcome>& outcome) const {
  Json document = envelope(choices_of(chat_ ? "delta" : "text", std::move(delta),
                                      outcome ? Json(finish_reason_of(*outcome)) : nullptr));
  // A client that did not ask for usage must still be able to learn of an eviction.
  if (outcome && outcome->evicted_slots > 0 && !stream_usage_)
    document["usage"] = usage_of(*outcome);
  return as_event(to_ascii(document));
}

std::string Response::opening_events() const {
  return chat_ ? event({{"role", "assistant"}, {"content", ""}}) : "";
}

std::string Response::events(const Progress& progress) {
  const auto [reasoning, answer] = splitter_.push(progress.text, progress.over());
  std::string events;
  if (!reasoning.empty()) events = event({{"reasoning_content", reasoning}});
  if (!answer.empty()) events += event(chat_ ? Json{{"content", answer}} : Json(answer));
  if (progress.error) return events + as_event(progress.error->json());
  if (!progress.outcome) return events;

  events += event(chat_ ? Json::object() : Json(""), progress.outcome);
  if (stream_usage_) {
    Json document = envelope(Json::array());
    document["usage"] = usage_of(*progress.outcome);
    events += as_event(to_ascii(document));
  }
  return events + as_event("[DONE]");
}

}  // namespace thimble::host::serve
