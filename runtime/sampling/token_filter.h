#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "platform/status.h"
#include "runtime/tokenizer/tokenizer.h"
#include "thimble/thimble.h"

namespace thimble::sampling {

// Below the logit of any token that may be picked.
constexpr float kMaskedLogit = std::numeric_limits<float>::lowest();

// What a filter makes of tokens that it has not taken.
struct Forecast {
  bool allowed = true;
  uint32_t forced_token = kNoToken;  // The first of the text that must follow them, if any must.
  bool more_is_forced = false;       // That text has further tokens.
};

// What a token adds to the text of a reply.
struct Reading {
  std::string_view text;
  bool ends_text = false;
  bool complete = false;  // Nothing may follow the token.
};

constexpr Status kNoStopStrings{Code::invalid_argument,
                                "a stop string could cut the JSON, so a schema allows none"};

// Says which tokens may come next in a reply. A program that sets none links none.
class TokenFilter {
 public:
  virtual Status check_stop_string(std::string_view /*stop*/) const { return kNoStopStrings; }
  virtual void restart() = 0;
  virtual bool allows_penalties() const { return true; }  // For the next token.

  // Masks the others' logits, and returns how many tokens are left.
  virtual uint32_t mask(std::span<float> logits) = 0;

  // Takes one that was left, other than a stop token. True if nothing may follow it.
  virtual bool take(uint32_t token) = 0;

  // Takes a token, or kNoToken if the reply ends without one, and the text that it would give. What
  // is no text of the reply goes to the event instead. With `last`, nothing is held back.
  virtual Reading read(uint32_t token, std::string_view text, bool last, thimble_event& /*event*/) {
    const bool complete = token != kNoToken && take(token);
    return {text, last || complete, complete};
  }

  // Follows the last read(), once the event has its finish.
  virtual void close(thimble_event& /*event*/) {}

  virtual Forecast forecast(std::span<const uint32_t> tokens, tokenizer::Tokenizer& tokenizer) = 0;

 protected:
  ~TokenFilter() = default;
};

}  // namespace thimble::sampling
