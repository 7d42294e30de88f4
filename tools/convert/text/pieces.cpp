#include "tools/convert/text/pieces.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "arena/checked.h"
#include "format/text_tables.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/text/pipeline.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

// As much as a tokenizer.json may hold. A piece can have a merge for each of its bytes.
constexpr uint64_t kMaxMergeTextBytes = 256 * kMiB;

// SentencePiece joins the two neighbours that make the piece with the best score.
json merges_by_score(const std::vector<Piece>& pieces, const std::string& file) {
  std::map<std::string, size_t> ids;
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (pieces[id].type == Piece::kNormal && pieces[id].spelling.size() <= kMaxTokenBytes)
      ids.emplace(pieces[id].spelling, id);
  }
  std::vector<std::tuple<double, size_t, size_t, size_t>> merges;
  // A file made from tokenizer.json has no scores. Its ids are in order, but runs of spaces go
  // last.
  const bool scored =
      std::ranges::adjacent_find(pieces, std::not_equal_to<>(), &Piece::score) != pieces.end();
  uint64_t text_bytes = 0;
  for (const auto& [piece, id] : ids) {
    const bool only_spaces =
        piece.starts_with(kSpaceMark) && piece.find_first_not_of(kSpaceMark) == piece.npos;
    const double score = scored ? pieces[id].score : only_spaces ? -1 : 0;
    for (size_t cut = 1; cut < piece.size(); ++cut) {
      const auto left = ids.find(piece.substr(0, cut));
      const auto right = ids.find(piece.substr(cut));
      if (left == ids.end() || right == ids.end() || std::isnan(score)) continue;
      merges.emplace_back(-score, id, left->second, right->second);
      text_bytes += piece.size();
      if (merges.size() > Merge::kNoRank || text_bytes > kMaxMergeTextBytes)
        fail("{} has pieces that imply more merges than Thimble supports", file);
    }
  }
  std::ranges::sort(merges);
  json pairs = json::array();
  for (const auto& [cost, id, left, right] : merges)
    pairs.push_back(json::array({pieces[left].spelling, pieces[right].spelling}));
  return pairs;
}

}  // namespace

json sentencepiece_tokenizer(const std::vector<Piece>& pieces, bool with_prefix_space,
                             const std::string& file) {
  const json steps = space_marking_steps(with_prefix_space);
  return {{"normalizer", {{"type", "Sequence"}, {"normalizers", steps}}},
          {"model", {{"byte_fallback", true}, {"merges", merges_by_score(pieces, file)}}}};
}

void add_vocabulary(const std::vector<Piece>& pieces, bool normalized, json& tokenizer) {
  json& vocab = tokenizer["model"]["vocab"] = json::object();
  for (size_t id = 0; id < pieces.size(); ++id) {
    const Piece& piece = pieces[id];
    // Unused ones pad the vocabulary out to the embedding's rows.
    if (piece.type == Piece::kUnused || !vocab.emplace(piece.spelling, id).second) continue;
    const bool special = piece.type == Piece::kControl || piece.type == Piece::kUnknown;
    if (!special && piece.type != Piece::kUserDefined) continue;
    tokenizer["added_tokens"].push_back(
        {{"id", id},
         {"content", piece.spelling},
         {"special", special},
         {"lstrip", piece.strips_left},
         {"rstrip", piece.strips_right},
         {"normalized", normalized && piece.spelling.starts_with(kSpaceMark)}});
  }
}

void open_texts_with(const std::string& bos, json& tokenizer) {
  tokenizer["post_processor"] = {{"type", "TemplateProcessing"},
                                 {"single", json::array({{{"SpecialToken", {{"id", bos}}}}})}};
}

}  // namespace thimble::convert
