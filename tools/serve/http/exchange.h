#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "tools/serve/http/connection.h"
#include "tools/serve/http/request_parser.h"
#include "tools/serve/requests/api_error.h"
#include "tools/serve/requests/request_memory.h"

namespace thimble::host::serve {

constexpr const char* kJsonType = "application/json";

// By HTTP status, for any thread.
class ResponseCounts {
 public:
  void add(int status) {
    const std::lock_guard lock(mutex_);
    ++counts_[status];
  }
  std::map<int, uint64_t> get() const {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<int, uint64_t> counts_;
};

// One request and its response, on the connection's thread.
class Exchange {
 public:
  // What it throws before its response has started becomes the response.
  using Handler = std::function<void(Exchange&)>;

  Exchange(Connection& connection, uint64_t most_body_bytes, ResponseCounts& counts)
      : connection_(connection), most_body_bytes_(most_body_bytes), counts_(counts) {}

  // Reads the head, and has it answered. True if another request may follow.
  bool run(const Handler& handler);

  const std::string& method() const { return method_; }
  const std::string& path() const { return path_; }  // Without the query.
  std::string header(std::string_view name) const { return std::string(parser_.header(name)); }
  std::string client_address() const { return connection_.client_address(); }
  bool hung_up() const { return connection_.hung_up(); }

  // The reservation holds its memory. Throws an ApiError.
  std::string read_body(Reservation& reservation);

  void add_header(std::string_view name, std::string_view value);  // An error has it too.

  // These return once the bytes are written.
  void send(std::string_view type, std::string_view body, int status = 200);
  void send_error(const ApiError& error);

  void start_stream(std::string_view type);
  bool write(std::string_view bytes);  // False if the client has gone.
  void end_stream();

 private:
  void read_head();
  void receive(const char* part);
  void check_framing() const;
  bool write_head(int status, std::string_view type, std::string_view framing, bool more_follows);

  Connection& connection_;
  uint64_t most_body_bytes_;
  ResponseCounts& counts_;
  RequestParser parser_;
  std::string method_;
  std::string path_;
  std::string headers_;    // Of the response.
  bool reusable_ = false;  // Another request can follow only one that was read to its very end.
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace thimble::host::serve
