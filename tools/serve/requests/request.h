// A request for a completion, in OpenAI's JSON.
#pragma once

#include <cstdint>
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

enum class Endpoint : uint8_t { chat, text };

struct Request {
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

  std::string schema;
  bool stream = false;
  bool stream_usage = false;
};

// Fills in the rest of a request. Throws an ApiError for anything that the library would refuse, as
// far as that can be known without a session.
void parse_request(std::string body_text, const Options& options, const Model& model,
                   Request& request);

}  // namespace thimble::host::serve
