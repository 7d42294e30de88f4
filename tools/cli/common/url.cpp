#include "tools/cli/common/url.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tools/host/cache/hub_name.h"
#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

constexpr std::string_view kSeparator = "://";
constexpr std::string_view kHidden = "***";
constexpr std::array<std::string_view, 10> kSchemes = {"rtsp",  "rtsps", "rtmp", "rtmps", "http",
                                                       "https", "srt",   "rtp",  "tcp",   "udp"};

struct Parts {
  std::string_view scheme;
  std::string_view credentials;
  std::string_view host;  // With its port.
  std::string_view rest;
};

// The last @ counts, since people type passwords unescaped.
Parts split(std::string_view url) {
  Parts parts = {.scheme = url.substr(0, url.find(kSeparator))};
  url.remove_prefix(parts.scheme.size() + kSeparator.size());
  const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
  parts.rest = url.substr(authority.size());
  const size_t at = url.rfind('@');
  if (at == url.npos) {
    parts.host = authority;
    return parts;
  }
  parts.credentials = url.substr(0, at);
  // An @ further on may end a password or lie in a query, so either side of it may be a secret.
  parts.host = at < authority.size() ? authority.substr(at + 1) : kHidden;
  return parts;
}

}  // namespace

bool is_url(std::string_view name) {
  return name.find(kSeparator) != name.npos && !is_hub_name(name);
}

void check_stream_url(std::string_view url) {
  if (url.find_first_of("\r\n") != url.npos)
    fail("the URL of {} has a line break in it", without_secrets(url));
  if (std::ranges::find(kSchemes, split(url).scheme) != kSchemes.end()) return;
  fail("{} is no file, and a stream's URL begins with {}", without_secrets(url),
       fmt::join(kSchemes, ", "));
}

std::string without_secrets(std::string_view url) {
  const Parts parts = split(url);
  return fmt::format("{}://{}", parts.scheme, parts.host);
}

std::string hide_url(std::string message, std::string_view url) {
  return replace_all(std::move(message), url, without_secrets(url));
}

std::string hide_secrets(std::string message, std::string_view url) {
  message = hide_url(message, url);
  for (size_t at = 0; (at = message.find(kSeparator, at)) != message.npos; ++at) {
    const std::string other = message.substr(at, message.find(' ', at) - at);
    message.replace(at, other.size(), without_secrets(other));
  }
  const Parts parts = split(url);
  const std::string_view password = parts.credentials.substr(parts.credentials.find(':') + 1);
  for (const std::string_view secret : {parts.rest, password}) {
    if (secret.size() > 1) message = replace_all(message, secret, kHidden);
  }
  return message;
}

}  // namespace thimble::host::cli
