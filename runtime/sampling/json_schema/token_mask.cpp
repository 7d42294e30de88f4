#include "runtime/sampling/json_schema/token_mask.h"

#include <bit>

#include "runtime/compute/engine.h"

namespace thimble::json_schema {
namespace {

// Of plain characters. Bits, so that they make sets.
enum Group : uint8_t { kLower = 1, kUpper = 2, kDigit = 4, kSpace = 8, kSymbol = 16, kWide = 32 };
constexpr uint8_t kLetter = kLower | kUpper;
constexpr uint8_t kAscii = kWide - 1;

// Zero if it is not plain.
constexpr uint8_t group_of(uint32_t character) {
  if (character < ' ' || character == '"' || character == '\\' || character == '\'' ||
      character == '<')
    return 0;
  if (character >= regex::kAsciiEnd) return kWide;
  if (character >= 'a' && character <= 'z') return kLower;
  if (character >= 'A' && character <= 'Z') return kUpper;
  return is_digit(static_cast<int>(character)) ? kDigit : character == ' ' ? kSpace : kSymbol;
}

struct Family {
  std::array<uint8_t, 3> groups;  // Of the first character, the second, and all the rest.
  uint8_t most_characters = 16;
};

// A token is of the first that it fits. Their classes follow one another, from one on.
constexpr uint8_t kPlain = kAscii | kWide;
constexpr auto kFamilies = std::to_array<Family>({
    {{kLower, kLower, kLower}},
    {{kUpper, kLower, kLower}},
    {{kLetter, kLetter, kLetter}},
    {{kSpace, kLower, kLower}},
    {{kSpace, kUpper, kLower}},
    {{kSpace, kLetter, kLetter}},
    {{kDigit, kDigit, kDigit}},
    {{kSpace | kWide, kWide, kWide}},
    {{kSpace, kAscii, kAscii}},
    {{kAscii, kAscii, kAscii}},
    {{kPlain, kPlain, kPlain}, 92},
});

// Zero if it is not plain, or is too long.
uint8_t plain_class_of(std::string_view text) {
  uint32_t characters = 0;
  std::array<uint8_t, 3> groups{};
  for (; !text.empty(); ++characters) {
    const utf8::Character next = utf8::decode(text);
    const uint8_t group = next.form == utf8::Form::valid ? group_of(next.code_point) : 0;
    if (group == 0) return 0;
    groups[std::min<uint32_t>(characters, 2)] |= group;
    text.remove_prefix(next.bytes);
  }
  uint32_t base = 0;
  for (const Family& family : kFamilies) {
    const auto is_within = [](uint8_t some, uint8_t all) { return (some & ~all) == 0; };
    if (std::ranges::equal(groups, family.groups, is_within) &&
        characters <= family.most_characters)
      return static_cast<uint8_t>(base + characters);
    base += family.most_characters;
  }
  return 0;
}

// A byte beyond ASCII stands for the characters that it is part of.
uint8_t groups_of(const ByteSet& bytes) {
  uint8_t groups = 0;
  for (uint32_t byte = 0; byte < kByteValues; ++byte) {
    if (bytes.has(static_cast<uint8_t>(byte))) groups |= group_of(byte);
  }
  return groups;
}

// Follows all the texts of a family through a rule at once, a character at a time.
class FamilyWalk {
 public:
  explicit FamilyWalk(const StringRule& rule) : rule_(rule) {
    for (uint32_t character = 0; character < regex::kAsciiEnd; ++character)
      group_of_class_[rule.dfa().class_of(character)] |= group_of(character);
    rule.dfa().any_run([this](uint32_t /*first*/, uint32_t end, uint32_t class_id) {
      if (end > regex::kAsciiEnd && class_id != 0) group_of_class_[class_id] |= kWide;
      return false;
    });
  }

  void restart(const Prefix& prefix) {
    states_ = {.values = {static_cast<uint16_t>(prefix.state)}, .count = 1};
    characters_ = prefix.characters;
    none_failed_ = true;
    lost_count_ = false;
  }

  Verdict add(uint8_t groups) {
    if (lost_count_) return Verdict::follow;
    ++characters_;
    States next;
    for (const uint16_t state : std::span(states_.values).first(states_.count)) {
      for (uint32_t class_id = 1; class_id < rule_.dfa().classes(); ++class_id) {
        if ((group_of_class_[class_id] & groups) != 0)
          reach(rule_.dfa().next(state, class_id), next);
      }
    }
    states_ = next;
    if (next.count == 0) return Verdict::deny;
    return none_failed_ && !lost_count_ ? Verdict::allow : Verdict::follow;
  }

 private:
  struct States {
    std::array<uint16_t, 14> values{};
    uint16_t count = 0;
  };

  void reach(uint32_t state, States& states) {
    if (std::ranges::count(std::span(states.values).first(states.count), state) > 0) return;
    if (!rule_.is_viable(state, characters_)) {
      none_failed_ = false;
    } else if (states.count == states.values.size()) {
      lost_count_ = true;
    } else {
      states.values[states.count++] = static_cast<uint16_t>(state);
      none_failed_ = none_failed_ && rule_.outgrows_taboo(state, characters_);
    }
  }

  const StringRule& rule_;
  std::array<uint8_t, regex::kMaxClasses> group_of_class_{};
  States states_;
  uint32_t characters_ = 0;
  bool none_failed_ = true;
  bool lost_count_ = false;
};

// With no branch, since verdicts come in no order that a processor could predict.
void mask_unless(uint32_t keeps, float& logit) {
  constexpr auto kMaskedBits = std::bit_cast<uint32_t>(sampling::kMaskedLogit);
  logit = std::bit_cast<float>(((std::bit_cast<uint32_t>(logit) ^ kMaskedBits) & (0U - keeps)) ^
                               kMaskedBits);
}

void widen(Verdict& verdict, Verdict other) {
  if (verdict != Verdict::allow && other != Verdict::deny) verdict = other;
}

}  // namespace

Vocabulary::Vocabulary(const schema::Model& model, uint8_t* token_classes)
    : tokenizer_(*model.tokenizer()),
      bytes_(reinterpret_cast<const char*>(model.tokenizer()->token_bytes()->data())),
      starts_(model.tokenizer()->token_starts()->data()),
      classes_(token_classes) {
  if (token_classes[0] != 0) return;
  const uint32_t vocabulary = model.decoder()->vocabulary();
  for (uint32_t token = 0; token < vocabulary; ++token) {
    const std::string_view piece = token_text(*model.tokenizer(), token);
    const uint8_t plain = plain_class_of(piece);
    token_classes[token] = piece.empty() ? kSilentClass : plain == 0 ? kOtherClass : plain;
  }
  const auto set_class = [&](std::span<const uint32_t> tokens, uint8_t kind) {
    for (const uint32_t token : tokens) {
      if (token < vocabulary) token_classes[token] = kind;
    }
  };
  set_class(values_of(model.tokenizer()->control_tokens()), kSilentClass);
  set_class(values_of(model.stop_tokens()), kStopClass);
}

void Vocabulary::judge(const PlainRoom& room, const ByteSet& openings, const ByteSet& after_space,
                       bool may_stop, Verdicts& verdicts) {
  const uint8_t first_groups = groups_of(openings);
  const uint8_t second_groups = groups_of(after_space);
  Verdict* verdict = &verdicts[1];
  for (const Family& family : kFamilies) {
    const uint32_t opening = family.groups[0] & first_groups;
    const bool goes_on = opening != kSpace || (family.groups[1] & second_groups) != 0;
    for (uint32_t characters = 1; characters <= family.most_characters; ++characters) {
      const bool may_open = opening != 0 && (characters == 1 || goes_on);
      *verdict++ = characters <= room.characters ? Verdict::allow
                   : may_open                    ? Verdict::follow
                                                 : Verdict::deny;
    }
  }
  for (uint32_t i = 0; i < room.rule_count; ++i) {
    FamilyWalk walk(room.rules[i]);
    verdict = &verdicts[1];
    for (const Family& family : kFamilies) {
      walk.restart(room.prefixes[i]);
      for (uint32_t characters = 1; characters <= family.most_characters; ++characters)
        widen(*verdict++, walk.add(family.groups[std::min<uint32_t>(characters - 1, 2)]));
    }
  }
  verdicts[kOtherClass] = Verdict::follow;
  verdicts[kSilentClass] = Verdict::deny;
  verdicts[kStopClass] = may_stop ? Verdict::allow : Verdict::deny;
}

uint32_t Vocabulary::sift(const Verdicts& verdicts, uint32_t first, std::span<float> logits,
                          uint8_t* listed, uint32_t& left) const {
  const uint8_t* classes = classes_ + first;
  uint32_t count = 0;
  uint32_t kept = 0;
  for (uint32_t index = 0; index < logits.size(); ++index) {
    const auto verdict = static_cast<uint32_t>(verdicts[classes[index]]);
    mask_unless(verdict & 1U, logits[index]);
    listed[count] = static_cast<uint8_t>(index);
    count += verdict >> 1U;
    kept += verdict & 1U;
  }
  left += kept;
  return count;
}

uint32_t Vocabulary::sift_starts(const Starts& starts, uint32_t first, std::span<float> logits,
                                 std::span<uint8_t> listed) const {
  // The weights have pushed the vocabulary out of the caches, so the next blocks are asked for.
  const size_t last = tokenizer_.token_starts()->size() - 1;
  const auto block = [&](size_t ahead) { return std::min(first + ahead * kByteValues, last); };
  fetch(starts_ + block(3), block(4) - block(3));
  fetch(bytes_ + starts_[block(1)], starts_[block(2)] - starts_[block(1)]);

  const Vocabulary own = *this;  // A copy, which the stores cannot alias.
  uint32_t count = 0;
  for (const uint8_t index : listed) {
    const std::string_view text = own.known_text(first + index);
    const uint32_t has_second = text.size() > 1 ? 1 : 0;
    const uint32_t opens = starts.first_bytes.has(static_cast<uint8_t>(text[0])) ? 1 : 0;
    const uint32_t is_space = text[0] == ' ' ? 1 : 0;
    const uint32_t closes =
        starts.closed_after_space.has(static_cast<uint8_t>(text[has_second])) ? 1 : 0;
    const uint32_t keeps = opens & ~(has_second & is_space & closes);
    mask_unless(keeps, logits[index]);
    listed[count] = index;
    count += keeps;
  }
  return count;
}

}  // namespace thimble::json_schema
