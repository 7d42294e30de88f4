#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace thimble::host::serve {

// Reads one HTTP/1.1 request from bytes that come in any cuts. It keeps Boost.Beast, which is slow
// to compile, inside one file.
class RequestParser {
 public:
  struct Taken {
    size_t input_bytes = 0;  // Zero if it needs more input after what it was given.
    size_t body_bytes = 0;
  };

  RequestParser();
  ~RequestParser();

  // Stops at the end of the head. Throws an ApiError if the bytes are not HTTP.
  Taken take(std::string_view input, std::span<char> body = {});
  bool has_head() const;
  bool is_done() const;

  // Once it has the head.
  std::string_view method() const;
  std::string_view target() const;
  std::string_view header(std::string_view name) const;  // Empty if there is none.
  size_t header_count() const;
  size_t header_count(std::string_view name) const;
  std::optional<uint64_t> content_length() const;
  bool takes_chunks() const;  // In a response.
  bool keeps_alive() const;

 private:
  struct Beast;
  std::unique_ptr<Beast> beast_;
};

std::string_view reason_phrase(int status);

}  // namespace thimble::host::serve
