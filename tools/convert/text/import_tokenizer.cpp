#include "tools/convert/text/import_tokenizer.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <stdexcept>
#include <vector>

#include "format/model_file.h"
#include "format/text_tables.h"
#include "tools/convert/text/character_ranges.h"
#include "tools/convert/text/json_file.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

static_assert(kMaxVocabulary <= 1U << Merge::kTokenBits);

// Its message continues a sentence that begins with the file's name.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void unsupported(std::string_view what, const json& value) {
  throw Refusal(fmt::format("has {} that Thimble does not support: {}", what, excerpt(value)));
}

[[noreturn]] void invalid(std::string_view what, const json& value) {
  throw Refusal(fmt::format("has an invalid {}: {}; download it again", what, excerpt(value)));
}

// A stage of the pipeline is absent, one step, or a Sequence of steps.
json steps_of(const json& stage, std::string_view list_key) {
  if (stage.is_null()) return json::array();
  const json& list = member(stage, list_key);
  return member(stage, "type") == "Sequence" && list.is_array() ? list : json::array({stage});
}

schema::SplitRule import_split_rule(const json& stage) {
  const auto is_gpt2 = [](const json& step) {
    return member(step, "type") == "ByteLevel" && member(step, "use_regex") != false &&
           member(step, "add_prefix_space") == false;
  };
  const auto is_digits = [](const json& step) {
    return member(step, "type") == "Digits" && member(step, "individual_digits") == true;
  };
  const json steps = steps_of(stage, "pretokenizers");
  if (steps.size() == 1 && is_gpt2(steps[0])) return schema::SplitRule::gpt2;
  if (steps.size() == 2 && is_digits(steps[0]) && is_gpt2(steps[1])) {
    return schema::SplitRule::digits_gpt2;
  }
  unsupported("a splitting rule", stage);
}

void require_plain_bpe(const json& file) {
  const json& model = member(file, "model");
  if (!model.is_object()) invalid("model", model);
  // The oldest files name no type.
  if (const json& type = member(model, "type"); type != "BPE" && !type.is_null()) {
    unsupported("a model type", type);
  }
  for (const char* key :
       {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"}) {
    const json& value = member(model, key);
    const bool off = value.is_null() || value == false || value == 0 || value == json("");
    if (!off) unsupported("a BPE option", json::object({{key, value}}));
  }
  if (const json& stage = member(file, "normalizer"); !steps_of(stage, "normalizers").empty()) {
    unsupported("a normalizer", stage);
  }
}

// Byte-level vocabularies spell each byte as a visible character: itself if it is one in Latin-1,
// and otherwise the next code point from U+0100 on.
class ByteAlphabet {
 public:
  ByteAlphabet() {
    int32_t stand_in = kByteValues;
    for (int32_t byte = 0; byte < int32_t{kByteValues}; ++byte) {
      const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      std::array<uint8_t, 4> utf8{};
      const auto length = utf8proc_encode_char(visible ? byte : stand_in++, utf8.data());
      letters_[byte].assign(utf8.begin(), utf8.begin() + length);
      bytes_[letters_[byte]] = static_cast<char>(byte);
    }
  }

  const std::string& letter(uint32_t byte) const { return letters_[byte]; }

  // As in the reference's decoder, a spelling outside the alphabet stands for itself.
  std::string decode(const std::string& spelling) const {
    std::string text;
    for (size_t at = 0; at < spelling.size();) {
      const size_t length = static_cast<uint8_t>(spelling[at]) < 0x80 ? 1 : 2;
      const auto found = bytes_.find(spelling.substr(at, length));
      if (found == bytes_.end()) return spelling;
      text += found->second;
      at += length;
    }
    return text;
  }

 private:
  std::array<std::string, kByteValues> letters_;
  std::map<std::string, char> bytes_;
};

class Importer {
 public:
  explicit Importer(uint32_t vocabulary) : vocabulary_(std::min(vocabulary, kMaxVocabulary)) {}

  ImportedTokenizer run(const json& file) && {
    require_plain_bpe(file);
    tables_.split_rule = import_split_rule(member(file, "pre_tokenizer"));
    tables_.character_ranges = character_ranges(tables_.split_rule);
    const json& model = member(file, "model");
    import_vocabulary(member(model, "vocab"));
    import_byte_tokens(model);
    import_merges(member(model, "merges"));
    import_added_tokens(member(file, "added_tokens"));
    import_bos(member(file, "post_processor"));
    pack_tokens();
    return {std::make_unique<schema::TokenizerT>(std::move(tables_)), std::move(ids_),
            std::move(control_ids_)};
  }

 private:
  uint32_t define_token(const std::string& spelling, const json& id, std::string text) {
    if (spelling.empty() || !id.is_number_unsigned()) invalid("token", json::array({spelling, id}));
    if (id.get<uint64_t>() >= vocabulary_) {
      throw Refusal(fmt::format(
          "gives {} the id {}, but the model has only {} tokens; use the model's own tokenizer",
          excerpt(spelling), excerpt(id), vocabulary_));
    }
    if (text.size() > kMaxTokenBytes) unsupported("a token of a length", spelling);
    const auto token = id.get<uint32_t>();
    const auto [entry, is_new] = ids_.emplace(spelling, token);
    if (token >= texts_.size()) texts_.resize(token + 1);
    if (is_new ? !texts_[token].empty() : entry->second != token) {
      invalid("token, whose id or spelling is taken", json::array({spelling, id}));
    }
    texts_[token] = std::move(text);
    return token;
  }

  void import_vocabulary(const json& vocab) {
    if (!vocab.is_object()) invalid("vocabulary", vocab);
    for (const auto& [spelling, id] : vocab.items()) {
      define_token(spelling, id, alphabet_.decode(spelling));
    }
  }

  // The reference drops a byte that has no token, unless one of two options stands in for it.
  void import_byte_tokens(const json& model) {
    for (uint32_t byte = 0; byte < kByteValues; ++byte) {
      const auto found = ids_.find(alphabet_.letter(byte));
      tables_.byte_tokens.push_back(found == ids_.end() ? kNoToken : found->second);
    }
    if (std::ranges::count(tables_.byte_tokens, kNoToken) == 0) return;
    for (const char* key : {"unk_token", "byte_fallback"}) {
      const json& value = member(model, key);
      if (value.is_null() || value == false) continue;
      unsupported("a stand-in for missing bytes", json::object({{key, value}}));
    }
  }

  // Older files write a merge as "t h", newer ones as ["t", "h"].
  static std::pair<std::string, std::string> halves_of(const json& merge) {
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      return {merge[0], merge[1]};
    }
    const std::string text = merge.is_string() ? merge.get<std::string>() : "";
    const size_t gap = text.find(' ');
    if (gap == std::string::npos) invalid("merge", merge);
    return {text.substr(0, gap), text.substr(gap + 1)};
  }

  void import_merges(const json& merges) {
    if (!merges.is_array() || merges.empty()) {
      throw Refusal("has no merges, which BPE needs; download it again");
    }
    if (merges.size() > Merge::kNoRank) unsupported("a number of merges", merges.size());
    for (uint32_t rank = 0; rank < merges.size(); ++rank) {
      const auto id_of = [&](const std::string& spelling) {
        const auto found = ids_.find(spelling);
        if (found == ids_.end()) invalid("merge, outside its vocabulary", merges[rank]);
        return found->second;
      };
      const auto [left, right] = halves_of(merges[rank]);
      // A pair that is listed twice takes its later rank, as in the reference.
      merges_[{id_of(left), id_of(right)}] = {id_of(right), rank, id_of(left + right)};
    }
  }

  void import_added_tokens(const json& entries) {
    TokenIds added;
    std::set<bool> passes;
    for (const json& entry : entries) {
      if (!member(entry, "content").is_string()) invalid("added token", entry);
      const std::string content = member(entry, "content");
      const uint32_t token = define_token(content, member(entry, "id"), content);
      if (member(entry, "lstrip") == true || member(entry, "rstrip") == true ||
          member(entry, "single_word") == true) {
        unsupported("an added token with options", entry);
      }
      if (member(entry, "special") == true) {
        control_ids_[content] = token;
        continue;
      }
      // The reference looks for normalized tokens in a second pass. The runtime makes one.
      passes.insert(member(entry, "normalized") == true);
      if (passes.size() > 1) unsupported("a mix of normalized and other added tokens", entry);
      if (content.size() > kMaxAddedTokenBytes) unsupported("an added token of a length", entry);
      added[content] = token;
    }
    if (added.size() > kMaxAddedTokens) unsupported("a number of added tokens", added.size());
    for (const auto& [content, token] : added) tables_.added_tokens.push_back(token);
    for (const auto& [content, token] : control_ids_) tables_.control_tokens.push_back(token);
    std::ranges::sort(tables_.control_tokens);
  }

  // Only what goes before the text matters: a prompt is there to be continued, so it gets no EOS.
  void import_bos(const json& stage) {
    for (const json& step : steps_of(stage, "processors")) {
      if (member(step, "type") == "ByteLevel") continue;
      if (member(step, "type") != "TemplateProcessing") unsupported("a post-processor", step);
      for (const json& item : member(step, "single")) {
        if (item.contains("Sequence")) break;
        const json& name = member(member(item, "SpecialToken"), "id");
        const auto found = name.is_string() ? ids_.find(name.get<std::string>()) : ids_.end();
        if (found == ids_.end() || tables_.bos_token != kNoToken) {
          unsupported("a post-processor", member(step, "single"));
        }
        tables_.bos_token = found->second;
      }
    }
  }

  void pack_tokens() {
    tables_.token_starts = {0};
    for (const std::string& text : texts_) {
      tables_.token_bytes.insert(tables_.token_bytes.end(), text.begin(), text.end());
      tables_.token_starts.push_back(static_cast<uint32_t>(tables_.token_bytes.size()));
      tables_.longest_token_bytes =
          std::max(tables_.longest_token_bytes, static_cast<uint32_t>(text.size()));
    }
    std::vector<uint32_t>& starts = tables_.merge_starts;
    starts.resize(texts_.size() + 1);
    for (const auto& [pair, merge] : merges_) {
      tables_.merges.push_back(merge.pack());
      ++starts[pair.first + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }

  uint32_t vocabulary_;
  ByteAlphabet alphabet_;
  schema::TokenizerT tables_;
  TokenIds ids_;
  TokenIds control_ids_;
  std::vector<std::string> texts_;  // By id.
  std::map<std::pair<uint32_t, uint32_t>, Merge> merges_;
};

}  // namespace

ImportedTokenizer import_tokenizer(const std::filesystem::path& file, uint32_t vocabulary) {
  try {
    return Importer(vocabulary).run(read_json(file));
  } catch (const Refusal& refusal) {
    throw std::runtime_error(fmt::format("{} {}", file.string(), refusal.what()));
  }
}

}  // namespace thimble::convert
