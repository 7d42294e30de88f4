#include "tools/convert/text/chat_template.h"

#include <algorithm>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/json_values.h"
#include "tools/chat/jinja/render.h"

namespace thimble::convert {
namespace {

using Chat = std::vector<ChatMessage>;
using Value = nlohmann::ordered_json;

constexpr size_t kMostClosingBytes = 1024;
constexpr const char* kPadding = " \n ";
constexpr const char* kReasoning = "Zq reasoning";

// Texts that no template has of its own, in mixed case to show up one that changes them.
ChatMessage sample(const std::string& role, int number = 1) {
  return {role, "Zq " + std::to_string(number) + " <of> the " + role};
}
ChatMessage padded(const ChatMessage& message) {
  return {message.role, kPadding + message.text + kPadding};
}

class Template {
 public:
  Template(std::string_view source, const std::string& bos, const std::string& eos,
           const TemplateExtras& extras)
      : root_(jinja::parse(source)),
        has_clock_(extras.has_clock),
        variables_{{"bos_token", bos},
                   {"eos_token", eos},
                   {"add_generation_prompt", true},
                   {"tools", nullptr},
                   {"documents", nullptr}} {
    for (const auto& [name, spelling] : extras.special_tokens) variables_.emplace(name, spelling);
  }

  // Empty if the template refuses. Those of vision models take a message's content as a list.
  const std::string& render(const Chat& chat, bool in_parts, bool with_picture = false) {
    Value messages = Value::array();
    for (const auto& [role, text] : chat) {
      Value parts = Value::array({{{"type", "text"}, {"text", text}}});
      if (with_picture) parts.insert(parts.begin(), Value{{"type", "image"}});
      messages.push_back({{"role", role}, {"content", in_parts ? parts : Value(text)}});
    }
    const auto [entry, is_new] = renderings_.try_emplace(messages.dump());
    variables_["messages"] = messages;
    try {
      if (is_new) entry->second = run();
    } catch (const jinja::Error& error) {
      // Many refuse a system message, which is no obstacle.
      if (std::ranges::count(chat, "system", &ChatMessage::role) == 0) obstacle_ = error.what();
    }
    return entry->second;
  }

  const std::string& obstacle() const { return obstacle_; }

 private:
  std::string run() const {
    jinja::Heap heap;
    const jinja::Value variables = jinja::from_json(heap, variables_, jinja::Origin::outside);
    if (has_clock_) {
      std::tm noon = {.tm_hour = 12, .tm_mday = 1, .tm_year = kStoppedClockYear - 1900};
      variables.dict().set(heap, "strftime_now",
                           jinja::make_strftime_now(heap, std::mktime(&noon)));
    }
    return jinja::render(heap, root_, variables.dict()).text;
  }

  jinja::Node root_;
  bool has_clock_;
  Value variables_;
  std::map<std::string, std::string> renderings_;
  std::string obstacle_ = "it spells a chat as no known format does";
};

// Fills in what may vary within a style, and then checks the result.
class StyleMatcher {
 public:
  StyleMatcher(Template& source, ChatStyle& style) : template_(source), style_(style) {}

  bool run() {
    if (!fit_opening()) return false;
    takes_system_ = has(render({system_, user_}), system_.text);
    if (takes_system_ && !fit_first_system()) return false;
    fit_earlier_replies();
    fit_contents();
    return renders_plain_chats() && (!takes_system_ || renders_chats_with_system()) &&
           renders_pictures();
  }

 private:
  static bool has(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
  }
  static bool opens_reasoning(const std::string& text) {
    return text.starts_with("<think>") || text.starts_with("<|channel>");
  }
  bool takes_pictures() const { return !style_.user.picture_opening.empty(); }
  const std::string& render(const Chat& chat) { return template_.render(chat, takes_pictures()); }
  bool agrees(const Chat& chat) { return render(chat) == render_chat(style_, chat); }

  // What comes before the user's first text, and whether the reply opens with reasoning.
  bool fit_opening() {
    const std::string& text = render({user_});
    const std::string rest = user_.text + style_.user.closing + style_.reply_opening;
    const size_t at = text.find(rest);
    if (at == std::string::npos) return false;
    const std::string ending = text.substr(at + rest.size());
    if (opens_reasoning(ending)) style_.reply_opening += ending;

    const std::string before = text.substr(0, at);
    const size_t system = before.find(style_.first_system.opening);
    const bool has_default =
        system != std::string::npos && before.substr(system) != style_.user.opening;
    const std::string& opening = (has_default ? style_.user_after_system : style_.user).opening;
    if (!before.ends_with(opening)) return false;
    const std::string fixed = before.substr(0, at - opening.size());
    style_.stream_opening = fixed.substr(0, has_default ? system : std::string::npos);
    style_.default_system_turn = fixed.substr(style_.stream_opening.size());
    return true;
  }

  // Some put lines of their own before the system's text.
  bool fit_first_system() {
    const std::string& text = render({system_, user_});
    const std::string before = text.substr(0, text.find(system_.text));
    if (!before.starts_with(style_.stream_opening + style_.first_system.opening)) return false;
    style_.first_system.opening = before.substr(style_.stream_opening.size());
    return true;
  }

  // Some give each of them an empty thought.
  void fit_earlier_replies() {
    const std::string& text = render({user_, reply_, next_user_});
    const std::string before = text.substr(0, text.find(reply_.text));
    const size_t at = before.rfind(style_.assistant.opening);
    if (at != std::string::npos &&
        opens_reasoning(before.substr(at + style_.assistant.opening.size())))
      style_.assistant.opening = before.substr(at);
  }

  void fit_contents() {
    const auto fit = [this](TurnStyle& turn, Chat chat, size_t index) {
      const std::string text = chat[index].text;
      chat[index] = padded(chat[index]);
      if (!has(render(chat), text)) return;
      turn.trims_start = !has(render(chat), kPadding + text);
      turn.trims_end = !has(render(chat), text + kPadding);
    };
    fit(style_.user, {user_, reply_, next_user_}, 2);
    fit(style_.assistant, {user_, reply_, next_user_}, 1);
    fit(style_.first_system, {system_, user_}, 0);
    fit(style_.user_after_system, {system_, user_}, 1);
    fit(style_.later_system, {user_, reply_, system_, next_user_}, 2);
    if (!has(render({user_, thinking_, next_user_}), kReasoning))
      style_.assistant.thought_closing = "</think>";
  }

  bool renders_plain_chats() {
    return agrees({padded(user_)}) && agrees({user_, thinking_, next_user_}) &&
           agrees({user_, padded(reply_), padded(next_user_), sample("assistant", 2),
                   sample("user", 3)});
  }

  bool renders_chats_with_system() {
    // Where a template refuses or ignores a later system message, any rendering will do.
    const Chat later = {user_, reply_, padded(system_), next_user_};
    if (!style_.shares_turn && has(render(later), system_.text) && !agrees(later)) return false;

    // Some of Mistral's move the system's text to the latest turn, which would spoil all reuse.
    const Chat chat = {system_, user_, reply_, next_user_};
    const ChatMessage moved = {"user",
                               system_.text + style_.first_system.closing + next_user_.text};
    return agrees({padded(system_), padded(user_)}) &&
           (agrees(chat) ||
            (style_.shares_turn && render(chat) == render_chat(style_, {user_, reply_, moved})));
  }

  bool renders_pictures() {
    return !takes_pictures() || has(template_.render({user_}, true, true),
                                    style_.user.picture_opening + "<image>" + user_.text);
  }

  Template& template_;
  ChatStyle& style_;
  bool takes_system_ = false;
  const ChatMessage system_ = sample("system");
  const ChatMessage user_ = sample("user");
  const ChatMessage reply_ = sample("assistant");
  const ChatMessage thinking_ = {
      "assistant", std::string("<think>\n") + kReasoning + "\n</think>\n\n" + reply_.text};
  const ChatMessage next_user_ = sample("user", 2);
};

}  // namespace

Recognition recognize_template(std::string_view source, const std::string& bos,
                               const std::string& eos, const TemplateExtras& extras) {
  try {
    Template parsed(source, bos, eos, extras);
    Recognition found;
    for (ChatStyle& style : known_chat_styles(bos, eos)) {
      if (!StyleMatcher(parsed, style).run()) continue;
      found.style = std::move(style);
      break;
    }

    const Chat chat = {sample("user"), sample("assistant"), sample("user", 2)};
    found.sample = found.style ? render_chat(*found.style, chat) : parsed.render(chat, false);
    if (!found.style) found.obstacle = parsed.obstacle();
    if (const size_t reply = found.sample.find(chat[1].text); reply != std::string::npos) {
      const std::string rest = found.sample.substr(reply + chat[1].text.size(), kMostClosingBytes);
      found.after_reply = rest.substr(0, rest.find(chat[2].text));
    }
    return found;
  } catch (const jinja::Error& error) {
    return {std::nullopt, error.what()};
  }
}

}  // namespace thimble::convert
