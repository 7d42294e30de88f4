#include "tools/convert/text/composition.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "format/text_tables.h"

namespace thimble::convert {
namespace {

using Points = std::vector<int32_t>;

// The normalizer of tokenizers 0.23 knows Unicode 9, and leaves these later characters alone.
constexpr auto kTooNew = std::to_array<std::array<uint32_t, 2>>(
    {{0x7FD, 0x7FD},     {0x898, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x1715, 0x1715},
     {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x10D24, 0x10D27},
     {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
     {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
     {0x11938, 0x11938}, {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0},
     {0x11A34, 0x11A34}, {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D42},
     {0x11D44, 0x11D45}, {0x11D97, 0x11D97}, {0x11F41, 0x11F42}, {0x16FF0, 0x16FF1},
     {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF},
     {0x1E4EC, 0x1E4EF}});

bool is_too_new(uint32_t code_point) {
  return std::ranges::any_of(
      kTooNew, [&](const auto& run) { return code_point >= run[0] && code_point <= run[1]; });
}

Points decomposed(int32_t code_point) {
  Points parts(kMaxDecompositionParts);
  parts.resize(utf8proc_decompose_char(code_point, parts.data(), std::ssize(parts),
                                       UTF8PROC_DECOMPOSE, nullptr));
  return parts;
}

// Zero unless they make one character.
uint32_t composed(Points parts) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  return utf8proc_normalize_utf32(parts.data(), std::ssize(parts), options) == 1 ? parts[0] : 0;
}

void add_decomposition(uint32_t code_point, schema::CompositionT& tables) {
  const Points parts = decomposed(static_cast<int32_t>(code_point));
  for (uint32_t index = 0; index < parts.size(); ++index) {
    tables.decompositions.push_back(
        Triple{code_point, index, static_cast<uint32_t>(parts[index])}.pack());
  }
  // Parts compose from the left, so the last step takes the last part.
  if (parts.size() > 1 && composed(parts) == code_point) {
    tables.pairs.push_back(Triple{composed({parts.begin(), parts.end() - 1}),
                                  static_cast<uint32_t>(parts.back()), code_point}
                               .pack());
  }
}

schema::CompositionT scan_compositions() {
  schema::CompositionT tables;
  tables.class_ranges = {0};
  for (uint32_t code_point = kFirstRangedCodePoint; code_point <= kLastCodePoint; ++code_point) {
    const utf8proc_property_t& property = *utf8proc_get_property(static_cast<int32_t>(code_point));
    const bool combines = property.combining_class != 0 && !is_too_new(code_point);
    const uint32_t combining_class = combines ? property.combining_class : 0;
    if ((tables.class_ranges.back() & 0xFFU) != combining_class) {
      tables.class_ranges.push_back(code_point << 8U | combining_class);
    }
    const bool decomposes = property.decomp_seqindex != UINT16_MAX && property.decomp_type == 0;
    if (decomposes && !is_too_new(code_point)) add_decomposition(code_point, tables);
  }
  std::ranges::sort(tables.pairs);
  return tables;
}

}  // namespace

std::unique_ptr<schema::CompositionT> make_composition() {
  static const schema::CompositionT tables = scan_compositions();
  return std::make_unique<schema::CompositionT>(tables);
}

}  // namespace thimble::convert
