// A chat's messages, in the JSON of OpenAI's interface.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/host/json.h"
#include "tools/host/model/images.h"

namespace thimble::host::chat {

struct Message {
  thimble_role role = THIMBLE_ROLE_USER;  // Also for a tool's result.
  std::string text;
  Images images;
  // What it was parsed from, since a template may read any key. Nothing else looks at it, so it
  // need last only until the prompt is composed.
  const Json* object = nullptr;

  std::string_view role_name() const;
  bool is_result() const { return role_name() == "tool"; }
  const Json& calls() const;  // An assistant's tool_calls, or null.
};

thimble_role parse_role(std::string_view name);  // Throws a Failure.

struct MessageRules {
  bool no_tiles = false;
  // With one, pictures may name files, which is never for messages from the network. Without one,
  // each message holds its own pixels.
  PictureLoader* loader = nullptr;
  pictures::Admit admit = pictures::admit_any;
};

// An array of {role, content}, where the content is a string or an array of texts and pictures.
// Throws a Failure that names the message at fault.
std::vector<Message> parse_messages(const Json& array, const MessageRules& rules);

// OpenAI's clients send a call's arguments as JSON in a string. Gives no object if they are none,
// or are too intricate.
Json parse_call_arguments(std::string_view text);
constexpr uint64_t kParsedBytesPerByte = 48;  // At most.

// The result points into the messages.
std::vector<thimble_message> borrow(std::span<const Message> messages);

}  // namespace thimble::host::chat
