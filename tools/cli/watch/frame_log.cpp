#include "tools/cli/watch/frame_log.h"

#include <span>

#include "tools/cli/common/cache_report.h"
#include "tools/host/console.h"
#include "tools/host/interrupt.h"
#include "tools/host/size.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

// In the order of thimble_kind.
constexpr std::array<const char*, THIMBLE_KIND_COUNT> kKindNames = {"text", "patch", "special"};

Json with_kinds(Json row, std::span<const uint64_t> slots) {
  for (size_t kind = 0; kind < slots.size(); ++kind) row[kKindNames[kind]] = slots[kind];
  return row;
}

Json slots_json(const SlotStats& slots) {
  Json layers = Json::array();
  for (const thimble_cache_stats& layer : slots.by_layer)
    layers.push_back(with_kinds({{"layer", layers.size()}}, layer.kind_slots));
  Json frames = Json::array();
  for (const auto& [frame, by_kind] : slots.by_frame)
    frames.push_back(with_kinds({{"stream_frame", frame}}, by_kind));
  return {{"stream_frames", slots.frames.frames},
          {"protected_specials", slots.frames.protected_specials},
          {"retired_specials", slots.frames.retired_specials},
          {"cache", cache_json(slots.all, slots.by_layer)},
          {"slots_by_kind", with_kinds({}, slots.all.kind_slots)},
          {"slots_by_layer", layers},
          {"slots_by_frame", frames}};
}

void note_slot_tables(const SlotStats& slots) {
  const auto row = [](const auto& label, const auto& cells) {
    note("{:<8}{:>9}", label, fmt::join(cells, ""));
  };
  row("layer", kKindNames);
  for (size_t layer = 0; layer < slots.by_layer.size(); ++layer)
    row(layer, slots.by_layer[layer].kind_slots);
  row("frame", kKindNames);
  for (const auto& [frame, by_kind] : slots.by_frame) row(frame, by_kind);
}

}  // namespace

bool FrameLog::wants_more() const {
  return !interrupted() && (options_.most_frames == 0 || frames_ < options_.most_frames);
}

void FrameLog::add(const Frame& frame, const Entry& entry, Json report) {
  ++frames_;
  dropped_frames_ += frame.dropped_frames;
  seconds_ += entry.seconds;
  if (options_.quiet) return;
  if (options_.json) {
    report.update({{"frame", entry.number},
                   {"timestamp_seconds", entry.timestamp_seconds},
                   {"seconds", entry.seconds},
                   {"encoding_seconds", to_seconds(entry.encoding_nanoseconds)},
                   {"encoded_patches", entry.encoded_patches},
                   {"evicted_slots", entry.evicted_slots},
                   {"slots", entry.slots},
                   {"dropped_frames", frame.dropped_frames}});
    print_json(report);
  } else {
    note("frame {} at {:.1f} s: {} in {:.2f} s | {} slots, {} evicted{}", entry.number,
         entry.timestamp_seconds, entry.description, entry.seconds, entry.slots,
         entry.evicted_slots,
         frame.dropped_frames > 0 ? fmt::format(" | {} frames dropped", frame.dropped_frames) : "");
  }
}

void FrameLog::summarize(const SlotStats& slots, uint64_t arena_bytes, Json summary) const {
  if (options_.stats && options_.json) {
    summary.update(slots_json(slots), /*merge_objects=*/true);
    summary.update({{"dropped_frames", dropped_frames_},
                    {"arena_bytes", arena_bytes},
                    {"peak_resident_bytes", peak_resident_bytes()}});
    print_json({{"summary", summary}});
  } else if (options_.stats) {
    note_slot_tables(slots);
  }
  const auto& by_kind = slots.all.kind_slots;
  std::string stream;
  std::string text;
  if (!options_.geometry) {
    stream = fmt::format(" | the stream took {} and skipped {}", slots.frames.frames,
                         slots.frames.skipped_frames);
    text = fmt::format(", {} text", by_kind[THIMBLE_KIND_TEXT]);
  }
  note("{} frames in {:.1f} s, {} dropped{}", frames_, seconds_, dropped_frames_, stream);
  note(
      "slots: {} patch, {} special{}; {} evicted | {} specials retired | arena {}, peak resident "
      "{}",
      by_kind[THIMBLE_KIND_PATCH], by_kind[THIMBLE_KIND_SPECIAL], text, slots.all.evicted_slots,
      slots.frames.retired_specials, format_size(arena_bytes), format_size(peak_resident_bytes()));
}

}  // namespace thimble::host::cli
