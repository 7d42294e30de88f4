// The requests that the hub needs, on libcurl.
#pragma once

#include <curl/curl.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace thimble::convert {

struct HttpReply {
  long status = 0;
  std::string failure;                         // Why the exchange broke off, if it did.
  std::map<std::string, std::string> headers;  // By lower-case name; along redirects, the last.

  bool too_long = false;
  int64_t wait_seconds = 0;  // If the server asked for a longer wait than is worth sitting out.

  std::string body;          // Of get().
  uint64_t total_bytes = 0;  // Of the whole file that get() took a part of. Zero if it is not told.

  std::string header(const std::string& name) const;
};

struct HttpSettings {
  // It goes to the host that a request names, and never to one that it is redirected to.
  std::string token;
  long head_seconds;  // The longest silence, in answer to each kind of request.
  long body_seconds;
  // If it is set, a request that the server is too busy for is made again, after this and a wait.
  std::function<void(long status, int64_t seconds)> on_busy;
};

class HttpClient {
 public:
  explicit HttpClient(HttpSettings settings);

  // Follows redirects until an answer has the header `enough`.
  HttpReply head(const std::string& url, const std::string& enough);

  // These bytes of a file, or as many of them as it has.
  HttpReply get(const std::string& url, uint64_t first_byte, uint64_t end_byte);

  // Appends what the file lacks, or starts it afresh if the server cannot resume.
  using Watcher = std::function<void(uint64_t bytes, uint64_t total_bytes)>;
  HttpReply download(const std::string& url, const std::filesystem::path& path, uint64_t most_bytes,
                     const Watcher& watcher);

 private:
  struct Exchange;
  HttpReply perform(const std::string& url, Exchange& exchange);
  void perform_once(const std::string& url, Exchange& exchange);
  std::optional<int64_t> stated_wait_seconds(const HttpReply& reply) const;

  HttpSettings settings_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
};

}  // namespace thimble::convert
