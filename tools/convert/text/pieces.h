// A vocabulary as a list, the way that SentencePiece and GGUF store it, turned into tokenizer.json.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace thimble::convert {

struct Piece {
  // Both formats number them alike. Bytes are 6.
  enum Type : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused };

  std::string spelling;
  int type = kNormal;
  double score = 0;
  bool strips_left = false;  // Of white space. Neither format stores these, but a config may.
  bool strips_right = false;
};

// All but the vocabulary. Fails, naming `file`, if the pieces imply too many merges.
nlohmann::json sentencepiece_tokenizer(const std::vector<Piece>& pieces, bool with_prefix_space,
                                       const std::string& file);

// With `normalized`, a space in a text will do for a user-defined piece's mark.
void add_vocabulary(const std::vector<Piece>& pieces, bool normalized, nlohmann::json& tokenizer);
void open_texts_with(const std::string& bos, nlohmann::json& tokenizer);

}  // namespace thimble::convert
