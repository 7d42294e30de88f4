#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>

#include "tools/host/files/descriptor.h"
#include "tools/serve/scheduling/session_index.h"

namespace thimble::host::serve {

// A copy of the store that outlasts the server. Each chat is a snapshot, and a file of the hashes
// by which a prompt finds it. Either is replaced whole, and their name fixes their scope, so after
// a crash between the two a chat is at worst not found.
class SessionFolder {
 public:
  // Makes it if need be, and locks it. Throws a Failure.
  explicit SessionFolder(const std::string& path);

  const std::string& secret() const { return secret_; }  // For the scopes.

  // These need a session that is free. They tell of what fails, and go on.
  void load(api::Runtime& runtime, SessionIndex& index);
  bool save_one(api::Runtime& runtime, SessionIndex& index);  // False once each has been tried.

 private:
  void remove(const std::string& name) const;
  void remove_forgotten(const SessionIndex& index);
  void save(api::Runtime& runtime, const SessionIndex::Chat& chat) const;

  std::filesystem::path path_;
  Descriptor lock_;
  std::string secret_;
  std::set<std::string> names_;  // Of the chats that this server has loaded or saved.
  bool failing_ = false;
};

}  // namespace thimble::host::serve
