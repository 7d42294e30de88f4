#include "runtime/tokenizer/normalizer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "format/llama_only.h"
#include "format/prefix.h"

namespace thimble::tokenizer {
namespace {

using schema::PrefixSpace;

// No earlier character has a combining class, or ends a pair.
constexpr uint32_t kFirstMark = 0x300;

// A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant, by
// arithmetic.
uint32_t hangul_composite(uint32_t first, uint32_t second) {
  constexpr uint32_t kFirstSyllable = 0xAC00;
  constexpr uint32_t kLeads = 19;
  constexpr uint32_t kVowels = 21;
  constexpr uint32_t kTrails = 28;  // The first stands for none.
  const uint32_t lead = first - 0x1100;
  const uint32_t vowel = second - 0x1161;
  if (lead < kLeads && vowel < kVowels) return kFirstSyllable + (lead * kVowels + vowel) * kTrails;
  const uint32_t syllable = first - kFirstSyllable;
  const uint32_t trail = second - 0x11A7;
  const bool open = syllable < kLeads * kVowels * kTrails && syllable % kTrails == 0;
  return open && trail > 0 && trail < kTrails ? first + trail : 0;
}

// Zero if there is no such entry.
uint32_t look_up(const flatbuffers::Vector<uint64_t>* table, uint32_t first, uint32_t second) {
  const std::span<const uint64_t> triples = values_of(table);
  const auto found = std::lower_bound(triples.begin(), triples.end(), Triple{first, second}.pack());
  const Triple triple = found != triples.end() ? Triple::unpack(*found) : Triple{};
  return triple.first == first && triple.second == second ? triple.result : 0;
}

}  // namespace

Normalizer::Normalizer(Arena& arena, const schema::Tokenizer& tables)
    : tables_(&tables), buffers_(arena.take<Buffers>(Purpose::sessions, 1)) {}

void Normalizer::restart(Start start) {
  const PrefixSpace least = start == Start::first_text ? PrefixSpace::first : PrefixSpace::each;
  owes_space_ = start != Start::continuation && tables_->prefix_space() >= least;
  strips_ = start == Start::after_stripping_token;
  first_ = end_ = cluster_points_ = 0;
  finished_ = false;
}

uint32_t Normalizer::take(std::string_view input, bool ends) {
  char* const out = buffers_->text.data();
  std::memmove(out, out + first_, end_ - first_);
  end_ -= std::exchange(first_, 0);

  const bool composes = tables_->composition() != nullptr;
  std::string_view rest = input;
  while (!rest.empty() && end_ < kFullBytes) {
    const utf8::Character character = utf8::decode(rest);
    if (character.form == utf8::Form::cut && !ends) break;
    strips_ = !kLlamaOnly && strips_ && utf8::is_white_space(character);
    if (strips_) {
      rest.remove_prefix(character.bytes);
      continue;
    }
    if (std::exchange(owes_space_, false)) add_prefix_space(rest);
    if (composes && character.form == utf8::Form::valid) {
      add_decomposed(character.code_point);
    } else {
      write_cluster();
      std::copy_n(rest.data(), character.bytes, out + end_);
      end_ += character.bytes;
    }
    rest.remove_prefix(character.bytes);
  }
  finished_ = ends && rest.empty();
  if (finished_) write_cluster();
  return static_cast<uint32_t>(input.size() - rest.size());
}

// SentencePiece writes a space as U+2581, and cannot tell the two apart.
void Normalizer::add_prefix_space(std::string_view input) {
  const bool has_one = input[0] == ' ' || starts_with(input, utf8::kSpaceMark);
  if (!has_one || tables_->prefix_space() == PrefixSpace::always) buffers_->text[end_++] = ' ';
}

void Normalizer::add_decomposed(uint32_t code_point) {
  uint32_t parts = 0;
  for (; code_point >= kFirstRangedCodePoint && parts < kMaxDecompositionParts; ++parts) {
    const uint32_t part = look_up(tables_->composition()->decompositions(), code_point, parts);
    if (part == 0) break;
    add(part);
  }
  if (parts == 0) add(code_point);
}

void Normalizer::add(uint32_t code_point) {
  auto& [text, points, classes] = *buffers_;
  const uint8_t own_class = class_of(code_point);
  if (own_class == 0 || cluster_points_ == kClusterPoints) {
    // Two characters of class zero compose only if no mark is left between them.
    compose_cluster();
    const uint32_t composite = cluster_points_ == 1 ? composite_of(points[0], code_point) : 0;
    if (composite != 0) {
      points[0] = composite;
      return;
    }
    write_cluster();
  }
  uint32_t at = cluster_points_++;
  for (; at > 0 && classes[at - 1] > own_class; --at) {
    points[at] = points[at - 1];
    classes[at] = classes[at - 1];
  }
  points[at] = code_point;
  classes[at] = own_class;
}

// A mark joins the first character, unless one of its own class stayed between them.
void Normalizer::compose_cluster() {
  auto& [text, points, classes] = *buffers_;
  uint8_t kept = std::min<uint8_t>(cluster_points_, 1);
  for (uint32_t at = 1; at < cluster_points_; ++at) {
    const bool blocked = classes[kept - 1] == classes[at];
    if (const uint32_t composite = blocked ? 0 : composite_of(points[0], points[at])) {
      points[0] = composite;
    } else {
      points[kept] = points[at];
      classes[kept++] = classes[at];
    }
  }
  cluster_points_ = kept;
}

void Normalizer::write_cluster() {
  compose_cluster();
  for (uint32_t at = 0; at < cluster_points_; ++at) {
    end_ += utf8::encode(buffers_->points[at], &buffers_->text[end_]);
  }
  cluster_points_ = 0;
}

uint8_t Normalizer::class_of(uint32_t code_point) const {
  if (code_point < kFirstMark) return 0;
  const std::span<const uint32_t> ranges = values_of(tables_->composition()->class_ranges());
  return static_cast<uint8_t>(
      *(std::upper_bound(ranges.begin(), ranges.end(), code_point << 8U | 0xFFU) - 1));
}

// Zero if the two make none.
uint32_t Normalizer::composite_of(uint32_t first, uint32_t second) const {
  if (second < kFirstMark) return 0;
  const uint32_t syllable = hangul_composite(first, second);
  return syllable != 0 ? syllable : look_up(tables_->composition()->pairs(), first, second);
}

}  // namespace thimble::tokenizer
