#include "format/text_tables.h"

#include <algorithm>
#include <functional>

#include "format/llama_only.h"
#include "format/table_checks.h"

namespace thimble {
namespace {

using tables::all_below;
using tables::is_aligned;
using tables::require;
using Words = std::span<const uint32_t>;

constexpr uint32_t kMaxFormat1AddedTokens = 4096;

template <class T>
bool rises(std::span<const T> values) {
  return std::adjacent_find(values.begin(), values.end(), std::greater_equal<>()) == values.end();
}

// Whether `starts` cuts `total` items into consecutive runs.
bool partitions(Words starts, uint32_t total) {
  return !starts.empty() && starts.front() == 0 && starts.back() == total &&
         std::is_sorted(starts.begin(), starts.end());
}

Status verify_splitting(const schema::Tokenizer& tokenizer) {
  if (tokenizer.split_rule() > schema::SplitRule::MAX ||
      tokenizer.prefix_space() > schema::PrefixSpace::MAX) {
    return {Code::unsupported, "the tokenizer's splitting rule needs a later version of Thimble"};
  }
  if (kLlamaOnly && !is_format_1(tokenizer)) {
    return {Code::unsupported, "the model's tokenizer is left out by THIMBLE_LLAMA_ONLY"};
  }
  constexpr const char* kReason = "the tokenizer's character ranges are invalid";
  const schema::CharacterClass last_kind = tokenizer.split_rule() == schema::SplitRule::gpt4o
                                               ? schema::CharacterClass::MAX
                                               : schema::CharacterClass::space;
  const Words ranges = values_of(tokenizer.character_ranges());
  THIMBLE_TRY(require(!ranges.empty() && rises(ranges), kReason));
  THIMBLE_TRY(require(CharacterRange::unpack(ranges[0]).first == kFirstRangedCodePoint, kReason));
  for (const uint32_t range : ranges) {
    THIMBLE_TRY(require(CharacterRange::unpack(range).kind <= last_kind, kReason));
  }
  return {};
}

Status verify_composition(const schema::Composition& composition) {
  constexpr const char* kReason = "the tokenizer's normalization tables are invalid";
  const Words ranges = values_of(composition.class_ranges());
  THIMBLE_TRY(require(!ranges.empty() && ranges[0] == 0 && rises(ranges), kReason));
  for (const auto* triples : {composition.decompositions(), composition.pairs()}) {
    THIMBLE_TRY(require(is_aligned(*triples) && rises(values_of(triples)), kReason));
    for (const uint64_t triple : values_of(triples)) {
      THIMBLE_TRY(require(Triple::unpack(triple).result <= kLastCodePoint, kReason));
    }
  }
  return {};
}

Status verify_token_texts(const schema::Tokenizer& tokenizer, uint32_t vocabulary) {
  const Words starts = values_of(tokenizer.token_starts());
  THIMBLE_TRY(require(partitions(starts, tokenizer.token_bytes()->size()),
                      "the tokenizer's token offsets are invalid"));
  THIMBLE_TRY(require(starts.size() - 1 <= vocabulary,
                      "the tokenizer has more tokens than the model's vocabulary"));
  uint32_t longest = 0;
  for (size_t i = 1; i < starts.size(); ++i) longest = std::max(longest, starts[i] - starts[i - 1]);
  return require(longest == tokenizer.longest_token_bytes() && longest <= kMaxTokenBytes,
                 "the length of the tokenizer's longest token is invalid");
}

Status verify_merges(const schema::Tokenizer& tokenizer, uint32_t tokens) {
  constexpr const char* kReason = "the tokenizer's merges are invalid";
  THIMBLE_TRY(require(is_aligned(*tokenizer.merges()), kReason));
  const std::span<const uint64_t> merges = values_of(tokenizer.merges());
  const Words starts = values_of(tokenizer.merge_starts());
  THIMBLE_TRY(require(starts.size() == tokens + 1, kReason));
  THIMBLE_TRY(require(partitions(starts, tokenizer.merges()->size()), kReason));
  for (uint32_t left = 0; left < tokens; ++left) {
    uint32_t least_right = 0;
    for (uint32_t i = starts[left]; i < starts[left + 1]; ++i) {
      const Merge merge = Merge::unpack(merges[i]);
      THIMBLE_TRY(require(merge.right >= least_right && merge.right < tokens &&
                              merge.merged < tokens && merge.rank != Merge::kNoRank,
                          kReason));
      least_right = merge.right + 1;
    }
  }
  return {};
}

Status verify_listed_tokens(const schema::Tokenizer& tokenizer, uint32_t tokens) {
  const auto known_or_none = [&](uint32_t token) { return token < tokens || token == kNoToken; };
  const Words bytes = values_of(tokenizer.byte_tokens());
  THIMBLE_TRY(
      require(bytes.size() == kByteValues && std::all_of(bytes.begin(), bytes.end(), known_or_none),
              "the tokenizer's byte tokens are invalid"));
  THIMBLE_TRY(require(known_or_none(tokenizer.bos_token()), "the tokenizer's BOS is invalid"));
  if (const auto* characters = tokenizer.character_tokens()) {
    const auto is_known = [&](uint64_t entry) { return static_cast<uint32_t>(entry) < tokens; };
    THIMBLE_TRY(require(is_aligned(*characters) && rises(values_of(characters)) &&
                            std::ranges::all_of(values_of(characters), is_known),
                        "the tokenizer's character tokens are invalid"));
  }
  const Words control = values_of(tokenizer.control_tokens());
  return require(rises(control) && all_below(control, tokens),
                 "the tokenizer's control tokens are invalid");
}

bool texts_rise(const schema::Tokenizer& tokenizer, Words tokens, uint32_t most_bytes) {
  std::string_view previous;  // Empty at first, so an empty or unknown token is refused too.
  for (const uint32_t token : tokens) {
    const std::string_view text = token_text(tokenizer, token);
    if (previous >= text || text.size() > most_bytes) return false;
    previous = text;
  }
  return true;
}

Status verify_token_options(const schema::Tokenizer& tokenizer, uint32_t tokens) {
  constexpr const char* kReason = "the tokenizer's token options are invalid";
  uint32_t least_token = 0;
  uint32_t marked = 0;
  for (const uint32_t bits : values_of(tokenizer.token_options())) {
    const TokenOptions entry = TokenOptions::unpack(bits);
    THIMBLE_TRY(require(entry.token >= least_token && entry.token < tokens &&
                            entry.options <= schema::TokenOption::ANY,
                        kReason));
    least_token = entry.token + 1;
    if (!entry.has(schema::TokenOption::marks_spaces)) continue;
    const std::string_view text = token_text(tokenizer, entry.token);
    const size_t spelled_bytes =
        text.size() + 2 * static_cast<size_t>(std::ranges::count(text, ' '));
    THIMBLE_TRY(require(++marked <= kMaxMarkedTokens && !text.empty() && text[0] == ' ' &&
                            spelled_bytes <= kMaxAddedTokenBytes,
                        kReason));
  }
  return {};
}

Status verify_chat(const schema::ChatFormat& chat, uint32_t tokens) {
  const auto known = [&](const flatbuffers::Vector<uint32_t>* symbols) {
    return all_below(values_of(symbols), kFirstTemplateToken + tokens);
  };
  bool valid = known(chat.stream_opening()) && known(chat.default_system_turn()) &&
               known(chat.reply_opening());
  for (const schema::Turn* turn : {chat.system(), chat.user(), chat.assistant(),
                                   chat.first_system(), chat.user_after_system()}) {
    if (turn == nullptr) continue;
    valid =
        valid && known(turn->opening()) && known(turn->closing()) && known(turn->picture_opening());
  }
  return require(valid, "the chat format names a token that the tokenizer lacks");
}

}  // namespace

bool is_control(const schema::Tokenizer& tokenizer, uint32_t token) {
  return std::ranges::binary_search(values_of(tokenizer.control_tokens()), token);
}

bool is_format_1(const schema::Tokenizer& tokenizer) {
  return tokenizer.split_rule() <= schema::SplitRule::whole &&
         tokenizer.token_options() == nullptr &&
         tokenizer.added_tokens()->size() <= kMaxFormat1AddedTokens;
}

std::string_view token_text(const schema::Tokenizer& tokenizer, uint32_t token) {
  const Words starts = values_of(tokenizer.token_starts());
  if (token >= starts.size() - 1) return {};
  return {reinterpret_cast<const char*>(tokenizer.token_bytes()->data()) + starts[token],
          starts[token + 1] - starts[token]};
}

Status verify_text_tables(const schema::Model& model) {
  const schema::Tokenizer& tokenizer = *model.tokenizer();
  const uint32_t vocabulary = model.decoder()->vocabulary();
  THIMBLE_TRY(verify_splitting(tokenizer));
  if (tokenizer.composition() != nullptr) THIMBLE_TRY(verify_composition(*tokenizer.composition()));
  THIMBLE_TRY(verify_token_texts(tokenizer, vocabulary));
  const uint32_t tokens = tokenizer.token_starts()->size() - 1;
  THIMBLE_TRY(verify_merges(tokenizer, tokens));
  THIMBLE_TRY(verify_listed_tokens(tokenizer, tokens));
  if (!kLlamaOnly) THIMBLE_TRY(verify_token_options(tokenizer, tokens));
  const Words added = values_of(tokenizer.added_tokens());
  THIMBLE_TRY(
      require(added.size() <= kMaxAddedTokens && texts_rise(tokenizer, added, kMaxAddedTokenBytes),
              "the tokenizer's added tokens are invalid"));
  THIMBLE_TRY(require(texts_rise(tokenizer, values_of(tokenizer.word_tokens()), kMaxTokenBytes),
                      "the tokenizer's word tokens are invalid"));
  THIMBLE_TRY(require(model.successors() == nullptr || is_aligned(*model.successors()),
                      "the successors are misaligned"));
  const std::span successors = values_of(model.successors());
  const auto is_token = [&](uint64_t entry) { return Successor::unpack(entry).next < vocabulary; };
  THIMBLE_TRY(
      require(std::ranges::all_of(successors, is_token) && std::ranges::is_sorted(successors),
              "the successors are not tokens in order"));
  THIMBLE_TRY(require(all_below(values_of(model.stop_tokens()), vocabulary),
                      "a stop token is outside the model's vocabulary"));
  return model.chat() != nullptr ? verify_chat(*model.chat(), tokens) : Status{};
}

Result<const schema::Generation*> verified_generation(const schema::Model& model,
                                                      std::span<const uint8_t> metadata) {
  flatbuffers::Verifier verifier(metadata.data(), metadata.size());
  THIMBLE_TRY(require(verifier.VerifyTable(model.generation()),
                      "the model file's metadata is damaged; copy or convert it again"));
  return model.generation();
}

}  // namespace thimble
