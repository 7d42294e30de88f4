// Finds out which known style a Jinja template has, by giving it sample chats.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tools/convert/text/chat_style.h"

namespace thimble::convert {

struct Recognition {
  // With the template's own opening, default system prompt and trimming. Absent unless that renders
  // the samples exactly as the template does.
  std::optional<ChatStyle> style;
  std::string obstacle;  // Otherwise.
  // A plain chat as the template spells it, and the part of that between a reply and the next
  // message's text. Both are empty if the template cannot be run.
  std::string sample;
  std::string after_reply;
};

// Tables cannot follow a clock, so a template that needs one gets the first day of this year.
constexpr int kStoppedClockYear = 2026;

struct TemplateExtras {
  std::map<std::string, std::string> special_tokens;
  bool has_clock = false;
};

Recognition recognize_template(std::string_view source, const std::string& bos,
                               const std::string& eos, const TemplateExtras& extras = {});

}  // namespace thimble::convert
