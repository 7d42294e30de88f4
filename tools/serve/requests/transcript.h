#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/requests/request.h"

namespace thimble::host::serve {

// About a page of tokens. Transcripts are compared only in whole blocks. If one more byte could
// change which session a request gets, its cached_tokens would let it guess at another's text.
constexpr size_t kBlockBytes = 128;

// Stands for the start of a text.
struct PrefixHash {
  uint64_t bytes = 0;
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.

  void add(std::string_view more);
  bool operator==(const PrefixHash&) const = default;
};

// A prompt as one string, which a later turn of the same chat extends. It only guides a choice:
// what is really reused is the library's decision, token by token.
class Transcript {
 public:
  explicit Transcript(const Request& request);
  void add_reply(const thimble_event& event);
  void forget_reply();

  // Of the reply so far, up to the last that gave any reasoning.
  uint64_t reasoning_tokens() const { return reasoning_tokens_; }

  PrefixHash system() const { return first(system_bytes_); }  // With any tools.
  PrefixHash with_reply() const;  // As the next turn's prompt will start.

  // Of the prompt up to the ends of blocks: at first of each, and then further and further apart.
  const std::vector<PrefixHash>& marks() const { return marks_; }
  uint64_t common_bytes(std::span<const PrefixHash> other_marks) const;
  bool starts_with(const PrefixHash& start) const;

 private:
  void add_messages(const Request& request);
  PrefixHash first(uint64_t bytes) const;

  std::string prompt_;
  std::vector<PrefixHash> marks_;
  const chat::ReplySplitter fresh_splitter_;
  chat::ReplySplitter splitter_;  // A client sends back only the answer.
  PrefixHash whole_;
  PrefixHash trimmed_;         // Without the spaces that end the reply so far.
  uint64_t system_bytes_ = 0;  // With the tools.
  uint64_t reply_tokens_ = 0;
  uint64_t reasoning_tokens_ = 0;
  bool of_tokens_;
  bool of_chat_;
};

}  // namespace thimble::host::serve
