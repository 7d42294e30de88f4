#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace thimble::host::serve {

// Whom a request comes from. Nothing is reused between two that differ.
struct Client {
  std::string address;
  std::string authorization;
  std::string cache_key;
};

// Gives each client a number. It is a keyed hash, so nobody can aim at another's, and a number that
// is stored gives no key away. One thread should use it, since OpenSSL keeps memory for each.
class Scopes {
 public:
  static constexpr size_t kSecretBytes = 32;
  static std::string draw_secret();

  // The first hash sets OpenSSL up, which is slow and may fail.
  explicit Scopes(std::string secret) : secret_(std::move(secret)) { of({}); }

  uint64_t of(const Client& client) const;

 private:
  std::string secret_;
};

}  // namespace thimble::host::serve
