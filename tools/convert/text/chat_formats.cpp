#include "tools/convert/text/chat_formats.h"

#include <vector>

#include "format/text_tables.h"

namespace thimble::convert {

std::vector<uint32_t> to_template_tokens(std::string_view text, const TokenIds& control_ids) {
  std::vector<uint32_t> symbols;
  while (!text.empty()) {
    uint32_t symbol = static_cast<uint8_t>(text.front());
    size_t length = 1;
    for (const auto& [spelling, token] : control_ids) {  // A prefix comes before its extensions.
      if (!text.starts_with(spelling)) continue;
      symbol = kFirstTemplateToken + token;
      length = spelling.size();
    }
    symbols.push_back(symbol);
    text.remove_prefix(length);
  }
  return symbols;
}

std::unique_ptr<schema::ChatFormatT> make_chat_format(const ChatStyle& style,
                                                      const TokenIds& control_ids) {
  const auto make_turn = [&](const TurnStyle& from) {
    auto turn = std::make_unique<schema::TurnT>();
    turn->opening = to_template_tokens(from.opening, control_ids);
    turn->closing = to_template_tokens(from.closing, control_ids);
    turn->picture_opening = to_template_tokens(from.picture_opening, control_ids);
    turn->trims_start = from.trims_start;
    turn->trims_end = from.trims_end;
    turn->thought_closing = from.thought_closing;
    return turn;
  };
  auto chat = std::make_unique<schema::ChatFormatT>();
  chat->name = style.name;
  chat->stream_opening = to_template_tokens(style.stream_opening, control_ids);
  chat->default_system_turn = to_template_tokens(style.default_system_turn, control_ids);
  chat->first_system = make_turn(style.first_system);
  chat->system = make_turn(style.later_system);
  chat->user = make_turn(style.user);
  if (style.shares_turn) chat->user_after_system = make_turn(style.user_after_system);
  chat->assistant = make_turn(style.assistant);
  chat->reply_opening = to_template_tokens(style.reply_opening, control_ids);
  return chat;
}

}  // namespace thimble::convert
