#include "tests/support/tiny_model.h"

#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "kernels/numerics.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/tiny_tokenizer.h"
#include "tools/convert/encode.h"
#include "tools/convert/text/import_text.h"

namespace thimble::testing {
namespace {

using convert::FloatMatrix;

// The standard fixes the generator's output but not its distributions', so this has its own.
FloatMatrix random_matrix(std::mt19937& random, uint32_t rows, uint32_t columns, float mean,
                          float deviation) {
  FloatMatrix matrix(rows, columns);
  for (float& value : matrix.values) {
    float sum = 0;
    for (int term = 0; term < 3; ++term) sum += static_cast<float>(random() >> 8U) * 0x1p-23F - 1;
    const float half = kernels::half_to_float(kernels::float_to_half(mean + deviation * sum));
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(half) & 0xFFFF0000U);
  }
  return matrix;
}

template <class T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

}  // namespace

TinyWeights tiny_weights(const TinyShape& shape) {
  std::mt19937 random(shape.seed);
  TinyWeights weights;
  const auto add_norm = [&](const std::string& name) {
    weights[name + ".weight"] = random_matrix(random, 1, shape.width, 1, 0.2F);
  };
  // For inputs of unit size, the outputs have the size `gain`.
  const auto add = [&](const std::string& name, uint32_t rows, uint32_t columns, float gain) {
    weights[name + ".weight"] =
        random_matrix(random, rows, columns, 0, gain / std::sqrt(static_cast<float>(columns)));
  };
  const uint32_t queries = shape.query_heads * shape.head_size;
  const uint32_t keys = shape.kv_heads * shape.head_size;
  add("model.embed_tokens", shape.vocabulary, shape.width, 2);
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    const std::string prefix = "model.layers." + std::to_string(layer) + ".";
    add_norm(prefix + "input_layernorm");
    add(prefix + "self_attn.q_proj", queries, shape.width, 1.4F);
    add(prefix + "self_attn.k_proj", keys, shape.width, 1.4F);
    add(prefix + "self_attn.v_proj", keys, shape.width, 1);
    add(prefix + "self_attn.o_proj", shape.width, queries, 1);
    add_norm(prefix + "post_attention_layernorm");
    add(prefix + "mlp.gate_proj", shape.hidden_width, shape.width, 1);
    add(prefix + "mlp.up_proj", shape.hidden_width, shape.width, 1);
    add(prefix + "mlp.down_proj", shape.width, shape.hidden_width, 1);
  }
  add_norm("model.norm");
  if (!shape.tied) add("lm_head", shape.vocabulary, shape.width, 2);
  return weights;
}

void write_safetensors(const std::filesystem::path& path, const TinyWeights& weights,
                       const std::string& type) {
  nlohmann::json header = {{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, matrix] : weights) {
    const size_t begin = data.size();
    for (const float value : matrix.values) {
      if (type == "F16") {
        append(data, kernels::float_to_half(value));
      } else if (type == "BF16") {
        append(data, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16U));
      } else {
        append(data, value);
      }
    }
    std::vector<uint32_t> shape = {matrix.rows, matrix.columns};
    if (matrix.rows == 1) shape.erase(shape.begin());
    header[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
  }
  const std::string text = header.dump();
  std::string length;
  append<uint64_t>(length, text.size());
  std::ofstream(path, std::ios::binary) << length << text << data;
}

void write_tiny_checkpoint(const std::filesystem::path& folder, const TinyShape& shape) {
  std::filesystem::create_directories(folder);
  write_tiny_tokenizer(folder);
  write_safetensors(folder / "model.safetensors", tiny_weights(shape));
  std::ofstream(folder / "config.json") << nlohmann::json{
      {"architectures", {"LlamaForCausalLM"}},
      {"model_type", "llama"},
      {"hidden_act", "silu"},
      {"num_hidden_layers", shape.layers},
      {"hidden_size", shape.width},
      {"intermediate_size", shape.hidden_width},
      {"num_attention_heads", shape.query_heads},
      {"num_key_value_heads", shape.kv_heads},
      {"head_dim", shape.head_size},
      {"vocab_size", shape.vocabulary},
      {"max_position_embeddings", shape.context_tokens},
      {"rms_norm_eps", kTinyNormEpsilon},
      {"rope_theta", kTinyRopeBase},
      {"tie_word_embeddings", shape.tied},
  };
}

TinyModel make_tiny_model(const TinyShape& shape, const std::string& weights,
                          uint32_t group_columns, const std::vector<std::string>& tensors) {
  const TemporaryFolder folder;
  write_tiny_checkpoint(folder.path(), shape);
  convert::Progress silent;
  const convert::Checkpoint checkpoint(folder.path(), silent);
  schema::ModelT base;
  base.name = "tiny";
  convert::import_text(folder.path(), shape.vocabulary, base);
  const convert::Recipe recipe(weights, group_columns, tensors);
  convert::Draft draft = convert::lay_out(base, checkpoint, recipe, shape.layers);
  convert::Encoder(checkpoint, draft, 1).encode_all_uncalibrated();
  return {draft.whole_file()};
}

}  // namespace thimble::testing
