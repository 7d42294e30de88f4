// Which tokens a machine that reads bytes would take next.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "format/text_tables.h"
#include "runtime/sampling/json_schema/automaton.h"
#include "runtime/sampling/token_filter.h"

namespace thimble::json_schema {

// What can be said of all the tokens of a class. The low bit keeps a logit, for the time being.
enum class Verdict : uint8_t { deny = 0, allow = 1, follow = 3 };
using Verdicts = std::array<Verdict, kByteValues>;

// A plain token is whole characters that need no escape, and end a string in no syntax. Its class
// tells their number, and their family: lower-case letters after a space, say.
class Vocabulary {
 public:
  // `token_classes` has a byte for each of the model's tokens. This fills them in, unless the first
  // is not zero: then it was done before.
  Vocabulary(const schema::Model& model, uint8_t* token_classes);

  bool has_text(uint32_t token) const { return classes_[token] <= kOtherClass; }
  bool is_stop(uint32_t token) const { return classes_[token] == kStopClass; }
  const schema::Tokenizer& tokenizer() const { return tokenizer_; }
  bool is_plain(uint32_t token) const { return classes_[token] < kOtherClass; }
  std::string_view text(uint32_t token) const { return token_text(tokenizer_, token); }
  // Quicker, for a token that has text.
  std::string_view known_text(uint32_t token) const {
    return {bytes_ + starts_[token], starts_[token + 1] - starts_[token]};
  }

  // `openings` are the bytes with which a parse that the room does not cover would go on, and
  // `after_space` those that may follow a space.
  static void judge(const PlainRoom& room, const ByteSet& openings, const ByteSet& after_space,
                    bool may_stop, Verdicts& verdicts);

  // Masks the tokens from `first` on that are denied, and lists those to follow, counting from
  // `first`. Returns how many are listed, and adds those that are not masked to `left`.
  uint32_t sift(const Verdicts& verdicts, uint32_t first, std::span<float> logits, uint8_t* listed,
                uint32_t& left) const;

  // Of those that are listed, masks and drops any whose start is not open. Returns how many stay.
  struct Starts {
    ByteSet first_bytes;
    ByteSet closed_after_space;
  };
  uint32_t sift_starts(const Starts& starts, uint32_t first, std::span<float> logits,
                       std::span<uint8_t> listed) const;

 private:
  static constexpr uint8_t kOtherClass = 253;
  static constexpr uint8_t kSilentClass = 254;
  static constexpr uint8_t kStopClass = 255;

  const schema::Tokenizer& tokenizer_;
  const char* bytes_;
  const uint32_t* starts_;
  const uint8_t* classes_;
};

// Following every token through the machine would cost more than the model does. But most classes
// of tokens pass or fail as a whole, and most of the other tokens fail within two bytes. Only the
// rest are followed.
//
// A Machine has follow, is_whole and plain_room, as Paths has where the Rules are a Grammar.
template <class Machine, class Rules>
class TokenWalk {
 public:
  // Needed only during a call.
  struct Scratch {
    std::array<Machine, 2> machines;
    // A row tells which bytes are known to fail after one byte, or after a space and one byte.
    std::array<uint8_t, 2 * kByteValues> row_numbers;
    std::array<Verdicts, 26> rows;
    Verdicts verdicts;
    std::array<uint8_t, kByteValues> listed;
  };

  TokenWalk(const Rules& rules, const Vocabulary& vocabulary, Scratch* scratch)
      : rules_(rules), vocabulary_(vocabulary), scratch_(scratch) {}

  // These use the scratch, where `from` may be. The first is null if the bytes cannot come next.
  const Machine* after(const Machine& from, std::string_view bytes) {
    const Machine* machine = &from;
    for (const char byte : bytes) {
      Machine& next = scratch_->machines[machine == scratch_->machines.data() ? 1 : 0];
      if (!next.follow(rules_, *machine, static_cast<uint8_t>(byte))) return nullptr;
      machine = &next;
    }
    return machine;
  }

  uint32_t count_next_bytes(const Machine& from, uint32_t enough, char& last_byte) {
    uint32_t count = 0;
    for (uint32_t value = 0; value < kByteValues && count < enough; ++value) {
      const auto byte = static_cast<char>(value);
      if (after(from, {&byte, 1}) == nullptr) continue;
      last_byte = byte;
      ++count;
    }
    return count;
  }

  sampling::Forecast forecast(const Machine& from, std::span<const uint32_t> tokens,
                              tokenizer::Tokenizer& tokenizer) {
    const Machine* machine = &from;
    for (const uint32_t token : tokens) {
      if (!vocabulary_.has_text(token)) return {.allowed = false};
      machine = after(*machine, vocabulary_.text(token));
      if (machine == nullptr) return {.allowed = false};
    }

    tokenizer.restart(tokenizer::Normalizer::Start::continuation);
    const std::span text = tokenizer.room(0).first(kMostForcedBytes);
    uint32_t bytes = 0;
    while (bytes < text.size() && count_next_bytes(*machine, 2, text[bytes]) == 1)
      machine = after(*machine, {&text[bytes++], 1});
    if (bytes == 0 || !utf8::is_valid({text.data(), bytes})) return {};
    tokenizer.add(bytes);
    tokenizer.close(kNoToken);
    const uint32_t first = tokenizer.next();
    return {.forced_token = first, .more_is_forced = tokenizer.next() != kNoToken};
  }

  // Returns how many tokens are left. `from` is not in the scratch.
  uint32_t mask(const Machine& from, std::span<float> logits) {
    const PlainRoom room = from.plain_room(rules_);
    ByteSet openings;
    ByteSet after_space;
    find_openings(from, room, openings, after_space);
    Vocabulary::judge(room, openings, after_space, from.is_whole(rules_), scratch_->verdicts);

    const auto allows = [&](uint32_t token) {
      const std::string_view text = vocabulary_.known_text(token);
      if (!vocabulary_.is_plain(token))
        return !(room.quote_opens && closes_string(text)) && takes(from, text);
      for (uint32_t i = 0; i < room.rule_count; ++i) {
        if (room.rules[i].may_add(room.prefixes[i], text)) return true;
      }
      return openings.has(static_cast<uint8_t>(text[0])) && takes(from, text);
    };
    uint32_t left = 0;
    for (uint32_t first = 0; first < logits.size(); first += kByteValues) {
      const std::span block =
          logits.subspan(first, std::min<size_t>(kByteValues, logits.size() - first));
      const std::span listed(scratch_->listed);
      const uint32_t count =
          vocabulary_.sift(scratch_->verdicts, first, block, listed.data(), left);
      const uint32_t open = vocabulary_.sift_starts(starts_, first, block, listed.first(count));
      left -= count - open;
      for (const uint8_t index : listed.first(open)) {
        if (allows(first + index)) continue;
        block[index] = sampling::kMaskedLogit;
        --left;
      }
    }
    return left;
  }

 private:
  // Enough to find where the first token ends. Each costs a try of every byte.
  static constexpr uint32_t kMostForcedBytes = 16;

  // A model that picks such a token believes that it is ending a string. If the token began one
  // instead, the model would go on with what it takes for the space between strings.
  static bool closes_string(std::string_view text) {
    return text.size() > 1 && text[0] == '"' &&
           (text[1] == ',' || text[1] == ':' || text[1] == ']' || text[1] == '}');
  }

  void find_openings(const Machine& from, const PlainRoom& room, ByteSet& openings,
                     ByteSet& after_space) {
    auto& [one, two] = scratch_->machines;
    starts_ = {};
    scratch_->row_numbers.fill(0);
    row_count_ = 0;
    for (uint32_t value = 0; value < kByteValues; ++value) {
      const auto byte = static_cast<uint8_t>(value);
      if (!one.follow(rules_, from, byte)) continue;
      starts_.first_bytes.add(byte);
      if (room.only_strings || (room.knows_other_bytes && !room.other_bytes.has(byte))) continue;
      openings.add(byte);
      for (uint32_t second = 0; byte == ' ' && second < kByteValues; ++second) {
        const auto next = static_cast<uint8_t>(second);
        (two.follow(rules_, one, next) ? after_space : starts_.closed_after_space).add(next);
      }
    }
  }

  // Its first byte is known to be taken.
  bool takes(const Machine& from, std::string_view text) {
    if (text.size() == 1) return true;
    const size_t lead = text[0] == ' ' && text.size() > 2 ? 1 : 0;
    uint8_t& number = scratch_->row_numbers[lead * kByteValues + static_cast<uint8_t>(text[lead])];
    if (number == 0 && row_count_ < scratch_->rows.size()) {
      scratch_->rows[row_count_].fill(Verdict::follow);
      number = ++row_count_;
    }
    Verdict unremembered = Verdict::follow;
    Verdict& start = number == 0 ? unremembered
                                 : scratch_->rows[number - 1][static_cast<uint8_t>(text[lead + 1])];
    if (start == Verdict::deny) return false;
    const Machine* machine = after(from, {text.data(), lead + 2});
    if (machine == nullptr) start = Verdict::deny;
    text.remove_prefix(lead + 2);
    return machine != nullptr && after(*machine, text) != nullptr;
  }

  const Rules& rules_;
  const Vocabulary& vocabulary_;
  Scratch* scratch_;
  Vocabulary::Starts starts_;
  uint8_t row_count_ = 0;
};

}  // namespace thimble::json_schema
