#include "tools/serve/requests/scopes.h"

#include <fmt/format.h>
#include <openssl/hmac.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "tools/host/failure.h"

namespace thimble::host::serve {

std::string Scopes::draw_secret() {
  std::string secret(kSecretBytes, '\0');
  if (getentropy(secret.data(), secret.size()) != 0)
    throw system_failure("draw", "a secret", errno);
  return secret;
}

uint64_t Scopes::of(const Client& client) const {
  // Neither an address nor a header can hold a line break.
  const std::string who =
      fmt::format("{}\n{}\n{}", client.address, client.authorization, client.cache_key);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
           reinterpret_cast<const unsigned char*>(who.data()), who.size(), digest.data(),
           nullptr) == nullptr)
    fail("OpenSSL cannot compute HMAC-SHA256");
  uint64_t number = 0;
  std::memcpy(&number, digest.data(), sizeof number);
  return number;
}

}  // namespace thimble::host::serve
