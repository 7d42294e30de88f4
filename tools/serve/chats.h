// Which stored session serves a request. The protocol has no ids, so the prompt's start must tell.
#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "thimble/thimble.hpp"
#include "tools/serve/request.h"

namespace thimble::serve {

// A prompt as one string, which a later turn of the same chat extends. It only guides a choice:
// what is really reused is the library's decision, token by token.
struct Transcript {
  explicit Transcript(const Request& request);
  void add_reply(const thimble_event& event);

  std::string bytes;
  size_t system_bytes = 0;
  bool of_tokens;
};

class Chats {
 public:
  // Which requests may start from a copy of a session that they only partly agree with. That is
  // cheap, but not the same to the bit as a fresh start.
  enum class Copying : uint8_t { any, not_repeats, none };

  Chats(api::Runtime& runtime, uint32_t capacity) : runtime_(runtime), capacity_(capacity) {}

  // The id of a session that is the caller's to change: one that the transcript extends, a copy, or
  // a new one. Nobody else is given it until it is put back.
  std::string take(const Transcript& transcript, Copying copying);
  void put_back(const std::string& id, const Transcript& transcript);

  uint64_t continued() const { return continued_; }
  uint64_t copied() const { return copied_; }

 private:
  struct Chat {
    std::string id;
    std::string head;  // Of its transcript.
    size_t bytes;
    size_t hash;
  };

  api::Runtime& runtime_;
  uint32_t capacity_;
  std::list<Chat> chats_;  // The latest first. The store may have let some of them go.
  uint64_t started_ = 0;
  uint64_t continued_ = 0;
  uint64_t copied_ = 0;
};

}  // namespace thimble::serve
