// GGUF keeps a vocabulary, but of the rest of a tokenizer only its name.
#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "format/model_file.h"
#include "format/text_tables.h"
#include "tools/convert/failure.h"
#include "tools/convert/gguf/model.h"
#include "tools/convert/text/pipeline.h"

namespace thimble::convert {
namespace {

using nlohmann::json;
using schema::SplitRule;

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused };

constexpr const char* kTokens = "tokenizer.ggml.tokens";

// A list with one entry for each token.
const json& token_list(const Settings& metadata, const char* key,
                       bool (json::*is_right)() const noexcept) {
  const json& list = metadata[key];
  if (!list.is_array() || list.size() != metadata[kTokens].size() || list.size() > kMaxVocabulary ||
      !std::ranges::all_of(list, is_right)) {
    metadata.refuse(key, "it must have an entry for each token; download the file again");
  }
  return list;
}

SplitRule named_rule(const Settings& metadata) {
  const json& name = metadata["tokenizer.ggml.pre"];
  if (name == "gpt-2") return SplitRule::gpt2;
  if (name == "smollm") return SplitRule::digits_gpt2;
  if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") return SplitRule::llama3;
  if (name == "qwen2" || name == "deepseek-r1-qwen") return SplitRule::qwen2;
  metadata.refuse("tokenizer.ggml.pre",
                  "Thimble knows the splitting rules gpt-2, smollm, llama-bpe and qwen2");
}

json byte_level_tokenizer(const Settings& metadata) {
  const SplitRule rule = named_rule(metadata);
  return {{"normalizer", rule == SplitRule::qwen2 ? json{{"type", "NFC"}} : json()},
          {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", splitting_steps(rule)}}},
          {"model",
           {{"merges", metadata["tokenizer.ggml.merges"]},
            {"ignore_merges", rule == SplitRule::llama3}}}};
}

// SentencePiece joins the two neighbours that make the piece with the best score.
json merges_by_score(const Settings& metadata, const json& types) {
  const json& scores = token_list(metadata, "tokenizer.ggml.scores", &json::is_number);
  std::map<std::string, size_t> pieces;
  for (size_t id = 0; id < types.size(); ++id) {
    const std::string piece = metadata[kTokens][id];
    if (types[id] == kNormal && piece.size() <= kMaxTokenBytes) pieces.emplace(piece, id);
  }
  std::vector<std::tuple<double, size_t, size_t, size_t>> merges;
  // A file made from tokenizer.json has no scores. Its ids are in order, but runs of spaces go
  // last.
  const bool scored = std::ranges::adjacent_find(scores, std::not_equal_to<>()) != scores.end();
  for (const auto& [piece, id] : pieces) {
    const bool only_spaces =
        piece.starts_with(kSpaceMark) && piece.find_first_not_of(kSpaceMark) == piece.npos;
    const double score = scored ? scores[id].get<double>() : only_spaces ? -1 : 0;
    for (size_t cut = 1; cut < piece.size(); ++cut) {
      const auto left = pieces.find(piece.substr(0, cut));
      const auto right = pieces.find(piece.substr(cut));
      if (left == pieces.end() || right == pieces.end() || std::isnan(score)) continue;
      merges.emplace_back(-score, id, left->second, right->second);
    }
  }
  std::ranges::sort(merges);
  json pairs = json::array();
  for (const auto& [cost, id, left, right] : merges) {
    pairs.push_back(json::array({metadata[kTokens][left], metadata[kTokens][right]}));
  }
  return pairs;
}

json sentencepiece_tokenizer(const Settings& metadata, const json& types) {
  const json steps = space_marking_steps(metadata["tokenizer.ggml.add_space_prefix"] != false);
  return {{"normalizer", {{"type", "Sequence"}, {"normalizers", steps}}},
          {"model", {{"byte_fallback", true}, {"merges", merges_by_score(metadata, types)}}}};
}

void add_tokens(const json& tokens, const json& types, json& tokenizer) {
  json& vocab = tokenizer["model"]["vocab"] = json::object();
  for (size_t id = 0; id < tokens.size(); ++id) {
    // Unused ones pad the vocabulary out to the embedding's rows.
    if (types[id] == kUnused || !vocab.emplace(tokens[id].get<std::string>(), id).second) continue;
    const bool special = types[id] == kControl || types[id] == kUnknown;
    if (special || types[id] == kUserDefined) {
      tokenizer["added_tokens"].push_back(
          {{"id", id}, {"content", tokens[id]}, {"special", special}});
    }
  }
}

}  // namespace

TextSource gguf_text(const Settings& metadata) {
  const json& model = metadata["tokenizer.ggml.model"];
  if (model != "gpt2" && model != "llama") {
    metadata.refuse("tokenizer.ggml.model", "Thimble supports gpt2 and llama");
  }
  const json& tokens = token_list(metadata, kTokens, &json::is_string);
  const json& types = token_list(metadata, "tokenizer.ggml.token_type", &json::is_number);
  TextSource source = {metadata.file(), model == "llama" ? sentencepiece_tokenizer(metadata, types)
                                                         : byte_level_tokenizer(metadata)};
  source.guesses_prefix_space = model == "llama";
  add_tokens(tokens, types, source.tokenizer);

  const auto id_of = [&](const char* role) {
    const json& id = metadata[fmt::format("tokenizer.ggml.{}_token_id", role).c_str()];
    return id.is_number_unsigned() && id < tokens.size() ? std::optional(id.get<size_t>())
                                                         : std::nullopt;
  };
  if (const auto id = id_of("bos")) source.bos = tokens[*id];
  if (const auto id = id_of("eos")) source.eos = tokens[*id];
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = id_of(role)) source.stop_tokens.insert(*id);
  }

  // Where the file is silent, Llama's two tokenizers add a BOS.
  const json& adds_bos = metadata["tokenizer.ggml.add_bos_token"];
  const bool is_llamas = model == "llama" || named_rule(metadata) == SplitRule::llama3;
  if (!source.bos.empty() && (adds_bos.is_null() ? is_llamas : adds_bos == true)) {
    source.tokenizer["post_processor"] = {
        {"type", "TemplateProcessing"},
        {"single", json::array({{{"SpecialToken", {{"id", source.bos}}}}})}};
  }
  if (const json& text = metadata["tokenizer.chat_template"]; text.is_string()) {
    source.chat_template = text.get<std::string>();
  }
  return source;
}

}  // namespace thimble::convert
