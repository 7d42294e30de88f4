#pragma once

#include <string>

#include "tools/serve/request.h"

namespace thimble::serve {

// About a page of tokens. A rewind gives up that much anyway.
constexpr size_t kWorthCopyingBytes = 128;

// A prompt as one string, which a later turn of the same chat extends. It only guides a choice:
// what is really reused is the library's decision, token by token.
class Transcript {
 public:
  explicit Transcript(const Request& request);
  void add_reply(const thimble_event& event);

  const std::string& prompt() const { return prompt_; }
  size_t system_bytes() const { return system_bytes_; }
  std::string with_reply() const;  // As the next turn's prompt will start.

 private:
  std::string prompt_;
  std::string reply_;
  size_t system_bytes_ = 0;
  bool of_tokens_;
  bool of_chat_;
};

}  // namespace thimble::serve
