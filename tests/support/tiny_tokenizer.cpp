#include "tests/support/tiny_tokenizer.h"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

namespace thimble::testing {
namespace {

using nlohmann::json;

// Ġ is a space and Ċ a newline. "1 2" and "' L" show where the splitting rule cuts.
constexpr std::array kMerges = {
    "Ġ t",   "Ġ a",     "i n",   "h e", "Ġ Ġ",   "r e",  "o n",   "e r",  "Ġt he",
    "a t",   "s t",     "a n",   "Ċ Ċ", "ĠĠ ĠĠ", "u s",  "us er", "s y",  "e m",
    "sy st", "syst em", "a s",   "s i", "as si", "an t", "l l",   "' ll", "' s",
    "1 2",   "a a",     "aa aa", ". .", "Ã ©",   "in g", "Ċ Ġ",   "L L",  "' L"};
static_assert(kTinyFirstByteToken + 256 + kMerges.size() == kTinyTokenCount);

constexpr const char* kChatTemplate =
    "{% for message in messages %}"
    "{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}"
    "{% endif %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

constexpr const char* kPictureTemplate =
    "<|im_start|>{% for message in messages %}{{ message['role'] | capitalize }}"
    "{% if message['content'][0]['type'] == 'image' %}:{% else %}: {% endif %}"
    "{% for line in message['content'] %}"
    "{% if line['type'] == 'text' %}{{ line['text'] }}"
    "{% elif line['type'] == 'image' %}<image>{% endif %}"
    "{% endfor %}{{ '<end_of_utterance>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}";

json make_vocabulary(const json& control_tokens) {
  json vocab;
  uint32_t id = 0;
  for (const json& token : control_tokens) vocab[token["content"].get<std::string>()] = id++;
  for (uint32_t byte = 0, stand_in = 256; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    const uint32_t letter = visible ? byte : stand_in++;
    const std::string two_bytes = {static_cast<char>(0xC0U | letter >> 6U),
                                   static_cast<char>(0x80U | (letter & 0x3FU))};
    vocab[letter < 0x80 ? std::string(1, static_cast<char>(letter)) : two_bytes] = id++;
  }
  for (std::string merged : kMerges) vocab[merged.erase(merged.find(' '), 1)] = id++;
  return vocab;
}

json control_token(size_t id, const std::string& content) {
  return {{"id", id},        {"content", content}, {"special", true},    {"single_word", false},
          {"lstrip", false}, {"rstrip", false},    {"normalized", false}};
}

json make_tokenizer(const char* turn_end) {
  json tokenizer = json::parse(R"({
    "version": "1.0", "added_tokens": [], "normalizer": null, "post_processor": null,
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Digits", "individual_digits": true},
      {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}]},
    "decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true},
    "model": {"type": "BPE"}})");
  json& control_tokens = tokenizer["added_tokens"];
  for (const char* content : {"<|endoftext|>", "<|im_start|>", turn_end}) {
    control_tokens.push_back(control_token(control_tokens.size(), content));
  }
  tokenizer["model"]["vocab"] = make_vocabulary(control_tokens);
  tokenizer["model"]["merges"] = kMerges;
  return tokenizer;
}

}  // namespace

void write_tiny_tokenizer(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "tokenizer.json") << make_tokenizer("<|im_end|>");
  std::ofstream(folder / "tokenizer_config.json") << json{
      {"bos_token", "<|im_start|>"}, {"eos_token", "<|im_end|>"}, {"chat_template", kChatTemplate}};
}

void write_tiny_picture_tokenizer(const std::filesystem::path& folder, uint32_t grid_tiles) {
  json tokenizer = make_tokenizer("<end_of_utterance>");
  uint32_t id = kTinyTokenCount;
  const auto add = [&](const std::string& content) {
    tokenizer["added_tokens"].push_back(control_token(id++, content));
  };
  for (const char* content : {"<fake_token_around_image>", "<global-img>", "<image>"}) add(content);
  for (uint32_t row = 1; row <= grid_tiles; ++row) {
    for (uint32_t column = 1; column <= grid_tiles; ++column) {
      add("<row_" + std::to_string(row) + "_col_" + std::to_string(column) + ">");
    }
  }
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "tokenizer.json") << tokenizer;
  std::ofstream(folder / "tokenizer_config.json")
      << json{{"bos_token", "<|im_start|>"}, {"eos_token", "<end_of_utterance>"}};
  std::ofstream(folder / "chat_template.json") << json{{"chat_template", kPictureTemplate}};
}

}  // namespace thimble::testing
