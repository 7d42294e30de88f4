#include "tools/serve/http/request_parser.h"

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <iterator>
#include <stdexcept>

#include "tools/serve/requests/api_error.h"

namespace thimble::host::serve {
namespace {

namespace http = boost::beast::http;

std::string_view from_beast(boost::beast::string_view text) { return {text.data(), text.size()}; }
boost::beast::string_view to_beast(std::string_view text) { return {text.data(), text.size()}; }

ApiError malformed(const std::string& cause) {
  return {400, "the request is not well-formed HTTP/1.1: " + cause};
}

}  // namespace

struct RequestParser::Beast {
  http::request_parser<http::buffer_body> parser;
};

// The caller has limits of its own, and words for them.
RequestParser::RequestParser() : beast_(std::make_unique<Beast>()) {
  beast_->parser.header_limit(UINT32_MAX);
  beast_->parser.body_limit(UINT64_MAX);
}

RequestParser::~RequestParser() = default;

RequestParser::Taken RequestParser::take(std::string_view input, std::span<char> body) {
  http::buffer_body::value_type& room = beast_->parser.get().body();
  room.data = body.data();
  room.size = body.size();
  boost::beast::error_code error;
  size_t input_bytes = 0;
  try {
    input_bytes = beast_->parser.put(boost::asio::const_buffer(input.data(), input.size()), error);
  } catch (const std::length_error&) {
    throw malformed("a folded header is too long");
  }
  if (error && error != http::error::need_more && error != http::error::need_buffer)
    throw malformed(error.message());
  return {input_bytes, body.size() - room.size};
}

bool RequestParser::has_head() const { return beast_->parser.is_header_done(); }
bool RequestParser::is_done() const { return beast_->parser.is_done(); }
bool RequestParser::keeps_alive() const { return beast_->parser.keep_alive(); }
bool RequestParser::takes_chunks() const { return beast_->parser.get().version() >= 11; }

std::string_view RequestParser::method() const {
  return from_beast(beast_->parser.get().method_string());
}

std::string_view RequestParser::target() const { return from_beast(beast_->parser.get().target()); }

std::string_view RequestParser::header(std::string_view name) const {
  const auto [first, end] = beast_->parser.get().equal_range(to_beast(name));
  return first != end ? from_beast(first->value()) : "";
}

size_t RequestParser::header_count() const {
  return static_cast<size_t>(
      std::distance(beast_->parser.get().begin(), beast_->parser.get().end()));
}

size_t RequestParser::header_count(std::string_view name) const {
  return beast_->parser.get().count(to_beast(name));
}

std::optional<uint64_t> RequestParser::content_length() const {
  const auto length = beast_->parser.content_length();
  return length ? std::optional(*length) : std::nullopt;
}

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(static_cast<unsigned>(status));
  return known != http::status::unknown ? from_beast(http::obsolete_reason(known)) : "Error";
}

}  // namespace thimble::host::serve
