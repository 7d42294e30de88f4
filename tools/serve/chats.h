// Which stored session serves a request. The protocol has no ids, so the prompt's start must tell.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>

#include "thimble/thimble.hpp"
#include "tools/serve/transcript.h"

namespace thimble::serve {

class Chats {
 public:
  // Whether a request may build on a session that it only partly agrees with. That is cheap, but
  // not the same to the bit as a fresh start.
  enum class Copying : uint8_t {
    any,
    as_before,  // If the prompt has been answered already, only if that answer did.
    none,
  };

  // A session that is the caller's to change. Nobody else is given it until it is put back.
  struct Lease {
    std::string id;
    bool from_copy = false;
  };

  Chats(api::Runtime& runtime, uint32_t capacity) : runtime_(runtime), capacity_(capacity) {}

  // One that the transcript extends, a copy, or a new one.
  Lease take(const Transcript& transcript, Copying copying);
  void put_back(const Lease& lease, const Transcript& transcript);

  uint64_t continued() const { return continued_; }
  uint64_t copied() const { return copied_; }

 private:
  // Stands for a text that is too long to keep.
  struct Fingerprint {
    explicit Fingerprint(std::string_view text);
    bool operator==(const Fingerprint&) const = default;

    size_t bytes;
    size_t hash;
  };

  struct Chat {
    Lease lease;
    std::string head;  // Of its transcript.
    Fingerprint prompt;
    Fingerprint whole;
  };

  struct Choice {
    std::list<Chat>::iterator chat;
    bool copy = false;
  };

  Choice choose(const Transcript& transcript, Copying copying);

  api::Runtime& runtime_;
  uint32_t capacity_;
  std::list<Chat> chats_;  // The latest first. The store may have let some of them go.
  uint64_t started_ = 0;
  uint64_t continued_ = 0;
  uint64_t copied_ = 0;
};

}  // namespace thimble::serve
