// A chat's messages, in the JSON of OpenAI's interface.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "thimble/thimble.h"

namespace thimble::cli {

struct Message {
  thimble_role role;
  std::string text;
};

// An array of {role, content}, where the content is a string or an array of text parts. Other keys
// are ignored. Throws a Failure that names the message at fault.
std::vector<Message> parse_messages(const nlohmann::json& array);
std::vector<Message> read_messages(const std::string& path);

// The result points into the messages.
std::vector<thimble_message> borrow(std::span<const Message> messages);

}  // namespace thimble::cli
