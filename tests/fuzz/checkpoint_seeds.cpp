#include "tests/fuzz/checkpoint_seeds.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

#include "arena/checked.h"
#include "tools/convert/text/pieces.h"

namespace thimble::testing {
namespace {

using convert::Piece;

std::vector<Piece> make_pieces() {
  constexpr int kByte = 6;
  std::vector<Piece> pieces = {
      {"<unk>", Piece::kUnknown}, {"<s>", Piece::kControl}, {"</s>", Piece::kControl}};
  for (uint32_t byte = 0; byte < 256; ++byte)
    pieces.push_back({fmt::format("<0x{:02X}>", byte), kByte});
  for (const char* text : {"▁", "a", "b", "é", "ab", "▁ab"})
    pieces.push_back({text, Piece::kNormal, -static_cast<double>(pieces.size())});
  pieces.push_back({"<t>", Piece::kUserDefined});
  return pieces;
}

class GgufWriter {
 public:
  template <class T>
  void put(T number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void put(const std::string& text) {
    put(uint64_t{text.size()});
    bytes += text;
  }

  static uint32_t type_of(const nlohmann::json& value) {
    return value.is_array() ? 9 : value.is_string() ? 8 : value.is_number_float() ? 6 : 4;
  }
  void put_value(const nlohmann::json& value) {
    if (value.is_string()) return put(value.get<std::string>());
    if (value.is_number_float()) return put(value.get<float>());
    if (value.is_number()) return put(value.get<uint32_t>());
    put(type_of(value[0]));
    put(uint64_t{value.size()});
    for (const nlohmann::json& item : value) put_value(item);
  }

  std::string bytes = "GGUF";
};

nlohmann::json make_metadata(bool sentencepiece) {
  nlohmann::json metadata = nlohmann::json::parse(R"({"general.architecture": "llama",
      "general.alignment": 32, "split.count": 1, "llama.block_count": 1, "llama.embedding_length": 32,
      "llama.feed_forward_length": 32, "llama.attention.head_count": 2, "llama.context_length": 256,
      "llama.attention.head_count_kv": 1, "llama.attention.layer_norm_rms_epsilon": 0.001,
      "llama.attention.sliding_window": 100, "llama.rope.freq_base": 1000.0,
      "llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 2.0,
      "tokenizer.ggml.bos_token_id": 1, "tokenizer.ggml.eos_token_id": 2,
      "tokenizer.ggml.pre": "llama-bpe", "tokenizer.ggml.merges": ["a b"]})");
  metadata["tokenizer.ggml.model"] = sentencepiece ? "llama" : "gpt2";
  for (const Piece& piece : make_pieces()) {
    if (!sentencepiece && piece.spelling.starts_with("<0x")) continue;
    metadata["tokenizer.ggml.tokens"].push_back(piece.spelling);
    metadata["tokenizer.ggml.token_type"].push_back(piece.type);
    metadata["tokenizer.ggml.scores"].push_back(piece.score);
  }
  return metadata;
}

}  // namespace

// Every tensor starts at the same bytes, which are finite in each of the types.
std::string make_gguf(bool sentencepiece) {
  struct Tensor {
    std::string name;
    uint32_t type;
    std::vector<uint64_t> shape;
  };
  const uint64_t vocabulary = sentencepiece ? 270 : 16;
  const std::vector<Tensor> tensors = {{"token_embd", 2, {32, vocabulary}},
                                       {"output_norm", 0, {32}},
                                       {"rope_freqs", 0, {8}},
                                       {"blk.0.attn_norm", 0, {32}},
                                       {"blk.0.attn_q", 8, {32, 32}},
                                       {"blk.0.attn_k", 1, {32, 16}},
                                       {"blk.0.attn_v", 30, {32, 16}},
                                       {"blk.0.attn_output", 3, {32, 32}},
                                       {"blk.0.ffn_norm", 0, {32}},
                                       {"blk.0.ffn_gate", 6, {32, 32}},
                                       {"blk.0.ffn_up", 7, {32, 32}},
                                       {"blk.0.ffn_down", 20, {32, 32}}};
  const nlohmann::json metadata = make_metadata(sentencepiece);

  GgufWriter out;
  out.put(uint32_t{3});
  out.put(uint64_t{tensors.size()});
  out.put(uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata.items()) {
    out.put(key);
    out.put(GgufWriter::type_of(value));
    out.put_value(value);
  }
  for (const Tensor& tensor : tensors) {
    out.put(tensor.name + ".weight");
    out.put(static_cast<uint32_t>(tensor.shape.size()));
    for (const uint64_t extent : tensor.shape) out.put(extent);
    out.put(tensor.type);
    out.put(uint64_t{0});
  }
  out.bytes.resize(round_up(out.bytes.size(), 32) + std::max<uint64_t>(vocabulary * 18, 1100),
                   '\x3F');
  return out.bytes;
}

std::string make_sentencepiece_file() {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  for (const Piece& piece : make_pieces()) {
    protozero::pbf_writer fields(model, 1);
    fields.add_string(1, piece.spelling);
    fields.add_float(2, static_cast<float>(piece.score));
    fields.add_enum(3, piece.type);
  }
  protozero::pbf_writer(model, 2).add_enum(3, 2);      // It is BPE...
  protozero::pbf_writer(model, 3).add_bool(4, false);  // ...and keeps extra spaces.
  return bytes;
}

}  // namespace thimble::testing
