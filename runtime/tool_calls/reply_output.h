// What one token adds to a reply: text, and deltas of calls.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "format/text_tables.h"
#include "runtime/tokenizer/utf8.h"
#include "runtime/tool_calls/syntax.h"
#include "runtime/tool_calls/text.h"

namespace thimble::tool_calls {

// Of arguments that one token adds. A token that needs no escape always fits, with what was held.
constexpr uint32_t kMaxTokenJsonBytes = kMaxTokenBytes + 6 * kMaxQuoteBytes;

// A response's value may start as a call does. For this many bytes a reply can be either.
constexpr uint32_t kMaxSharedBytes = 224;

// White space just before a marker belongs to the syntax, so this much is held back.
constexpr uint32_t kMaxHeldSpaceBytes = 16;
constexpr uint32_t kMaxHeldTextBytes = kMaxHeldSpaceBytes + kMaxSyntaxBytes;

class ReplyOutput {
 public:
  // Forgets what has been given out.
  void begin_token();

  void add_text(char byte) { text_.add(byte); }
  // Takes back the latest text, which turned out to open a call.
  void retract_text(size_t bytes) { text_.keep_first(before_space(text_.size() - bytes)); }
  // All of it, or all but the latest bytes and any white space before them.
  std::string_view release_text() { return release(text_.size()); }
  std::string_view release_text_before(size_t bytes) {
    return release(before_space(text_.size() - bytes));
  }

  void start_call(uint32_t tool, const char* name);
  void add_arguments(std::string_view json);
  void end_call();
  void cut_call();  // If one is open.

  bool made_calls() const { return calls_ > 0; }
  std::span<const thimble_call_delta> deltas() const { return {deltas_.data(), delta_count_}; }

 private:
  size_t before_space(size_t end) const;
  std::string_view release(size_t end);
  thimble_call_delta& open_delta();

  ShortText<kMaxSharedBytes + kMaxTokenBytes> text_;
  size_t released_bytes_ = 0;

  ShortText<kMaxTokenJsonBytes + utf8::kMaxCharacterBytes> arguments_;
  utf8::Sanitizer sanitizer_;
  std::array<thimble_call_delta, 2> deltas_{};  // A token starts at most one call.
  uint32_t delta_count_ = 0;

  const char* open_name_ = nullptr;
  uint32_t open_tool_ = 0;
  uint32_t calls_ = 0;
};

static_assert(kMaxHeldTextBytes <= kMaxSharedBytes);

}  // namespace thimble::tool_calls
