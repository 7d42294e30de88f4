#include "tools/convert/text/import_tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <vector>

#include "format/model_file.h"
#include "format/text_tables.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/text/alphabet.h"
#include "tools/convert/text/pipeline.h"

namespace thimble::convert {
namespace {

using nlohmann::json;
using schema::TokenOption;

static_assert(kMaxVocabulary <= 1U << Merge::kTokenBits);

[[noreturn]] void invalid(std::string_view what, const json& value) {
  throw Refusal(fmt::format("has an invalid {}: {}; download it again", what, excerpt(value)));
}

void require_plain_bpe(const json& file) {
  const json& model = member(file, "model");
  if (!model.is_object()) invalid("model", model);
  // The oldest files name no type.
  if (const json& type = member(model, "type"); type != "BPE" && !type.is_null()) {
    unsupported("a model type", type);
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = member(model, key);
    const bool off = value.is_null() || value == false || value == 0 || value == json("");
    if (!off) unsupported("a BPE option", json::object({{key, value}}));
  }
}

// The reference looks for normalized tokens only in what the others leave. The runtime makes one
// pass, in which a normalized one could win by starting first, or by being longer.
bool could_displace(std::string_view normalized, std::string_view other) {
  if (normalized.starts_with(other)) return true;
  for (normalized.remove_prefix(1); !normalized.empty(); normalized.remove_prefix(1)) {
    if (normalized.starts_with(other) || other.starts_with(normalized)) return true;
  }
  return false;
}

[[noreturn]] void refuse_normalized(const std::string& content, const std::string& conflict) {
  throw Refusal(fmt::format(
      "has an added token that is matched after normalizing, {}, and {}; to match it as "
      "typed, set its \"normalized\" to false",
      excerpt(content), conflict));
}

class Importer {
 public:
  explicit Importer(uint32_t vocabulary) : vocabulary_(std::min(vocabulary, kMaxVocabulary)) {}

  ImportedTokenizer run(const json& file) && {
    require_plain_bpe(file);
    import_pipeline(file, tables_);
    if (is_sentencepiece()) alphabet_ = Alphabet(Alphabet::Kind::sentencepiece);
    const json& model = member(file, "model");
    import_vocabulary(member(model, "vocab"));
    import_byte_tokens(model);
    import_merges(member(model, "merges"));
    if (member(model, "ignore_merges") == true) list_word_tokens();
    import_added_tokens(member(file, "added_tokens"));
    import_bos(member(file, "post_processor"));
    pack_tokens();
    return {std::make_unique<schema::TokenizerT>(std::move(tables_)), std::move(ids_),
            std::move(control_ids_), std::move(rowless_ids_)};
  }

 private:
  bool is_sentencepiece() const { return tables_.split_rule == schema::SplitRule::whole; }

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
      const uint32_t token = define_token(spelling, id, alphabet_.decode(spelling));
      if (const auto character = lone_wide_character(spelling); character && is_sentencepiece()) {
        tables_.character_tokens.push_back(uint64_t{*character} << 32U | token);
      }
    }
    std::ranges::sort(tables_.character_tokens);
  }

  // The reference drops a byte that has no token, unless one of two options stands in for it.
  void import_byte_tokens(const json& model) {
    for (uint32_t byte = 0; byte < kByteValues; ++byte) {
      auto found = ids_.find(alphabet_.letter(byte));
      if (found == ids_.end() && is_sentencepiece()) {
        found = ids_.find(Alphabet::fallback(byte));
        if (found == ids_.end() || member(model, "byte_fallback") != true)
          unsupported("a SentencePiece vocabulary without byte_fallback", Alphabet::fallback(byte));
      }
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

  // With ignore_merges, a word that is in the vocabulary is one token. Most get there by merging.
  void list_word_tokens() {
    if (is_sentencepiece()) unsupported("a BPE option", "ignore_merges");
    TokenIds words;
    for (const auto& [spelling, token] : ids_) {
      if (merged(texts_[token]) != std::vector{token}) words[texts_[token]] = token;
    }
    for (const auto& [text, token] : words) tables_.word_tokens.push_back(token);
  }

  std::vector<uint32_t> merged(const std::string& word) const {
    std::vector<uint32_t> tokens;
    for (const char byte : word) tokens.push_back(tables_.byte_tokens[static_cast<uint8_t>(byte)]);
    for (;;) {
      Merge best;
      size_t place = 0;
      for (size_t at = 1; at < tokens.size(); ++at) {
        const auto found = merges_.find({tokens[at - 1], tokens[at]});
        if (found == merges_.end() || found->second.rank >= best.rank) continue;
        best = found->second;
        place = at;
      }
      if (place == 0) return tokens;
      tokens[place - 1] = best.merged;
      tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(place));
    }
  }

  void import_added_tokens(const json& entries) {
    for (const json& entry : entries) import_added_token(entry);
    for (const std::string& normalized : passes_[1]) {
      if (tables_.prefix_space == schema::PrefixSpace::always)
        refuse_normalized(normalized, "a normalizer that adds a space");
      for (const std::string& other : passes_[0]) {
        if (could_displace(normalized, other))
          refuse_normalized(normalized, "one that can overlap it, " + excerpt(other));
      }
    }
    // Typed text never gives a control token, not even as a whole word.
    std::erase_if(tables_.word_tokens, [&](uint32_t token) {
      return control_ids_.contains(texts_[token]) || added_.contains(texts_[token]);
    });
    for (const auto& [content, token] : added_) tables_.added_tokens.push_back(token);
    for (const auto& [content, token] : control_ids_) tables_.control_tokens.push_back(token);
    std::ranges::sort(tables_.control_tokens);
    for (const auto& [token, options] : options_)
      tables_.token_options.push_back(TokenOptions{token, options}.pack());
  }

  void import_added_token(const json& entry) {
    if (!member(entry, "content").is_string()) invalid("added token", entry);
    const std::string content = member(entry, "content");
    // Fine-tunes often add a padding token that the model has no row for.
    if (const json& id = member(entry, "id"); id.is_number_unsigned() && id >= vocabulary_) {
      const uint64_t shown_id = std::min<uint64_t>(id.get<uint64_t>(), kNoToken);
      if (!content.empty()) rowless_ids_[content] = static_cast<uint32_t>(shown_id);
      return;
    }
    const uint32_t token = define_token(content, member(entry, "id"), content);
    if (member(entry, "lstrip") == true) options_[token] |= TokenOption::strips_left;
    if (member(entry, "rstrip") == true) options_[token] |= TokenOption::strips_right;
    if (member(entry, "special") == true) {
      control_ids_[content] = token;
      return;
    }
    if (member(entry, "single_word") == true) unsupported("an added token with options", entry);
    if (content.size() > kMaxAddedTokenBytes) unsupported("an added token of a length", entry);
    const bool normalized = member(entry, "normalized") == true;
    passes_[normalized ? 1 : 0].insert(content);
    // Gemma has such tokens for runs of spaces.
    if (is_sentencepiece() && content.starts_with(kSpaceMark) &&
        content.find(' ') == content.npos) {
      texts_[token] = alphabet_.decode(content);
      options_[token] |= TokenOption::marks_spaces;
      if (normalized) options_[token] |= TokenOption::takes_spaces;
      if (++marked_tokens_ > kMaxMarkedTokens) unsupported("a number of added tokens like", entry);
    } else {
      added_[content] = token;
      if (added_.size() > kMaxAddedTokens) unsupported("a number of added tokens", added_.size());
    }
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
  Alphabet alphabet_{Alphabet::Kind::byte_level};
  schema::TokenizerT tables_;
  TokenIds ids_;
  TokenIds control_ids_;
  TokenIds rowless_ids_;
  TokenIds added_;
  std::array<std::set<std::string>, 2> passes_;  // The added tokens as typed, then the normalized.
  std::map<uint32_t, TokenOption> options_;
  uint32_t marked_tokens_ = 0;
  std::vector<std::string> texts_;  // By id.
  std::map<std::pair<uint32_t, uint32_t>, Merge> merges_;
};

}  // namespace

ImportedTokenizer import_tokenizer(const json& file, const std::string& name, uint32_t vocabulary) {
  try {
    return Importer(vocabulary).run(file);
  } catch (const Refusal& refusal) {
    fail("{} {}", name, refusal.what());
  }
}

}  // namespace thimble::convert
