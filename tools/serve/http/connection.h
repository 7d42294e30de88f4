#pragma once

#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

#include "tools/host/files/descriptor.h"

namespace thimble::host::serve {

using Clock = std::chrono::steady_clock;

// Of one end of a socket, as getsockname or getpeername tells it.
std::string numeric_address(int socket, int (*name_end)(int, sockaddr*, socklen_t*));

// A client's socket, on which nothing may take longer than the timeout.
class Connection {
 public:
  enum class Arrival : uint8_t { bytes, closed, late };

  Connection(int socket, Clock::duration timeout) : socket_(socket), timeout_(timeout) {}

  // Waits for a request's first byte, and gives the rest its time.
  bool await_request();
  void restart_timer() { deadline_ = Clock::now() + timeout_; }
  Clock::duration timeout() const { return timeout_; }

  Arrival receive();  // Adds to what is unread.
  std::string_view unread() const { return std::string_view(received_).substr(read_bytes_); }
  void consume(size_t bytes) { read_bytes_ += bytes; }
  void free_read_bytes();

  // False if the client has gone, or does not read. What `more_follows` may wait to go with that.
  bool write(std::string_view bytes, bool more_follows = false);
  void end_writing() const { shutdown(socket_.get(), SHUT_WR); }

  std::string client_address() const { return numeric_address(socket_.get(), getpeername); }
  bool hung_up() const;

  // Closing on unread bytes would reset the connection, and the client might lose the response.
  void linger();

  // For any thread. A connection that the server is working for has the latest time of all.
  Clock::time_point waiting_since() const { return waiting_since_; }
  void set_working() { waiting_since_ = Clock::time_point::max(); }
  void cut() const { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  bool wait_for(short events, Clock::time_point deadline) const;

  Descriptor socket_;
  Clock::duration timeout_;
  Clock::time_point deadline_;
  std::atomic<Clock::time_point> waiting_since_ = Clock::now();
  std::string received_;
  size_t read_bytes_ = 0;
};

}  // namespace thimble::host::serve
