#include "tools/convert/hub/http.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "tools/convert/base/failure.h"
#include "tools/host/interrupt.h"
#include "tools/host/values.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

constexpr long kMaxRedirects = 10;

// The first two are as in huggingface_hub.
constexpr std::array<long, 6> kBusyStatuses = {408, 429, 500, 502, 503, 504};
constexpr std::array<int64_t, 5> kBackoffSeconds = {1, 2, 4, 8, 8};
constexpr int64_t kLongestWaitSeconds = 600;

}  // namespace

struct HttpClient::Exchange {
  CURL* curl = nullptr;
  HttpReply reply;
  std::string enough;
  std::string range;      // Empty for all.
  uint64_t end_byte = 0;  // Of get().
  bool satisfied = false;
  fs::path path;
  std::ofstream file;
  uint64_t resumed_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t most_bytes = 0;
  Watcher watcher;

  static size_t on_header(char* data, size_t /*size*/, size_t bytes, void* context) {
    Exchange& self = *static_cast<Exchange*>(context);
    const std::string line(host::trimmed({data, bytes}));
    if (const size_t colon = line.find(':'); colon != std::string::npos) {
      self.reply.headers[host::lowered(line.substr(0, colon))] =
          host::trimmed(line.substr(colon + 1));
    }
    self.satisfied = line.empty() && self.reply.headers.contains(self.enough);
    return self.satisfied ? 0 : bytes;
  }

  static int on_progress(void* /*context*/, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                         curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    return host::interrupted() ? 1 : 0;
  }

  // A server that takes no ranges sends all, and is cut off.
  size_t keep(std::string_view data) {
    reply.body += data;
    satisfied = reply.body.size() > end_byte;
    return satisfied ? 0 : data.size();
  }

  static size_t on_body(char* data, size_t /*size*/, size_t bytes, void* context) {
    Exchange& self = *static_cast<Exchange*>(context);
    if (self.path.empty()) return self.keep({data, bytes});
    if (!self.file.is_open()) {
      long status = 0;
      curl_easy_getinfo(self.curl, CURLINFO_RESPONSE_CODE, &status);
      if (status != 206) self.resumed_bytes = 0;
      self.file.open(self.path, std::ios::binary | (status == 206 ? std::ios::app : std::ios::out));
    }
    self.received_bytes += bytes;
    curl_off_t length = 0;
    curl_easy_getinfo(self.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    const uint64_t least_bytes =
        std::max<curl_off_t>(length, static_cast<curl_off_t>(self.received_bytes));
    self.reply.too_long = self.resumed_bytes + least_bytes > self.most_bytes;
    if (self.reply.too_long) return 0;
    self.file.write(data, static_cast<std::streamsize>(bytes)).flush();
    if (length > 0) {
      self.watcher(self.resumed_bytes + self.received_bytes, self.resumed_bytes + length);
    }
    return self.file ? bytes : 0;
  }
};

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(HttpSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail("libcurl failed to start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "thimble");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings_.head_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Exchange::on_header);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::on_body);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Exchange::on_progress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!settings_.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  // libcurl reads the proxy variables itself, but leaves these to the program. The last wins.
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    const char* bundle = std::getenv(variable);
    if (bundle != nullptr && *bundle != '\0') curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
}

HttpReply HttpClient::head(const std::string& url, const std::string& enough) {
  Exchange exchange;
  exchange.enough = enough;
  return perform(url, exchange);
}

HttpReply HttpClient::get(const std::string& url, uint64_t first_byte, uint64_t end_byte) {
  Exchange exchange;
  exchange.range = fmt::format("{}-{}", first_byte, end_byte - 1);
  exchange.end_byte = end_byte;
  HttpReply reply = perform(url, exchange);
  if (reply.status == 206) {
    const std::string range = reply.header("content-range");
    reply.total_bytes = host::number_from<uint64_t>(range.substr(range.find('/') + 1)).value_or(0);
  } else {
    curl_off_t length = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    reply.total_bytes = exchange.satisfied ? std::max<curl_off_t>(length, 0) : reply.body.size();
    reply.body.erase(0, static_cast<size_t>(first_byte));
  }
  reply.body.resize(std::min(reply.body.size(), static_cast<size_t>(end_byte - first_byte)));
  return reply;
}

HttpReply HttpClient::download(const std::string& url, const fs::path& path, uint64_t most_bytes,
                               const Watcher& watcher) {
  Exchange exchange;
  exchange.path = path;
  exchange.resumed_bytes = fs::file_size(path);
  if (exchange.resumed_bytes > 0) exchange.range = fmt::format("{}-", exchange.resumed_bytes);
  exchange.most_bytes = most_bytes;
  exchange.watcher = watcher;
  HttpReply reply = perform(url, exchange);
  if (!exchange.file) {
    fail("cannot write {}; free some space, or set XDG_CACHE_HOME", path.string());
  }
  return reply;
}

std::optional<int64_t> HttpClient::stated_wait_seconds(const HttpReply& reply) const {
  curl_off_t seconds = 0;  // libcurl reads both a number and a date.
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  if (seconds > 0 || reply.header("retry-after") == "0") return seconds;
  // The hub's own way, as in: "api";r=0;t=55
  const std::string limit = host::replace_all(reply.header("ratelimit"), " ", "");
  constexpr std::string_view kSpent = ";r=0;t=";
  const size_t at = limit.find(kSpent);
  if (reply.status != 429 || at == limit.npos) return std::nullopt;
  const std::string rest = limit.substr(at + kSpent.size());
  return host::number_from<uint32_t>(rest.substr(0, rest.find_first_of(";,")));
}

HttpReply HttpClient::perform(const std::string& url, Exchange& exchange) {
  perform_once(url, exchange);
  HttpReply& reply = exchange.reply;
  for (const int64_t backoff_seconds : kBackoffSeconds) {
    if (!settings_.on_busy || std::ranges::count(kBusyStatuses, reply.status) == 0) break;
    const int64_t seconds = stated_wait_seconds(reply).value_or(backoff_seconds);
    if (seconds > kLongestWaitSeconds) {
      reply.wait_seconds = seconds;
      break;
    }
    settings_.on_busy(reply.status, seconds);
    sleep(static_cast<unsigned>(seconds));  // A signal cuts it short.
    reply = {};
    perform_once(url, exchange);
  }
  return reply;
}

void HttpClient::perform_once(const std::string& url, Exchange& exchange) {
  CURL* curl = exchange.curl = curl_.get();
  const bool is_head = !exchange.enough.empty();
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, is_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                   is_head ? settings_.head_seconds : settings_.body_seconds);
  curl_easy_setopt(curl, CURLOPT_RANGE, exchange.range.empty() ? nullptr : exchange.range.c_str());
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange.reply.status);
  if (code != CURLE_OK && !exchange.satisfied) {
    exchange.reply.failure = detail.front() != '\0' ? detail.data() : curl_easy_strerror(code);
  }
}

}  // namespace thimble::convert
