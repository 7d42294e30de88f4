#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "arena/arena.h"
#include "format/text_tables.h"
#include "runtime/tokenizer/utf8.h"

namespace thimble::tokenizer {

// Readies a text for the splitter, and holds it meanwhile: it adds any prefix space, and brings the
// text into normalization form C if the model wants that. Bytes that are not UTF-8 pass unchanged.
class Normalizer {
 public:
  // take() stops for want of room only when text() has this much.
  static constexpr uint32_t kFullBytes = 512;

  enum class Start : uint8_t { first_text, after_token, after_stripping_token, continuation };

  Normalizer(Arena& arena, const schema::Tokenizer& tables);

  void restart(Start start);

  // Returns how many bytes it took. With `ends`, the input is all that is left of the text.
  uint32_t take(std::string_view input, bool ends);
  bool finished() const { return finished_; }

  std::string_view text() const { return {buffers_->text.data() + first_, end_ - first_}; }
  void drop(uint32_t bytes) { first_ += bytes; }

 private:
  // A character and the marks after it. Unicode's stream-safe text has at most 30 of those.
  static constexpr uint32_t kClusterPoints = 32;

  struct Buffers {
    // Past kFullBytes there is room for a cluster that was ended, and for the last.
    std::array<char, kFullBytes + 3 * kClusterPoints * utf8::kMaxCharacterBytes> text;
    std::array<uint32_t, kClusterPoints> points;  // Decomposed, and in canonical order.
    std::array<uint8_t, kClusterPoints> classes;
  };

  void add_prefix_space(std::string_view input);
  void add_decomposed(uint32_t code_point);
  void add(uint32_t code_point);
  void compose_cluster();
  void write_cluster();
  uint8_t class_of(uint32_t code_point) const;
  uint32_t composite_of(uint32_t first, uint32_t second) const;

  const schema::Tokenizer* tables_ = nullptr;
  Buffers* buffers_ = nullptr;
  uint32_t first_ = 0;
  uint32_t end_ = 0;
  uint8_t cluster_points_ = 0;
  bool owes_space_ = false;
  bool strips_ = false;  // Nothing but white space has come since a token that swallows it.
  bool finished_ = false;
};

}  // namespace thimble::tokenizer
