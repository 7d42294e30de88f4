#include "tools/serve/http/exchange.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <new>

#include "tools/host/values.h"
#include "tools/serve/requests/limits.h"

namespace thimble::host::serve {
namespace {

constexpr std::string_view kCommonHeaders =
    "Cache-Control: no-store\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Content-Security-Policy: default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'\r\n";

ApiError head_too_large() {
  return {431, fmt::format("the request's headers take more than {} bytes or {} lines",
                           kMostHeadBytes, kMostHeadLines)};
}

}  // namespace

bool Exchange::run(const Handler& handler) {
  try {
    read_head();
    handler(*this);
  } catch (const ApiError& error) {
    send_error(error);
  } catch (const std::bad_alloc&) {
    send_error({503, "the machine is out of memory"});
  } catch (const std::exception& error) {
    send_error({500, error.what()});
  }
  return ended_ && reusable_;
}

void Exchange::receive(const char* part) {
  const Connection::Arrival arrival = connection_.receive();
  if (arrival == Connection::Arrival::late)
    throw ApiError(408, "the request took too long to arrive");
  if (arrival == Connection::Arrival::closed)
    throw ApiError(400, fmt::format("the {} is cut short", part));
}

void Exchange::read_head() {
  for (size_t room_bytes = kMostHeadBytes;;) {
    const std::string_view input = connection_.unread().substr(0, room_bytes);
    const size_t taken_bytes = parser_.take(input).input_bytes;
    connection_.consume(taken_bytes);
    if (parser_.has_head()) break;
    if (input.size() == room_bytes) throw head_too_large();
    room_bytes -= taken_bytes;
    receive("request");
  }
  if (parser_.header_count() + 2 > kMostHeadLines) throw head_too_large();  // With first and last.
  method_ = parser_.method();
  path_ = parser_.target().substr(0, parser_.target().find('?'));
  reusable_ =
      parser_.keeps_alive() && parser_.is_done() && parser_.header_count("Transfer-Encoding") == 0;
}

void Exchange::check_framing() const {
  if (const std::string coding = header("Content-Encoding");
      !coding.empty() && coding != "identity")
    throw ApiError(415, "the body must not be compressed");
  const size_t framings =
      parser_.header_count("Content-Length") + parser_.header_count("Transfer-Encoding");
  if (framings != 1 ||
      (!parser_.content_length() && lowered(header("Transfer-Encoding")) != "chunked"))
    throw ApiError(400, "the request needs a JSON body, with one Content-Length or in chunks");
}

std::string Exchange::read_body(Reservation& reservation) {
  check_framing();
  std::string body;
  const auto make_room = [&](uint64_t bytes) {
    if (bytes > most_body_bytes_)
      throw ApiError(413, fmt::format("the body is larger than {} bytes", most_body_bytes_));
    if (bytes <= body.capacity()) return;
    const uint64_t capacity = std::max(bytes, uint64_t{2} * body.capacity());
    reservation.hold(body.capacity() + capacity);
    body.reserve(static_cast<size_t>(capacity));
  };
  make_room(parser_.content_length().value_or(0));
  connection_.restart_timer();  // Any wait for room was not the client's doing.
  if (parser_.takes_chunks() && lowered(header("Expect")) == "100-continue")
    connection_.write("HTTP/1.1 100 Continue\r\n\r\n");

  size_t framing_bytes = 0;  // Since the latest piece: a chunk's head, or the trailers.
  for (std::array<char, 8 << 10> piece; !parser_.is_done();) {
    const std::string_view input = connection_.unread();
    const auto taken = input.empty() ? RequestParser::Taken() : parser_.take(input, piece);
    connection_.consume(taken.input_bytes);
    make_room(uint64_t{body.size()} + taken.body_bytes);
    body.append(piece.data(), taken.body_bytes);
    framing_bytes = taken.body_bytes > 0 ? 0 : framing_bytes + taken.input_bytes;
    if (framing_bytes + (taken.input_bytes > 0 ? 0 : input.size()) > kMostHeadBytes)
      throw head_too_large();
    if (taken.input_bytes == 0) receive("body");
  }
  reusable_ = parser_.keeps_alive();
  connection_.set_working();
  return body;
}

void Exchange::add_header(std::string_view name, std::string_view value) {
  headers_ += fmt::format("{}: {}\r\n", name, value);
}

bool Exchange::write_head(int status, std::string_view type, std::string_view framing,
                          bool more_follows) {
  started_ = true;
  counts_.add(status);
  add_header("Connection", reusable_ ? "keep-alive" : "close");
  if (reusable_) {
    const auto idle = std::chrono::floor<std::chrono::seconds>(connection_.timeout());
    add_header("Keep-Alive", fmt::format("timeout={}", idle.count()));
  }
  return connection_.write(
      fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}{}\r\n", status, reason_phrase(status),
                  type, framing, headers_, kCommonHeaders),
      more_follows);
}

void Exchange::send(std::string_view type, std::string_view body, int status) {
  const std::string framing = fmt::format("Content-Length: {}\r\n", body.size());
  if (method_ == "HEAD") body = {};
  ended_ = write_head(status, type, framing, !body.empty()) && connection_.write(body);
}

void Exchange::send_error(const ApiError& error) {
  if (started_) return;
  if (error.is_temporary()) add_header("Retry-After", "1");
  if (error.status() == 401) add_header("WWW-Authenticate", "Bearer");
  send(kJsonType, error.json(), error.status());
}

void Exchange::start_stream(std::string_view type) {
  reusable_ = reusable_ && parser_.takes_chunks();  // Without them, only a close can end it.
  write_head(200, type, parser_.takes_chunks() ? "Transfer-Encoding: chunked\r\n" : "", false);
}

bool Exchange::write(std::string_view bytes) {
  if (bytes.empty() || !parser_.takes_chunks()) return connection_.write(bytes);
  return connection_.write(fmt::format("{:x}\r\n", bytes.size()), true) &&
         connection_.write(bytes, true) && connection_.write("\r\n");
}

void Exchange::end_stream() { ended_ = !parser_.takes_chunks() || connection_.write("0\r\n\r\n"); }

}  // namespace thimble::host::serve
