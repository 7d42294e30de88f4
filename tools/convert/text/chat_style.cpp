#include "tools/convert/text/chat_style.h"

#include <algorithm>
#include <cstdint>

#include "tools/host/values.h"

namespace thimble::convert {
namespace {

// In a family's texts, {bos} and {eos} stand for those tokens. A small letter in braces is a space
// that some of its templates leave out, and a capital is one that some add.
constexpr std::string_view kOptionalSpaces = "abcdE";

std::vector<ChatStyle> families() {
  const auto headed = [](const char* name, const std::string& before, const std::string& after,
                         const char* closing) {
    const auto turn = [&](const char* role) { return TurnStyle{before + role + after, closing}; };
    return ChatStyle{name, turn("user"), turn("assistant"), turn("assistant").opening,
                     turn("system")};
  };
  const auto smollm3 = [&](const char* system_closing) {
    ChatStyle style = headed("smollm3", "<|im_start|>", "\n", "<|im_end|>\n");
    style.first_system.closing = system_closing;
    return style;
  };
  return {
      headed("chatml", "<|im_start|>", "\n", "<|im_end|>\n"),
      headed("llama3", "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>"),
      headed("zephyr", "<|", "|>\n", "{eos}\n"),
      headed("granite", "<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n"),
      headed("phi3", "<|", "|>\n", "<|end|>\n"),
      headed("phi4", "<|", "|>", "<|end|>"),
      smollm3("\n\n"),
      smollm3("\n\n<|im_end|>\n"),
      {"gemma3",
       {"<start_of_turn>user\n", "<end_of_turn>\n"},
       {"<start_of_turn>model\n", "<end_of_turn>\n"},
       "<start_of_turn>model\n",
       {"<start_of_turn>user\n", "\n\n"},
       true},
      {"gemma4",
       {"<|turn>user\n", "<turn|>\n"},
       {"<|turn>model\n", "<turn|>\n"},
       "<|turn>model\n",
       {"<|turn>system\n", "<turn|>\n"}},
      {"llama2",
       {"{bos}[INST] ", " [/INST]"},
       {"{a}", "{b}{eos}"},
       "",
       {"{bos}[INST] <<SYS>>\n", "\n<</SYS>>\n\n"},
       true},
      {"mistral",
       {"{a}[INST]{b}", "{c}[/INST]"},
       {"{d}", "{eos}{E}"},
       "",
       {"{a}[INST]{b}", "\n\n"},
       true},
      {"mistral",
       {"[INST]{a}", "[/INST]"},
       {"{a}", "{eos}"},
       "",
       {"[SYSTEM_PROMPT]{a}", "[/SYSTEM_PROMPT]"}},
      // A colon has no space after it where a picture or the model's reply follows.
      {"smolvlm",
       {.opening = "User: ", .closing = "<end_of_utterance>\n", .picture_opening = "User:"},
       {"Assistant: ", "<end_of_utterance>\n"},
       "Assistant:",
       {"System: ", "<end_of_utterance>\n"},
       false,
       "<|im_start|>"},
  };
}

std::string render_turn(const TurnStyle& turn, std::string text) {
  constexpr const char* kSpaces = " \n";  // No others are ever probed for.
  if (const size_t at = text.rfind(turn.thought_closing);
      !turn.thought_closing.empty() && at != text.npos) {
    text.erase(0, text.find_first_not_of('\n', at + turn.thought_closing.size()));
  }
  if (turn.trims_start) text.erase(0, text.find_first_not_of(kSpaces));
  if (turn.trims_end) text.erase(text.find_last_not_of(kSpaces) + 1);
  return turn.opening + text + turn.closing;
}

}  // namespace

std::string render_chat(const ChatStyle& style, const std::vector<ChatMessage>& messages) {
  const bool has_system = messages.front().role == "system";
  std::string text = style.stream_opening + (has_system ? "" : style.default_system_turn);
  for (size_t at = 0; at < messages.size(); ++at) {
    const auto& [role, content] = messages[at];
    const bool follows_system =
        has_system ? at == 1 : at == 0 && !style.default_system_turn.empty();
    const TurnStyle& system = at == 0 ? style.first_system : style.later_system;
    const TurnStyle& user = follows_system ? style.user_after_system : style.user;
    text += render_turn(role == "system" ? system
                        : role == "user" ? user
                                         : style.assistant,
                        content);
  }
  return text + style.reply_opening;
}

std::vector<ChatStyle> known_chat_styles(std::string_view bos, std::string_view eos) {
  std::vector<ChatStyle> styles;
  for (const ChatStyle& family : families()) {
    for (uint32_t unusual = 0; unusual < 1U << kOptionalSpaces.size(); ++unusual) {
      ChatStyle& style = styles.emplace_back(family);
      for (TurnStyle* turn : {&style.user, &style.assistant, &style.first_system}) {
        for (std::string* text : {&turn->opening, &turn->closing}) {
          for (size_t bit = 0; bit < kOptionalSpaces.size(); ++bit) {
            const char letter = kOptionalSpaces[bit];
            const bool present = (letter >= 'a') != ((unusual >> bit & 1U) != 0);
            *text = host::replace_all(*text, std::string{'{', letter, '}'}, present ? " " : "");
          }
          *text = host::replace_all(*text, "{bos}", bos);
          *text = host::replace_all(*text, "{eos}", eos);
        }
      }
      style.later_system = style.shares_turn ? style.user : style.first_system;
      style.user_after_system = {style.shares_turn ? "" : style.user.opening, style.user.closing};
    }
  }
  return styles;
}

std::vector<std::string> chat_style_names() {
  std::vector<std::string> names;
  for (const ChatStyle& family : families()) {
    if (std::ranges::count(names, family.name) == 0) names.push_back(family.name);
  }
  return names;
}

}  // namespace thimble::convert
