// The settings of Hugging Face's own tools, read as huggingface_hub reads them.
#pragma once

#include <filesystem>
#include <string>

namespace thimble::convert {

bool is_switched_on(const char* variable);

// The variable that forbids asking the hub, or null.
const char* offline_variable();

struct HubToken {
  std::string secret;  // Empty if there is none.
  std::string origin;  // A variable or a file, for messages.
};
HubToken find_hub_token();

// The variable's, unless it is unset or no positive number.
long timeout_seconds(const char* variable, long fallback);

std::filesystem::path hugging_face_cache();

}  // namespace thimble::convert
