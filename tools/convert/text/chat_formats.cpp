#include "tools/convert/text/chat_formats.h"

#include <fmt/core.h>

#include <array>
#include <optional>
#include <vector>

#include "format/text_tables.h"
#include "tools/convert/text/jinja_outline.h"

namespace thimble::convert {
namespace {

// A turn is: before_role, the role, after_role, the content, closing.
struct KnownFormat {
  std::string_view name;
  std::string_view before_role;
  std::string_view after_role;
  std::string_view closing;

  std::string opening(std::string_view role) const {
    return fmt::format("{}{}{}", before_role, role, after_role);
  }
};

constexpr std::array kKnownFormats = {
    KnownFormat{"chatml", "<|im_start|>", "\n", "<|im_end|>\n"},
};

// What differs between the templates of one format.
struct Variation {
  std::string_view stream_opening;
  std::string_view default_system_turn;
};

// Walks along the outline of a template.
class Matcher {
 public:
  explicit Matcher(std::string_view outline) : rest_(outline) {}

  // Skips a piece of Jinja, however it was spelled.
  bool skip(std::string_view jinja) {
    const std::optional<std::string> outline = outline_jinja(jinja);
    if (!outline || !rest_.starts_with(*outline)) return false;
    rest_.remove_prefix(outline->size());
    return true;
  }

  // All that is printed before the next statement.
  std::string_view take_output() {
    const std::string_view output = rest_.substr(0, rest_.find("{%"));
    rest_.remove_prefix(output.size());
    return output;
  }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

std::optional<Variation> match(const KnownFormat& format, std::string_view outline) {
  Matcher matcher(outline);
  Variation variation;
  const auto take_default_system = [&](std::string_view condition) {
    if (!variation.default_system_turn.empty() || !matcher.skip(condition)) return true;
    variation.default_system_turn = matcher.take_output();
    return matcher.skip("{% endif %}");
  };

  matcher.skip(
      "{% if not add_generation_prompt is defined %}{% set add_generation_prompt = false %}"
      "{% endif %}");
  variation.stream_opening = matcher.take_output();
  const bool matches =
      take_default_system("{% if messages[0].role != 'system' %}") &&
      matcher.skip("{% for message in messages %}") &&
      take_default_system("{% if loop.first and messages[0].role != 'system' %}") &&
      take_default_system("{% if loop.first and message.role != 'system' %}") &&
      matcher.take_output() == format.opening("{{message.role}}") + "{{message.content}}" +
                                   std::string(format.closing) &&
      matcher.skip("{% endfor %}{% if add_generation_prompt %}") &&
      matcher.take_output() == format.opening("assistant") && matcher.skip("{% endif %}") &&
      matcher.done();
  const auto is_fixed = [](std::string_view output) { return output.find("{{") == output.npos; };
  if (matches && is_fixed(variation.stream_opening) && is_fixed(variation.default_system_turn)) {
    return variation;
  }
  return std::nullopt;
}

// Releases differ in whether content may be a string, and whether it may hold a video.
bool is_smolvlm(std::string_view outline) {
  Matcher matcher(outline);
  if (!matcher.skip("<|im_start|>{% for message in messages %}{{ message.role | capitalize }}")) {
    return false;
  }
  const bool takes_strings =
      matcher.skip("{% if message.content is string %}: {{ message.content }}{% else %}");
  if (!matcher.skip("{% if message.content[0].type == 'image' %}:{% else %}: {% endif %}"
                    "{% for line in message.content %}{% if line.type == 'text' %}{{ line.text }}"
                    "{% elif line.type == 'image' %}<image>")) {
    return false;
  }
  matcher.skip("{% elif line.type == 'video' %}<video>");
  return matcher.skip("{% endif %}{% endfor %}") &&
         (!takes_strings || matcher.skip("{% endif %}")) &&
         matcher.skip(
             "<end_of_utterance>\n{% endfor %}"
             "{% if add_generation_prompt %}Assistant:{% endif %}") &&
         matcher.done();
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

// As in the reference, the longest control token that is spelled at a position is taken.
std::vector<uint32_t> to_markup(std::string_view text, const TokenIds& control_ids) {
  std::vector<uint32_t> markup;
  while (!text.empty()) {
    uint32_t symbol = static_cast<uint8_t>(text.front());
    size_t length = 1;
    for (const auto& [spelling, token] : control_ids) {  // A prefix comes before its extensions.
      if (!text.starts_with(spelling)) continue;
      symbol = kFirstMarkupToken + token;
      length = spelling.size();
    }
    markup.push_back(symbol);
    text.remove_prefix(length);
  }
  return markup;
}

std::unique_ptr<schema::ChatFormatT> build(const KnownFormat& format, const Variation& variation,
                                           const TokenIds& control_ids) {
  const auto turn_of = [&](std::string_view role) {
    auto turn = std::make_unique<schema::TurnT>();
    turn->opening = to_markup(format.opening(role), control_ids);
    turn->closing = to_markup(format.closing, control_ids);
    return turn;
  };
  auto chat = std::make_unique<schema::ChatFormatT>();
  chat->name = format.name;
  chat->stream_opening = to_markup(variation.stream_opening, control_ids);
  chat->default_system_turn = to_markup(variation.default_system_turn, control_ids);
  chat->system = turn_of("system");
  chat->user = turn_of("user");
  chat->assistant = turn_of("assistant");
  chat->reply_opening = chat->assistant->opening;
  return chat;
}

// A colon has no space after it where a picture or the model's reply follows.
std::unique_ptr<schema::ChatFormatT> build_smolvlm(const TokenIds& control_ids) {
  auto chat =
      build({"smolvlm", "", ": ", "<end_of_utterance>\n"}, {"<|im_start|>", ""}, control_ids);
  chat->system->opening = to_markup("System: ", control_ids);
  chat->user->opening = to_markup("User: ", control_ids);
  chat->user->picture_opening = to_markup("User:", control_ids);
  chat->assistant->opening = to_markup("Assistant: ", control_ids);
  chat->reply_opening = to_markup("Assistant:", control_ids);
  return chat;
}

}  // namespace

std::unique_ptr<schema::ChatFormatT> recognize_chat_format(std::string_view source,
                                                           const TemplateTokens& tokens) {
  std::optional<std::string> outline = outline_jinja(source);
  if (!outline) return nullptr;
  replace_all(*outline, "{{bos_token}}", tokens.bos);
  replace_all(*outline, "{{eos_token}}", tokens.eos);
  for (const KnownFormat& format : kKnownFormats) {
    if (const auto variation = match(format, *outline)) {
      return build(format, *variation, tokens.control_ids);
    }
  }
  return is_smolvlm(*outline) ? build_smolvlm(tokens.control_ids) : nullptr;
}

}  // namespace thimble::convert
