#include "tools/convert/text/gguf_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/text/pieces.h"
#include "tools/convert/text/pipeline.h"
#include "tools/convert/text/sampling_defaults.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr const char* kTokens = "tokenizer.ggml.tokens";
constexpr const char* kTokenTypes = "tokenizer.ggml.token_type";
constexpr const char* kMerges = "tokenizer.ggml.merges";

// What a name in tokenizer.ggml.pre stands for.
struct NamedPipeline {
  const char* name;
  Splitting splitting;
  bool like_llama3 = false;  // It takes whole words first, and by default adds a BOS.
  bool composes = false;     // In a file from before that was stated.
};

constexpr auto kPipelines = std::to_array<NamedPipeline>({
    {"gpt-2", Splitting::gpt2},
    {"mpt", Splitting::gpt2},
    {"smollm", Splitting::digits_gpt2},
    {"starcoder", Splitting::digits_gpt2},
    {"refact", Splitting::digits_gpt2},
    {"llama-bpe", Splitting::llama3, true},
    {"llama3", Splitting::llama3, true},
    {"llama-v3", Splitting::llama3, true},
    {"falcon3", Splitting::llama3, true},
    {"lfm2", Splitting::llama3, true},
    {"dbrx", Splitting::llama3},       // And Granite 4.
    {"smaug-bpe", Splitting::llama3},  // And SmolLM3.
    {"qwen2", Splitting::qwen2, false, true},
    {"deepseek-r1-qwen", Splitting::qwen2, false, true},
    {"qwen35", Splitting::qwen3_5},
    {"gpt-4o", Splitting::gpt4o},
});

// A file names one or two of its stop tokens at most. Any of these ends a turn or a text.
constexpr auto kEndings = std::to_array<std::string_view>(
    {"</s>", "<eos>", "<EOT>", "<|endoftext|>", "<|end_of_text|>", "<|end|>", "<|im_end|>",
     "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<turn|>", "<|tool_response>",
     "<end_of_utterance>", "<｜end▁of▁sentence｜>"});

// These end the gap that a model fills in code. Some models have them as plain added tokens.
constexpr auto kGapEndings = std::to_array<std::string_view>(
    {"<|fim_pad|>", "<fim_pad>", "<|repo_name|>", "<reponame>", "<|file_sep|>"});

// Gemma 4 has these as control tokens. llama.cpp stores them as plain ones, to show them in
// replies.
constexpr auto kGemma4Tags =
    std::to_array<std::string_view>({"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                                     "<|tool_response>", "<tool_response|>", "<|\"|>"});

// The name of a token in GGUF, and in a template.
constexpr auto kRoles =
    std::to_array<std::pair<const char*, const char*>>({{"bos", "bos_token"},
                                                        {"eos", "eos_token"},
                                                        {"unknown", "unk_token"},
                                                        {"padding", "pad_token"},
                                                        {"seperator", "sep_token"},
                                                        {"mask", "mask_token"}});

// A list with one entry for each token.
const json& token_list(const JsonConfig& metadata, const char* key,
                       bool (json::*is_right)() const noexcept) {
  const json& list = metadata[key];
  if (!list.is_array() || list.size() != metadata[kTokens].size() || list.size() > kMaxVocabulary ||
      !std::ranges::all_of(list, is_right)) {
    metadata.refuse(key, "it must have an entry for each token; download the file again");
  }
  return list;
}

std::optional<size_t> id_of(const JsonConfig& metadata, const char* role) {
  const json& id = metadata[fmt::format("tokenizer.ggml.{}_token_id", role).c_str()];
  if (!id.is_number_unsigned() || id >= metadata[kTokens].size()) return std::nullopt;
  return id.get<size_t>();
}

const NamedPipeline& named_pipeline(const JsonConfig& metadata) {
  std::vector<const char*> names;
  for (const NamedPipeline& pipeline : kPipelines) {
    if (metadata["tokenizer.ggml.pre"] == pipeline.name) return pipeline;
    names.push_back(pipeline.name);
  }
  metadata.refuse("tokenizer.ggml.pre",
                  fmt::format("Thimble knows the splitting rules {}", fmt::join(names, ", ")));
}

json byte_level_tokenizer(const JsonConfig& metadata) {
  const NamedPipeline& pipeline = named_pipeline(metadata);
  // SmolLM3 has Llama 3's tokenizer, under the name of one that differs in this.
  const bool whole_words = pipeline.like_llama3 || metadata["general.architecture"] == "smollm3";
  const json& nfc = metadata["tokenizer.ggml.normalizer.nfc"];
  const bool composes = nfc.is_null() ? pipeline.composes : nfc == true;
  return {{"normalizer", composes ? json{{"type", "NFC"}} : json()},
          {"pre_tokenizer",
           {{"type", "Sequence"}, {"pretokenizers", splitting_steps(pipeline.splitting)}}},
          {"model", {{"merges", metadata[kMerges]}, {"ignore_merges", whole_words}}}};
}

// For a file with no types: the tokens that it names, and those that are spelled as markers are.
void guess_control_tokens(const JsonConfig& metadata, std::vector<Piece>& pieces) {
  for (Piece& piece : pieces) {
    const std::string& spelling = piece.spelling;
    const bool is_marker =
        spelling.size() > 4 && spelling.starts_with("<|") && spelling.ends_with("|>");
    if (is_marker || spelling == "<s>" || spelling == "<unk>" ||
        std::ranges::count(kEndings, spelling) != 0)
      piece.type = Piece::kControl;
  }
  for (const auto& [role, name] : kRoles) {
    if (const auto id = id_of(metadata, role)) pieces[*id].type = Piece::kControl;
  }
}

// GGUF has no place for rstrip, which Phi-3.5 and Phi-4-mini set on all but three tokens.
void restore_stripping(const JsonConfig& metadata, std::vector<Piece>& pieces) {
  if (metadata["general.architecture"] != "phi3" || metadata["tokenizer.ggml.pre"] == "dbrx")
    return;
  for (Piece& piece : pieces) {
    piece.strips_right = (piece.type == Piece::kControl || piece.type == Piece::kUserDefined) &&
                         piece.spelling != "<unk>" && piece.spelling != "<s>" &&
                         piece.spelling != "<|endoftext|>";
  }
}

void restore_control_tokens(const JsonConfig& metadata, std::vector<Piece>& pieces) {
  if (metadata["tokenizer.ggml.model"] != "gemma4") return;
  for (Piece& piece : pieces) {
    if (std::ranges::count(kGemma4Tags, piece.spelling) != 0) piece.type = Piece::kControl;
  }
}

std::vector<Piece> list_pieces(const JsonConfig& metadata, bool scored) {
  const json& tokens = token_list(metadata, kTokens, &json::is_string);
  const json types = metadata.has(kTokenTypes)
                         ? token_list(metadata, kTokenTypes, &json::is_number_integer)
                         : json(tokens.size(), Piece::kNormal);
  const json scores = scored ? token_list(metadata, "tokenizer.ggml.scores", &json::is_number)
                             : json(tokens.size(), 0);
  std::vector<Piece> pieces(tokens.size());
  for (size_t id = 0; id < pieces.size(); ++id) pieces[id] = {tokens[id], types[id], scores[id]};
  if (!metadata.has(kTokenTypes)) guess_control_tokens(metadata, pieces);
  restore_control_tokens(metadata, pieces);
  restore_stripping(metadata, pieces);
  return pieces;
}

std::set<uint64_t> find_stop_tokens(const JsonConfig& metadata, const std::vector<Piece>& pieces) {
  std::set<uint64_t> stops;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = id_of(metadata, role)) stops.insert(*id);
  }
  for (size_t id = 0; id < pieces.size(); ++id) {
    const Piece& piece = pieces[id];
    // To Gemma and Qwen, </s> is only a tag of HTML.
    const bool marks = piece.type == Piece::kControl ||
                       (piece.type == Piece::kUserDefined && piece.spelling != "</s>") ||
                       piece.spelling.starts_with("<|");
    if (marks && (std::ranges::count(kEndings, piece.spelling) != 0 ||
                  std::ranges::count(kGapEndings, piece.spelling) != 0))
      stops.insert(id);
  }
  return stops;
}

NamedTexts gguf_templates(const JsonConfig& metadata) {
  NamedTexts templates;
  const auto add = [&](const std::string& name, const std::string& key) {
    if (const json& text = metadata[key.c_str()]; text.is_string())
      templates[name] = text.get<std::string>();
  };
  add(kDefaultTemplate, "tokenizer.chat_template");
  for (const json& name : metadata["tokenizer.chat_templates"]) {
    if (name.is_string()) add(name, "tokenizer.chat_template." + name.get<std::string>());
  }
  return templates;
}

}  // namespace

TextSource gguf_text(const JsonConfig& metadata) {
  const json& model = metadata["tokenizer.ggml.model"];
  if (model != "gpt2" && model != "llama" && model != "gemma4") {
    metadata.refuse("tokenizer.ggml.model", "Thimble supports gpt2, llama and gemma4");
  }
  const std::vector<Piece> pieces = list_pieces(metadata, model == "llama");
  TextSource source = {.name = metadata.file(),
                       .chat_templates = gguf_templates(metadata),
                       .generation = gguf_generation_config(metadata),
                       .stop_tokens = find_stop_tokens(metadata, pieces),
                       .guesses_prefix_space = model == "llama"};
  const bool prefixed = model == "llama" && metadata["tokenizer.ggml.add_space_prefix"] != false;
  if (model == "gpt2") {
    source.tokenizer = byte_level_tokenizer(metadata);
  } else if (model == "llama") {
    source.tokenizer = sentencepiece_tokenizer(pieces, prefixed, metadata.file());
  } else {
    source.tokenizer = sentencepiece_tokenizer({}, prefixed, metadata.file());
    source.tokenizer["model"]["merges"] = metadata[kMerges];
  }
  add_vocabulary(pieces, model != "gpt2" && !prefixed, source.tokenizer);
  for (const auto& [role, name] : kRoles) {
    if (const auto id = id_of(metadata, role)) source.special_tokens[name] = pieces[*id].spelling;
  }

  // Early files of Gemma 4 wrongly say that it has no BOS.
  const json& stated = metadata["tokenizer.ggml.add_bos_token"];
  const bool usual = model != "gpt2" || named_pipeline(metadata).like_llama3;
  const bool adds_bos = stated.is_null() || model == "gemma4" ? usual : stated == true;
  if (const std::string bos = source.special_token("bos_token"); adds_bos && !bos.empty())
    open_texts_with(bos, source.tokenizer);
  return source;
}

}  // namespace thimble::convert
