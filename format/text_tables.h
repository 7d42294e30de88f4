// The packed values and the limits of format/text.fbs.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "format/model_generated.h"
#include "platform/status.h"

namespace thimble {

constexpr uint32_t kNoToken = UINT32_MAX;
constexpr uint32_t kByteValues = 256;

constexpr uint32_t kMaxTokenBytes = 1024;
constexpr uint32_t kMaxAddedTokens = 16384;
constexpr uint32_t kMaxMarkedTokens = 256;  // With TokenOption::marks_spaces.
constexpr uint32_t kMaxAddedTokenBytes = 128;
constexpr uint32_t kMaxDecompositionParts = 4;
constexpr uint32_t kLastCodePoint = 0x10FFFF;

// ASCII's classes are fixed, so a file's ranges start after it.
constexpr uint32_t kFirstRangedCodePoint = 0x80;

struct CharacterRange {
  uint32_t first;
  schema::CharacterClass kind;

  static constexpr CharacterRange unpack(uint32_t bits) {
    return {bits >> 8U, static_cast<schema::CharacterClass>(bits & 0xFFU)};
  }
  constexpr uint32_t pack() const { return first << 8U | static_cast<uint32_t>(kind); }
};

// An entry of Tokenizer.token_options.
struct TokenOptions {
  uint32_t token = 0;
  schema::TokenOption options = schema::TokenOption::NONE;

  static constexpr TokenOptions unpack(uint32_t bits) {
    return {bits >> 8U, static_cast<schema::TokenOption>(bits & 0xFFU)};
  }
  constexpr uint32_t pack() const { return token << 8U | static_cast<uint32_t>(options); }
  constexpr bool has(schema::TokenOption option) const {
    return (static_cast<uint32_t>(options) & static_cast<uint32_t>(option)) != 0;
  }
};

// The left token is implied by where a merge is stored. The lowest rank merges first.
struct Merge {
  static constexpr uint32_t kTokenBits = 20;
  static constexpr uint32_t kRankBits = 22;
  static constexpr uint32_t kNoRank = (1U << kRankBits) - 1;

  uint32_t right = 0;
  uint32_t rank = kNoRank;
  uint32_t merged = 0;

  static constexpr Merge unpack(uint64_t bits) {
    return {static_cast<uint32_t>(bits >> (kRankBits + kTokenBits)),
            static_cast<uint32_t>(bits >> kTokenBits) & kNoRank,
            static_cast<uint32_t>(bits) & ((1U << kTokenBits) - 1)};
  }
  constexpr uint64_t pack() const {
    return (uint64_t{right} << kRankBits | rank) << kTokenBits | merged;
  }
};

// An entry of Composition.decompositions or Composition.pairs, which is found by its first two.
struct Triple {
  static constexpr uint32_t kBits = 21;

  uint32_t first = 0;
  uint32_t second = 0;
  uint32_t result = 0;

  static constexpr Triple unpack(uint64_t bits) {
    constexpr uint32_t kMask = (1U << kBits) - 1;
    return {static_cast<uint32_t>(bits >> (2 * kBits)),
            static_cast<uint32_t>(bits >> kBits) & kMask, static_cast<uint32_t>(bits) & kMask};
  }
  constexpr uint64_t pack() const { return (uint64_t{first} << kBits | second) << kBits | result; }
};

// An entry of Model.successors.
struct Successor {
  uint32_t token = 0;
  uint32_t next = 0;
  uint32_t percent = 0;  // How often `next` follows it. Zero marks padding.

  static constexpr Successor unpack(uint64_t bits) {
    return {static_cast<uint32_t>(bits >> 32U), static_cast<uint32_t>(bits) >> 8U,
            static_cast<uint32_t>(bits) & 0xFFU};
  }
  constexpr uint64_t pack() const { return uint64_t{token} << 32U | next << 8U | percent; }
};

// Among a template's symbols, control token t is this plus t.
constexpr uint32_t kFirstTemplateToken = kByteValues;

// A vector's values in place, or none if it is absent. Every target is little-endian, as the file
// is.
template <class T>
std::span<const T> values_of(const flatbuffers::Vector<T>* vector) {
  static_assert(FLATBUFFERS_LITTLEENDIAN);
  if (vector == nullptr) return {};
  return {vector->data(), vector->size()};
}

// Empty for an id that the tokenizer lacks.
std::string_view token_text(const schema::Tokenizer& tokenizer, uint32_t token);

bool is_control(const schema::Tokenizer& tokenizer, uint32_t token);

// Whether a reader of format 1 knows all that it has.
bool is_format_1(const schema::Tokenizer& tokenizer);

// Checks all that the tokenizer and the prompts rely on, in a model that has passed the FlatBuffers
// verifier.
Status verify_text_tables(const schema::Model& model);

// Null if the model has none. Opening a file leaves this table unchecked, so that firmware need not
// link the checks. `metadata` is the FlatBuffer that holds the model.
Result<const schema::Generation*> verified_generation(const schema::Model& model,
                                                      std::span<const uint8_t> metadata);

}  // namespace thimble
