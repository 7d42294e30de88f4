// Which tokens a machine that reads bytes would take next.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "format/text_tables.h"
#include "runtime/sampling/json_schema/automaton.h"
#include "runtime/sampling/token_filter.h"

namespace thimble::json_schema {

// A plain token is whole characters that need no escape, and end a string in no syntax. Its class
// is their number.
constexpr uint8_t kMostPlainCharacters = 252;
constexpr uint8_t kOtherClass = 253;
constexpr uint8_t kSilentClass = 254;
constexpr uint8_t kStopClass = 255;

// Enough to find where the first token ends. Each costs a try of every byte.
constexpr uint32_t kMostForcedBytes = 16;

class Vocabulary {
 public:
  // `token_classes` has a byte for each of the model's tokens, which this fills in.
  Vocabulary(const schema::Model& model, uint8_t* token_classes);

  bool has_text(uint32_t token) const { return classes_[token] <= kOtherClass; }
  std::string_view text(uint32_t token) const { return token_text(tokenizer_, token); }
  const schema::Tokenizer& tokenizer() const { return tokenizer_; }
  const uint8_t* classes() const { return classes_; }

 private:
  const schema::Tokenizer& tokenizer_;
  const uint8_t* classes_;
};

// Following every token through the machine would cost more than the model does. But inside a
// string nearly all tokens are plain, and only their length matters; and elsewhere nearly all fail
// within two bytes. Only the rest are followed.
template <class Machine, class Rules>
class TokenWalk {
 public:
  // Needed only during a call.
  struct Scratch {
    std::array<Machine, 2> paths;
    // A bit for each two bytes that may come next.
    std::array<uint32_t, 256 * 256 / 32> open_pairs;
  };

  TokenWalk(const Rules& rules, const Vocabulary& vocabulary, Scratch* scratch)
      : rules_(rules), vocabulary_(vocabulary), scratch_(scratch) {}

  const Machine* after(const Machine& from, std::string_view bytes) {
    const Machine* paths = &from;
    for (const char byte : bytes) {
      Machine& next = scratch_->paths[paths == scratch_->paths.data() ? 1 : 0];
      if (!next.follow(rules_, *paths, static_cast<uint8_t>(byte))) return nullptr;
      paths = &next;
    }
    return paths;
  }

  uint32_t count_next_bytes(const Machine& from, uint32_t enough, char& last_byte) {
    uint32_t count = 0;
    for (uint32_t value = 0; value < kByteValues && count < enough; ++value) {
      const auto byte = static_cast<char>(value);
      if (after(from, {&byte, 1}) == nullptr) continue;
      last_byte = byte;
      ++count;
    }
    return count;
  }

  void find_open_pairs(const Machine& from) {
    auto& [one, two] = scratch_->paths;
    scratch_->open_pairs.fill(0);
    for (uint32_t first = 0; first < kByteValues; ++first) {
      if (!one.follow(rules_, from, static_cast<uint8_t>(first))) continue;
      for (uint32_t pair = first * kByteValues; pair < (first + 1) * kByteValues; ++pair) {
        if (two.follow(rules_, one, static_cast<uint8_t>(pair)))
          scratch_->open_pairs[pair / 32] |= 1U << pair % 32;
      }
    }
  }

  bool opens_well(std::string_view bytes) const {
    if (bytes.size() == 1) return true;
    const uint32_t pair =
        static_cast<uint8_t>(bytes[0]) * kByteValues + static_cast<uint8_t>(bytes[1]);
    return (scratch_->open_pairs[pair / 32] >> pair % 32 & 1) != 0;
  }

  uint32_t mask(const Machine& from, std::span<float> logits) {
    const PlainRoom room = from.plain_room(rules_);
    const uint32_t most_plain = std::min<uint32_t>(room.characters, kMostPlainCharacters);
    const bool length_decides = room.only_strings || most_plain == kMostPlainCharacters;
    if (!length_decides) find_open_pairs(from);
    const bool whole = from.is_whole(rules_);

    const auto* bytes =
        reinterpret_cast<const char*>(vocabulary_.tokenizer().token_bytes()->data());
    const uint32_t* starts = vocabulary_.tokenizer().token_starts()->data();
    const auto allows = [&](uint32_t token) {
      const uint8_t kind = vocabulary_.classes()[token];
      if (kind <= most_plain) return true;
      if (kind > kOtherClass) return kind == kStopClass && whole;
      const std::string_view text(bytes + starts[token], starts[token + 1] - starts[token]);
      return (length_decides ? kind == kOtherClass : opens_well(text)) &&
             after(from, text) != nullptr;
    };
    auto left = static_cast<uint32_t>(logits.size());
    for (uint32_t token = 0; token < logits.size(); ++token) {
      if (allows(token)) continue;
      logits[token] = sampling::kMaskedLogit;
      --left;
    }
    return left;
  }

  sampling::Forecast forecast(const Machine& from, std::span<const uint32_t> tokens,
                              tokenizer::Tokenizer& tokenizer) {
    const Machine* paths = &from;
    for (const uint32_t token : tokens) {
      if (!vocabulary_.has_text(token)) return {.allowed = false};
      paths = after(*paths, vocabulary_.text(token));
      if (paths == nullptr) return {.allowed = false};
    }

    tokenizer.restart(tokenizer::Normalizer::Start::continuation);
    const std::span text = tokenizer.room(0).first(kMostForcedBytes);
    uint32_t bytes = 0;
    while (bytes < text.size() && count_next_bytes(*paths, 2, text[bytes]) == 1)
      paths = after(*paths, {&text[bytes++], 1});
    if (bytes == 0 || !utf8::is_valid({text.data(), bytes})) return {};
    tokenizer.add(bytes);
    tokenizer.close(kNoToken);
    const uint32_t first = tokenizer.next();
    return {.forced_token = first, .more_is_forced = tokenizer.next() != kNoToken};
  }

 private:
  const Rules& rules_;
  const Vocabulary& vocabulary_;
  Scratch* scratch_;
};

}  // namespace thimble::json_schema
