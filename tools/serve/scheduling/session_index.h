// Which stored session serves a request. The protocol has no ids, so the prompt's start must tell.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "thimble/thimble.hpp"
#include "tools/serve/requests/transcript.h"

namespace thimble::host::serve {

class SessionIndex {
 public:
  // A session that is the caller's to change. Nobody else is given it until it is put back.
  struct Lease {
    std::string id;
    uint64_t scope = 0;
    uint64_t known_bytes = 0;  // Of the transcript.
    bool continues = false;    // The transcript extends all of it.
    bool copied = false;
    // The store holds its system prompt, for any session to start from. Only a session that starts
    // empty leaves one there.
    bool shares_system = true;
    bool counts_on_prefix = false;  // It is empty, since the store seems to hold that already.
  };

  enum class Saving : uint8_t { due, done, failed };

  struct Chat {
    std::string id;
    uint64_t scope = 0;
    std::vector<PrefixHash> marks;
    PrefixHash whole;
    PrefixHash shared_system;     // Empty unless its lease had shares_system.
    Saving saving = Saving::due;  // To a SessionFolder, as it is now.
  };

  SessionIndex(api::Runtime& runtime, uint32_t capacity) : runtime_(runtime), capacity_(capacity) {}

  // One of the scope's that the transcript extends or departs from, or a new one.
  Lease take(uint64_t scope, const Transcript& transcript);
  // After a lease that counted on a prefix in vain: the store had no room for it, or let it go.
  void forget_prefix(uint64_t scope, const Transcript& transcript);
  void put_back(const Lease& lease, const Transcript& transcript);
  // The same for a copy of the session, which is closed. False if the store has no room for both.
  bool put_copy(const Lease& lease, const Transcript& transcript);

  // As a lease would have it, if the store has kept the session.
  uint64_t known_bytes(uint64_t scope, const Transcript& transcript) {
    return choose(scope, transcript).common_bytes;
  }

  // For a SessionFolder.
  const std::list<Chat>& chats() const { return chats_; }
  void add(Chat chat);
  void reserve_id(const std::string& id);  // No new session gets it.
  void drop_forgotten();
  Chat* earliest_due();  // Null if there is none.
  void retry_failed_saves();

 private:
  struct Choice {
    std::list<Chat>::iterator chat;
    uint64_t common_bytes = 0;
    bool continues = false;
    bool has_prefix = false;
  };

  Choice choose(uint64_t scope, const Transcript& transcript);

  api::Runtime& runtime_;
  uint32_t capacity_;
  std::list<Chat> chats_;  // The latest first. The store may have let some of them go.
  uint64_t started_ = 0;
};

}  // namespace thimble::host::serve
