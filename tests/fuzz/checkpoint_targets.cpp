// The files that the converter reads. It must refuse each in words, with a std::runtime_error, or
// lay out a model that the library accepts.
#include <array>
#include <nlohmann/json.hpp>

#include "tests/fuzz/checkpoint_seeds.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/specimens.h"
#include "tests/fuzz/target.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/tiny_stream3r.h"
#include "tools/chat/tool_format.h"
#include "tools/convert/convert.h"
#include "tools/convert/families/stream3r.h"
#include "tools/convert/text/chat_template.h"
#include "tools/host/failure.h"

namespace thimble::testing {
namespace {

namespace fs = std::filesystem;

const fs::path& checkpoints() {
  static const TemporaryFolder root;
  if (fs::exists(root.path() / "text")) return root.path();
  TinyShape shape = kSpecimenShape;
  shape.layers = 1;
  for (const char* name : {"text", "pieces", "shards"})
    write_tiny_checkpoint(root.path() / name, shape);
  shape.vision = kSpecimenVision;
  write_tiny_checkpoint(root.path() / "vision", shape);
  write_tiny_stream3r(root.path() / "stream3r", kLeastStream3r);

  fs::remove(root.path() / "pieces/tokenizer.json");
  write_file(root.path() / "pieces/tokenizer.model", make_sentencepiece_file());
  write_file(root.path() / "pieces/tokenizer_config.json",
             R"({"legacy": false, "add_bos_token": true,
      "added_tokens_decoder": {"270": {"content": "<x>", "special": true}}, "eos_token": {"content": "</s>"},
      "chat_template": [{"name": "default", "template": "{{ bos_token }}"}]})");
  write_file(root.path() / "pieces/added_tokens.json", R"({"<y>": 271})");
  write_file(root.path() / "pieces/special_tokens_map.json",
             R"({"additional_special_tokens": ["<y>"]})");
  write_file(root.path() / "text/generation_config.json", R"({"eos_token_id": [2, 5]})");
  fs::rename(root.path() / "shards/model.safetensors", root.path() / "shards/1.safetensors");
  write_file(root.path() / "shards/model.safetensors.index.json",
             R"({"weight_map": {"a": "1.safetensors"}})");
  return root.path();
}

enum class Depth : uint8_t { tensors, whole };

// Says whether it was accepted.
bool convert_or_refuse(const fs::path& path, Depth depth) {
  convert::Progress silent;
  try {
    if (convert::is_geometry_checkpoint(path)) {
      const convert::GeometryCheckpoint checkpoint(path, silent);
      const convert::TensorMap map = checkpoint.map();
      for (const convert::LinearGroup& group : map.groups) group.read(checkpoint.tensors());
      return true;
    }
    const convert::Checkpoint checkpoint(path, silent);
    convert::check_values(checkpoint.tensors());
    if (depth == Depth::tensors) return true;
    schema::ModelT base;
    convert::ModelBuilder builder =
        convert::start_conversion(checkpoint, convert::Options(), base, silent).builder;
    const Input bytes = builder.seal();
    const thimble_file file = {bytes.data(), bytes.size()};
    expect_ok(thimble_file_verify(&file));
    return true;
  } catch (const std::runtime_error& refusal) {
    expect(refusal.what()[0] != '\0', "a refusal has a reason");
    return false;
  }
}

void try_in_place_of(const char* name, std::string_view bytes, Depth depth) {
  const fs::path path = checkpoints() / name;
  const std::string original = read_file(path);
  write_file(path, bytes);
  convert_or_refuse(path.parent_path(), depth);
  write_file(path, original);
}

template <const auto& kFiles>
void replace_a_file(Input input) {
  Choices choices(input);
  const char* name = kFiles[choices.below(kFiles.size())];
  try_in_place_of(name, as_text(choices.rest()), Depth::whole);
}

template <const auto& kFiles>
Seeds read_originals() {
  Seeds seeds;
  for (const char* name : kFiles) {
    const fs::path path = checkpoints() / name;
    expect(convert_or_refuse(path.parent_path(), Depth::whole), "a seed is accepted");
    seeds.push_back(choosing(seeds.size(), read_file(path)));
  }
  return seeds;
}

// ---- Configurations and vocabularies ----

constexpr std::array kConfigs = {"text/config.json",
                                 "vision/config.json",
                                 "vision/preprocessor_config.json",
                                 "vision/processor_config.json",
                                 "stream3r/config.json",
                                 "text/generation_config.json",
                                 "shards/model.safetensors.index.json"};

Seeds make_configs() {
  Seeds seeds = read_originals<kConfigs>();
  for (
      const char* more : {
          R"({"rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
               "original_max_position_embeddings": 64}})",
          R"({"rope_parameters": {"type": "yarn", "factor": 2, "beta_fast": 32, "beta_slow": 1, "truncate": false,
               "attention_factor": 1.1, "rope_theta": 500}})",
          R"({"model_type": "mistral", "sliding_window": 64, "layer_types": ["sliding_attention"]})",
          R"({"model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 0, "attention_bias": true})"}) {
    nlohmann::json config = nlohmann::json::parse(seeds[0].substr(1));
    config.update(nlohmann::json::parse(more));
    seeds.push_back(choosing(0, config.dump()));
  }
  return seeds;
}

constexpr std::array kVocabularies = {"text/tokenizer.json",      "text/tokenizer_config.json",
                                      "vision/tokenizer.json",    "vision/chat_template.json",
                                      "pieces/tokenizer.model",   "pieces/tokenizer_config.json",
                                      "pieces/added_tokens.json", "pieces/special_tokens_map.json"};

Seeds make_vocabularies() {
  Seeds seeds = read_originals<kVocabularies>();
  seeds.push_back(choosing(0, R"({"normalizer": {"type": "NFC"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]},
      "added_tokens": [{"id": 3, "content": "<s>", "special": true, "lstrip": true}, {"id": 9, "content": "ba", "normalized": true}],
      "model": {"ignore_merges": true, "vocab": {"a": 0, "b": 1, "ab": 2, "aab": 4}, "merges": [["a", "b"]]}})"));
  return seeds;
}

// ---- Weights ----

constexpr std::array kWeights = {"text/model.safetensors", "stream3r/model.safetensors"};

std::string header_of(const std::string& file) {
  uint64_t bytes = 0;
  file.copy(reinterpret_cast<char*>(&bytes), sizeof bytes);
  return file.substr(sizeof bytes, bytes);
}

// The input is the header of one of the files, or else a whole file.
void read_safetensors(Input input) {
  Choices choices(input);
  const uint32_t kind = choices.below(kWeights.size() + 1);
  const std::string_view text = as_text(choices.rest());
  if (kind == kWeights.size()) return try_in_place_of(kWeights[0], text, Depth::tensors);
  std::string file = read_file(checkpoints() / kWeights[kind]);
  const uint64_t bytes = text.size();
  file.replace(sizeof bytes, header_of(file).size(), text);
  file.replace(0, sizeof bytes, reinterpret_cast<const char*>(&bytes), sizeof bytes);
  try_in_place_of(kWeights[kind], file, Depth::tensors);
}

Seeds make_safetensors() {
  Seeds seeds = read_originals<kWeights>();
  seeds.push_back(choosing(kWeights.size(), seeds[0].substr(1)));
  for (size_t kind = 0; kind < kWeights.size(); ++kind)
    seeds[kind] = choosing(kind, header_of(seeds[kind].substr(1)));
  return seeds;
}

bool converts_as_gguf(std::string_view bytes) {
  write_file(checkpoints() / "model.gguf", bytes);
  return convert_or_refuse(checkpoints() / "model.gguf", Depth::whole);
}

Seeds make_ggufs() {
  const Seeds seeds = {make_gguf(false), make_gguf(true)};
  expect(std::ranges::all_of(seeds, converts_as_gguf), "a seed is accepted");
  return seeds;
}

// ---- Chat templates ----

void read_template(Input input) {
  const convert::Recognition found = convert::recognize_template(as_text(input), "<s>", "</s>");
  expect(found.style || !found.obstacle.empty(), "a refusal has a reason");
  try {
    const host::chat::Template source(as_text(input), {{"bos_token", "<s>"}});
    expect(!find_tool_format(source, as_text(input)).syntax.marker.empty(), "a call has a marker");
  } catch (const host::Failure&) {
    expect(!found.style, "a template that has a style can be read");
  }
}

Seeds make_templates() {
  return {
      nlohmann::json::parse(
          read_file(checkpoints() / "text/tokenizer_config.json"))["chat_template"],
      nlohmann::json::parse(
          read_file(checkpoints() / "vision/chat_template.json"))["chat_template"],
      R"({{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% for c in m.tool_calls %}
<call>{{ c.function.name }}:{{ c.function.arguments | tojson }}</call>{% endfor %}<end>{% endfor %})",
      R"({%- macro m(a, b=2) %}{{ a ~ b }}{% endmacro -%} {# note #}{% set ns = namespace(x=-1) %}
{% for i in range(0, 4, 2) if i is not odd %}{% set ns.x = ns.x + i * 3 // 2 % 5 %}{% continue %}{% else %}{% endfor %}
{% for k, v in {'a': [1, (2,)]} | items %}{{ m(k) if loop.last and k not in 'xy' else raise_exception('no') }}{% endfor %}
{% set t %}{{ messages[::-1][0].content.split(' ') | reverse | join('-') | trim | upper | replace('Z', "\n") }}{% endset %}
{{ messages | selectattr('role', 'equalto', 'user') | list | length >= 1 or t.startswith(x | default('', true)) }})",
      R"({% macro m() %}{{ caller(1.5e3) }}{% endmacro %}{% call(x) m() %}{{ '%5.1f %s' % (x | round, [x]) }}{% endcall %}
{% generation %}{{ messages | tojson(indent=1, sort_keys=true) | indent(2) | e }}{% endgeneration %}{% raw %}{{{% endraw %}
{% filter title %}{{ '{0:>4}\u00e9{k}'.format(2 ** 5, **dict(k='a b'.rsplit(none, 1))) }}{% endfilter %}
{% with l = messages | map(attribute='role') | unique | sort %}{{ (l * 2)[-1:0:-2] + l[0].partition('s') | list }}{% endwith %})"};
}

}  // namespace

std::vector<Target> checkpoint_targets() {
  return {{"safetensors", read_safetensors, make_safetensors, Form::json},
          {"gguf", [](Input input) { converts_as_gguf(as_text(input)); }, make_ggufs},
          {"config", replace_a_file<kConfigs>, make_configs, Form::json},
          {"vocabulary", replace_a_file<kVocabularies>, make_vocabularies, Form::json},
          {"template", read_template, make_templates}};
}

}  // namespace thimble::testing
