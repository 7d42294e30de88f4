// A request for a completion, in OpenAI's JSON.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "tools/chat/composer.h"
#include "tools/host/model/model.h"
#include "tools/serve/requests/api_error.h"
#include "tools/serve/requests/options.h"
#include "tools/serve/requests/request_memory.h"
#include "tools/serve/requests/scopes.h"

namespace thimble::host::serve {

constexpr float kLeastTopP = 1e-6F;  // To the library, zero is off.

enum class Endpoint : uint8_t { chat, text, responses };

struct RawPrompt {
  std::string text;
  std::vector<uint32_t> tokens;

  uint64_t bytes() const { return text.size() + kBytesPerToken * tokens.size(); }
};

// It may ask for several replies, or choices. It stands for one of them at a time.
struct Request {
  // Goes on to the next choice. False after the last.
  bool next_choice();
  bool opens_prompt() const { return choice % choices_per_prompt == 0; }
  bool closes_prompt() const { return (choice + 1) % choices_per_prompt == 0; }
  bool is_last_choice() const { return closes_prompt() && later_prompts.empty(); }
  void take_prompt();  // The first of the later ones.

  Reservation reservation;
  Endpoint endpoint;
  Client client;
  ReplyOptions reply;

  // The prompt is one of these three.
  std::vector<chat::Message> messages;
  std::string text;
  std::vector<uint32_t> tokens;
  bool parses_special = false;  // In the text.
  chat::Composition composed;   // The messages' prompt, and how any reply is read.
  uint64_t prompt_bytes = 0;    // Its length, as the limit counts it.

  // What tells this chat from others, beside its messages.
  std::string tool_list;
  std::vector<std::pair<size_t, std::string>> earlier_calls;  // A message's index, a tool's name.

  uint32_t choice = 0;
  uint32_t choices_per_prompt = 1;
  std::list<RawPrompt> later_prompts;

  std::string schema;
  bool strict_schema = true;

  // These shape only the response.
  bool stream = false;
  bool stream_usage = false;
  bool echoes_prompt = false;
  bool forbids_eviction = false;
  bool summarizes_reasoning = false;
  std::string echoed_fields;  // What a response of /v1/responses repeats, as members of an object.
};

// Fills in the rest of a request, for its first choice. Throws an ApiError for anything that the
// library would refuse, as far as that can be known without a session.
void parse_request(std::string body_text, const Options& options, const Model& model,
                   Request& request);

}  // namespace thimble::host::serve
