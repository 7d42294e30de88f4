#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// A request's prompt and sampling as the library takes them. It is made on the client's thread, so
// that tokenizing, and hashing and shrinking pictures, hold up nobody's tokens.
class Preparation {
 public:
  // Its memory is added to the request's while it lasts. Throws an ApiError.
  Preparation(Request& request, const Model& model);
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;

  static uint32_t under_way() { return under_way_; }

  const thimble_prompt& prompt() const { return prompt_; }
  uint64_t prompt_tokens() const { return prompt_tokens_; }
  const thimble_sampling& sampling() const { return sampling_; }  // With one seed for every turn.
  std::span<const thimble_logprob> logprobs() const { return reply_.logprobs(); }

 private:
  void prepare_prompt(const Request& request, const Model& model);
  void* allocate(size_t bytes) noexcept;

  static inline std::atomic<uint32_t> under_way_ = 0;

  ExtraReservation reservation_;
  ReplyOptions reply_;
  thimble_sampling sampling_{};
  thimble_prompt_part raw_text_;
  thimble_prompt prompt_;
  uint64_t prompt_tokens_ = 0;
  std::vector<std::unique_ptr<char[]>> blocks_;
  std::exception_ptr failure_;  // The library cannot take one.
};

}  // namespace thimble::host::serve
