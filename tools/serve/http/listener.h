#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "tools/serve/http/exchange.h"
#include "tools/serve/requests/options.h"

namespace thimble::host::serve {

// Takes connections, and gives each a thread, so that none is queued behind a few slow clients.
class Listener {
 public:
  explicit Listener(const Options& options);  // It binds, or throws a Failure.
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { finish(); }

  uint16_t port() const { return port_; }
  std::string url() const;
  bool is_loopback() const;

  const ResponseCounts& responses() const { return responses_; }

  void start(size_t most_connections, Exchange::Handler handler);

  // Lets responses that are being written end, and returns when every thread has.
  void finish();

 private:
  void accept_connections();
  void take(int socket);
  bool make_room();
  void serve_connection(Connection& connection);

  const Options& options_;
  Clock::duration timeout_;
  Descriptor socket_;
  uint16_t port_;
  Exchange::Handler handler_;
  ResponseCounts responses_;
  size_t most_connections_ = 0;
  std::thread acceptor_;
  std::atomic<bool> finishing_ = false;
  std::list<Connection> refused_;  // Kept open a little, so that their clients can read why.

  std::mutex mutex_;
  std::condition_variable closed_;
  std::list<Connection> connections_;
};

}  // namespace thimble::host::serve
