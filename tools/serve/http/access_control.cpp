#include "tools/serve/http/access_control.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "tools/host/values.h"
#include "tools/serve/requests/api_error.h"

namespace thimble::host::serve {
namespace {

// Without the port, or an IPv6 address's brackets.
std::string name_in(const std::string& authority) {
  if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
  return lowered(authority.substr(0, authority.find(':')));
}

// It takes the same time wherever they differ.
bool matches_secret(std::string_view offered, std::string_view secret) {
  size_t difference = offered.size() ^ secret.size();
  for (size_t i = 0; i < offered.size(); ++i)
    difference |= static_cast<uint8_t>(offered[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

AccessControl::AccessControl(const Options& options) : key_(options.api_key) {
  std::array<char, HOST_NAME_MAX + 1> machine{};
  gethostname(machine.data(), HOST_NAME_MAX);
  const std::string name = lowered(machine.data());
  own_names_ = {"localhost", lowered(options.host), name, name + ".local"};
  for (const std::string& host : options.allowed_hosts) {
    allowed_hosts_.push_back(lowered(host));
    own_names_.push_back(name_in(host));
  }
}

bool AccessControl::is_our_name(std::string name) const {
  in6_addr address{};
  if (name.ends_with('.')) name.pop_back();
  return inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1 ||
         std::ranges::count(own_names_, name) > 0;
}

void AccessControl::check_origin(const Exchange& exchange) const {
  // A page can make its own name lead here, and is then of the same origin. But it has no key.
  const std::string host = lowered(exchange.header("Host"));
  if (key_.empty() && !host.empty() && !is_our_name(name_in(host))) {
    throw ApiError(403, fmt::format("the server does not answer to the name {}; start it with "
                                    "--allow-host or --api-key",
                                    name_in(host)));
  }

  const std::string origin = lowered(exchange.header("Origin"));
  const auto is_origin = [&origin](const std::string& authority) {
    return origin == "http://" + authority || origin == "https://" + authority;
  };
  const bool own_origin =
      origin.empty() || is_origin(host) || std::ranges::any_of(allowed_hosts_, is_origin);
  // A picture or a script is asked for with no Origin. A link to the page may be followed.
  const std::string site = exchange.header("Sec-Fetch-Site");
  const bool embedded = (site == "cross-site" || site == "same-site") &&
                        exchange.header("Sec-Fetch-Dest") != "document";
  if (!own_origin || embedded)
    throw ApiError(403, "a page of another origin may not use this server");
}

void AccessControl::check_key(const Exchange& exchange) const {
  if (key_.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string offered = exchange.header("Authorization");
  if (lowered(offered.substr(0, kScheme.size())) != kScheme)
    throw ApiError(401, "send the API key as a header: Authorization: Bearer KEY");
  if (!matches_secret(trimmed(std::string_view(offered).substr(kScheme.size())), key_))
    throw ApiError(401, "the API key is wrong");
}

}  // namespace thimble::host::serve
