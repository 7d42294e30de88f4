#include "tools/serve/http/connection.h"

#include <netdb.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <utility>

namespace thimble::host::serve {
namespace {

constexpr std::chrono::seconds kLingerTime{2};
constexpr size_t kReceivedBytes = 8 << 10;  // At a time.

}  // namespace

std::string numeric_address(int socket, int (*name_end)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t bytes = sizeof address;
  std::array<char, NI_MAXHOST> host{};
  name_end(socket, reinterpret_cast<sockaddr*>(&address), &bytes);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), bytes, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return host.data();
}

bool Connection::wait_for(short events, Clock::time_point deadline) const {
  for (pollfd watched{socket_.get(), events, 0};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    if (poll(&watched, 1, static_cast<int>(left.count())) > 0) return true;
  }
}

Connection::Arrival Connection::receive() {
  received_.erase(0, std::exchange(read_bytes_, 0));
  for (std::array<char, kReceivedBytes> buffer; wait_for(POLLIN, deadline_);) {
    const ssize_t bytes = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR)) return Arrival::closed;
    if (bytes < 0) continue;
    received_.append(buffer.data(), static_cast<size_t>(bytes));
    return Arrival::bytes;
  }
  return Arrival::late;
}

void Connection::free_read_bytes() {
  received_.erase(0, std::exchange(read_bytes_, 0));
  received_.shrink_to_fit();
}

bool Connection::await_request() {
  waiting_since_ = Clock::now();
  restart_timer();
  // Some clients follow a body with an empty line.
  while (unread().find_first_not_of("\r\n") == std::string_view::npos) {
    consume(unread().size());
    if (receive() != Arrival::bytes) return false;
  }
  consume(unread().find_first_not_of("\r\n"));
  waiting_since_ = Clock::now();
  restart_timer();
  return true;
}

bool Connection::write(std::string_view bytes, bool more_follows) {
  const Clock::time_point deadline = Clock::now() + timeout_;
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
  while (!bytes.empty()) {
    if (const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), flags); sent >= 0) {
      bytes.remove_prefix(static_cast<size_t>(sent));
    } else if ((errno != EAGAIN && errno != EINTR) || !wait_for(POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

bool Connection::hung_up() const {
  pollfd watched{socket_.get(), POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

void Connection::linger() {
  end_writing();
  waiting_since_ = Clock::time_point::min();
  deadline_ = Clock::now() + kLingerTime;
  do {
    read_bytes_ = received_.size();
  } while (receive() == Arrival::bytes);
}

}  // namespace thimble::host::serve
