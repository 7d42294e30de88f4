#include "tools/serve/http/listener.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "tools/host/failure.h"
#include "tools/serve/requests/request_memory.h"

namespace thimble::host::serve {
namespace {

using namespace std::chrono_literals;

constexpr int kPollMilliseconds = 500;
constexpr size_t kMostRefused = 64;

// A request that is under way for less than this is not a slow one.
constexpr auto kFairTime = 100ms;
constexpr auto kFinishingTime = 1s;

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

// On the first of the host's addresses that is ours.
Descriptor listen_on(const std::string& host, uint16_t port) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const bool found = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first) == 0;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> all(found ? first : nullptr, freeaddrinfo);
  int error = EADDRNOTAVAIL;
  for (const addrinfo* one = all.get(); one != nullptr && error != EADDRINUSE; one = one->ai_next) {
    Descriptor bound(socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!bound) continue;
    set_option(bound.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(bound.get(), IPPROTO_TCP, TCP_NODELAY, 1);  // Its connections inherit this.
    if (one->ai_family == AF_INET6) set_option(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(bound.get(), one->ai_addr, one->ai_addrlen) == 0 &&
        listen(bound.get(), SOMAXCONN) == 0)
      return bound;
    error = errno;
  }
  throw system_failure("listen on", fmt::format("{} port {}", host, port), error);
}

uint16_t port_of(int socket) {
  static_assert(offsetof(sockaddr_in6, sin6_port) == offsetof(sockaddr_in, sin_port));
  sockaddr_in6 address{};
  socklen_t bytes = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &bytes);
  return ntohs(address.sin6_port);
}

}  // namespace

Listener::Listener(const Options& options)
    : options_(options),
      timeout_(std::chrono::duration_cast<Clock::duration>(
          std::chrono::duration<float>(options.timeout_seconds))),
      socket_(listen_on(options.host, options.port)),
      port_(port_of(socket_.get())) {}

std::string Listener::url() const {
  const bool bracketed = options_.host.find(':') != std::string::npos;
  return fmt::format("http://{}{}{}:{}", bracketed ? "[" : "", options_.host, bracketed ? "]" : "",
                     port_);
}

bool Listener::is_loopback() const {
  const std::string numeric = numeric_address(socket_.get(), getsockname);
  return numeric.starts_with("127.") || numeric == "::1";
}

void Listener::start(size_t most_connections, Exchange::Handler handler) {
  handler_ = std::move(handler);
  most_connections_ = most_connections;
  acceptor_ = std::thread([this] { accept_connections(); });
}

void Listener::accept_connections() {
  while (!finishing_) {
    pollfd watched{socket_.get(), POLLIN, 0};
    if (poll(&watched, 1, kPollMilliseconds) <= 0) {
      refused_.clear();
    } else if (const int socket = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC);
               socket >= 0) {
      take(socket);
    } else {
      refused_.clear();
      std::this_thread::sleep_for(1ms);  // It may be out of descriptors.
    }
  }
}

void Listener::take(int socket) {
  std::list<Connection> taken;
  const auto connection = taken.emplace(taken.end(), socket, timeout_);
  if (make_room()) {
    const std::lock_guard lock(mutex_);
    try {
      std::thread([this, connection] {
        serve_connection(*connection);
        const std::lock_guard closing(mutex_);
        connections_.erase(connection);
        closed_.notify_all();
      }).detach();
      return connections_.splice(connections_.end(), taken);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it is refused below.
    }
  }
  Exchange(*connection, 0, responses_)
      .send_error({503, "the server has too many connections; try again shortly"});
  connection->end_writing();
  refused_.splice(refused_.end(), taken);
  if (refused_.size() > kMostRefused) refused_.pop_front();
}

// At the limit, whoever has kept the server waiting longest makes way.
bool Listener::make_room() {
  std::unique_lock lock(mutex_);
  const auto has_room = [this] { return connections_.size() < most_connections_; };
  if (has_room()) return true;
  const Connection& slowest =
      *std::ranges::min_element(connections_, {}, &Connection::waiting_since);
  if (slowest.waiting_since() > Clock::now() - kFairTime) return false;
  slowest.cut();
  return closed_.wait_for(lock, kFairTime, has_room);
}

void Listener::serve_connection(Connection& connection) {
  try {
    for (bool more = true; more && !finishing_;) {
      if (!connection.await_request()) return;
      more = Exchange(connection, options_.body_bytes, responses_).run(handler_);
      connection.free_read_bytes();
      return_freed_memory();
    }
    connection.linger();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it ends this client alone.
  }
}

void Listener::finish() {
  if (finishing_.exchange(true)) return;
  shutdown(socket_.get(), SHUT_RDWR);
  if (acceptor_.joinable()) acceptor_.join();

  std::unique_lock lock(mutex_);
  const Clock::time_point deadline = Clock::now() + kFinishingTime;
  while (!connections_.empty()) {
    for (const Connection& connection : connections_) {
      const bool waiting = connection.waiting_since() != Clock::time_point::max();
      if (waiting || Clock::now() > deadline) connection.cut();
    }
    closed_.wait_for(lock, kFairTime);
  }
}

}  // namespace thimble::host::serve
