#include "tools/cli/common/session_label.h"

#include <algorithm>

namespace thimble::host::cli {
namespace {

// A cache's label adds a hash of its pins to the mark. A conversation gathers pins from turn to
// turn, so its label says only that it has some. Any other label is that of a conversation too.
constexpr uint32_t kCacheMark = 0xCAC4'0000;
constexpr uint32_t kPinsHashes = 65'521;  // A prime, below the mark.
constexpr uint32_t kPinnedConversation = 0xC04F'0001;
constexpr uint32_t kLines = 0x106F'0001;  // A log's, which ends in the middle of a message.

// With tools, the top byte says which kind of file it is, and the others hold their hash. A cache
// with pins has no room for that.
enum class WithTools : uint32_t { conversation = 0xD1, pinned_conversation = 0xD2, cache = 0xD3 };
constexpr uint32_t kToolsBits = 24;
constexpr uint32_t kToolsHashes = 16'777'213;  // A prime, within those bits.

uint32_t tools_label(WithTools kind, uint32_t tools) {
  return static_cast<uint32_t>(kind) << kToolsBits | tools;
}

bool is_labelled(uint32_t label, WithTools kind) {
  return label >> kToolsBits == static_cast<uint32_t>(kind);
}

uint32_t cache_label(std::span<const Pin> pins) {
  uint64_t hash = 0;
  for (const Pin& pin : pins) {
    for (const uint64_t value : {pin.first_position, uint64_t{pin.tokens}})
      hash = (hash * 4099 + value) % kPinsHashes;
  }
  return kCacheMark + (pins.empty() ? 0 : std::max(static_cast<uint32_t>(hash), 1U));
}

}  // namespace

std::optional<uint32_t> read_label(const std::string& path) {
  uint32_t label = 0;
  if (!api::ok(thimble_snapshot_label_file(path.c_str(), &label))) return std::nullopt;
  return label;
}

bool is_log(uint32_t label) { return label == kLines; }

bool is_cache(uint32_t label) {
  return (label >= kCacheMark && label < kCacheMark + kPinsHashes) ||
         is_labelled(label, WithTools::cache);
}

bool has_pins(uint32_t label, std::span<const Pin> pins) {
  if (is_labelled(label, WithTools::cache)) return pins.empty();
  if (is_cache(label)) return label == cache_label(pins);
  return label != kPinnedConversation && !is_labelled(label, WithTools::pinned_conversation) &&
         pins.empty();
}

uint32_t hash_tools(const Json& list) {
  if (list.empty()) return 0;
  uint64_t hash = 0;
  for (const char byte : to_text(list))
    hash = (hash * 257 + static_cast<uint8_t>(byte)) % kToolsHashes;
  return static_cast<uint32_t>(hash) + 1;
}

uint32_t listed_tools(uint32_t label) {
  using enum WithTools;
  for (const WithTools kind : {conversation, pinned_conversation, cache}) {
    if (is_labelled(label, kind)) return label - tools_label(kind, 0);
  }
  return 0;
}

void label_as_cache(Model& model, uint32_t tools) {
  const std::span pins = model.options().pins;
  model.session().label(tools != 0 && pins.empty() ? tools_label(WithTools::cache, tools)
                                                   : cache_label(pins));
}

void label_as_lines(Model& model) { model.session().label(kLines); }

void label_as_conversation(Model& model, uint32_t saved_label, uint32_t tools) {
  using enum WithTools;
  const bool pinned = !model.options().pins.empty() || !has_pins(saved_label, {});
  if (tools == 0) tools = listed_tools(saved_label);
  if (tools != 0) {
    model.session().label(tools_label(pinned ? pinned_conversation : conversation, tools));
  } else if (pinned) {
    model.session().label(kPinnedConversation);
  }
}

}  // namespace thimble::host::cli
