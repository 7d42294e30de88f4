// A message on its way through a template, and the means to find it again in the result.
#pragma once

#include <algorithm>
#include <string_view>

#include "tools/chat/jinja/render.h"
#include "tools/chat/messages.h"

namespace thimble::host::chat {

using jinja::Origin;
using jinja::Rendering;

constexpr Origin kSystemOrigin{2};     // The system messages that open a chat.
constexpr Origin kReplyOrigin{3};      // The assistant's latest, but for a final message.
constexpr Origin kContinuedOrigin{4};  // A final message that the reply goes on from.
constexpr Origin kMarkOrigin{5};       // Words of ours, which stand for text that is elsewhere.

// It has what a template would change if it escaped or recased a message, and a space to trim.
constexpr std::string_view kMark = "Zq<\"\\\n> ";

struct Turn {
  std::string_view role;
  std::string_view text;
  Origin origin = Origin::outside;
  bool marked = false;               // kMark follows the text.
  const Message* message = nullptr;  // For its pictures and its other keys.
  const Origin* origins = nullptr;   // Of each byte of the text, if they are not all `origin`.
  std::string_view tools{};          // For a template that reads them from a message.
  bool needs_content = false;        // An empty one, if the message has none.

  const Json* object() const { return message != nullptr ? message->object : nullptr; }
};

inline void append(Rendering& rendering, std::string_view text, Origin origin) {
  rendering.text += text;
  rendering.origins.resize(rendering.text.size(), origin);
}

// Just past the last byte of this origin. Zero if there is none.
inline size_t end_of(const Rendering& rendering, Origin origin) {
  const auto& origins = rendering.origins;
  return origins.rend() - std::find(origins.rbegin(), origins.rend(), origin);
}

// Where kMark is in a rendering.
struct MarkPlace {
  explicit MarkPlace(const Rendering& rendering)
      : first(std::ranges::find(rendering.origins, kMarkOrigin) - rendering.origins.begin()),
        end(end_of(rendering, kMarkOrigin)),
        shown(found() ? std::string_view(rendering.text).substr(first, end - first) : "") {}

  bool found() const { return end > 0; }
  bool trimmed() const { return !shown.ends_with(' '); }
  bool intact() const { return shown == kMark.substr(0, kMark.size() - (trimmed() ? 1 : 0)); }

  size_t first;
  size_t end;
  std::string_view shown;
};

}  // namespace thimble::host::chat
