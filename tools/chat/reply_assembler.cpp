#include "tools/chat/reply_assembler.h"

#include <random>
#include <utility>

namespace thimble::host::chat {
namespace {

// Mistral's templates refuse any id but one of nine letters and digits.
std::string draw_call_id() {
  constexpr std::string_view kCharacters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::random_device random;
  std::string id(9, '\0');
  for (char& character : id) character = kCharacters[random() % kCharacters.size()];
  return id;
}

}  // namespace

void append_deltas(const thimble_event& event, std::vector<CallDelta>& deltas) {
  for (const thimble_call_delta& more : std::span(event.calls, event.call_count)) {
    if (deltas.empty() || deltas.back().index != more.index)
      deltas.push_back({.index = more.index, .name = more.starts ? more.name : ""});
    deltas.back().arguments += std::string_view(more.arguments, more.arguments_bytes);
    deltas.back().ends = more.ends;
  }
}

Json to_json(const ToolCall& call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

ReplyDelta ReplyAssembler::push(std::string_view text, std::span<const CallDelta> calls,
                                bool last) {
  // No text follows a call, so none may be held back past it.
  auto [reasoning, answer] = splitter_.push(text, last || !calls.empty());
  for (const CallDelta& delta : calls) {
    if (delta.index == calls_.size()) calls_.push_back({draw_call_id(), delta.name});
    ToolCall& call = calls_.at(delta.index);
    call.arguments += delta.arguments;
    call.whole = delta.ends;
  }
  return {std::move(reasoning), std::move(answer), {calls.begin(), calls.end()}};
}

ReplyDelta ReplyAssembler::push(const thimble_event& event) {
  std::vector<CallDelta> calls;
  append_deltas(event, calls);
  return push({event.text, event.text_bytes}, calls, event.state == THIMBLE_STATE_IDLE);
}

}  // namespace thimble::host::chat
