#include "tools/convert/text/import_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "arena/checked.h"
#include "format/text_tables.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"
#include "tools/convert/text/chat_formats.h"
#include "tools/convert/text/chat_template.h"
#include "tools/convert/text/sampling_defaults.h"

namespace thimble::convert {
namespace {

// They are loaded with the model, and so count against its budget. The longest take about 20 KiB.
constexpr uint64_t kMaxTemplateBytes = 256 * kKiB;

// How the model will chat: by its templates, by a style, by both or not at all.
struct Chatting {
  NamedTexts templates;
  Recognition found;
};

Recognition impose_style(const std::string& name, const TextSource& source, bool adds_bos) {
  const std::string bos = source.special_token("bos_token");
  const std::vector<ChatStyle> styles = known_chat_styles(bos, source.special_token("eos_token"));
  ChatStyle style = styles.at(std::ranges::find(styles, name, &ChatStyle::name) - styles.begin());
  if (adds_bos && style.stream_opening.empty() && !style.user.opening.starts_with(bos)) {
    style.stream_opening = bos;
  }
  return {.style = style,
          .sample = render_chat(style, {{"user", ""}, {"assistant", ""}}),
          .after_reply = style.assistant.closing};
}

// A template that can do without a clock has a date of its own.
Recognition recognize(const std::string& text, const TextSource& source) {
  const auto attempt = [&](bool has_clock) {
    return recognize_template(text, source.special_token("bos_token"),
                              source.special_token("eos_token"),
                              {source.special_tokens, has_clock});
  };
  Recognition found = attempt(false);
  return found.sample.empty() ? attempt(true) : std::move(found);
}

uint64_t stored_bytes(const NamedTexts& texts) {
  uint64_t bytes = 0;
  for (const auto& [name, text] : texts) bytes += name.size() + text.size();
  return bytes;
}

Chatting choose_chatting(const TextSource& source, const std::string& name, bool adds_bos,
                         Progress& progress) {
  if (name == kNoChatFormat) return {};
  Chatting own = {source.chat_templates};
  if (!own.templates.empty() &&
      stored_bytes(own.templates) + stored_bytes(source.special_tokens) > kMaxTemplateBytes) {
    progress.warn(
        fmt::format("the chat templates take over {} KiB, so they are left out; the model takes "
                    "only raw prompts (--raw), unless you give --chat-format",
                    kMaxTemplateBytes / kKiB));
    own.templates.clear();
  }
  if (const auto usual = own.templates.find(kDefaultTemplate); usual != own.templates.end()) {
    own.found = recognize(usual->second, source);
  } else {
    own.found.obstacle = "none of its templates is named default";
  }
  if (name.empty()) return own;
  if (own.found.style && name == own.found.style->name) return {.found = own.found};
  return {.found = impose_style(name, source, adds_bos)};
}

void report_missing_style(const Chatting& chatting, Progress& progress) {
  if (chatting.found.style || chatting.templates.empty()) return;
  const std::string names = fmt::format("{}", fmt::join(chat_style_names(), ", "));
  if (chatting.found.sample.empty()) {
    progress.warn(fmt::format(
        "the chat template {} fails on a plain chat ({}); the model may take only raw "
        "prompts (--raw), unless you give --chat-format one of {}",
        excerpt(chatting.templates.begin()->second), excerpt(chatting.found.obstacle), names));
  } else {
    progress.note(
        fmt::format("the chat template is of no built-in format ({}), so the commands and the "
                    "server can chat, but thimble_prompt_chat cannot without --chat-format",
                    names));
  }
}

void refuse_rowless_markers(const std::string& sample, const ImportedTokenizer& tokenizer,
                            const std::string& file, uint32_t vocabulary) {
  for (const auto& [spelling, id] : tokenizer.rowless_ids) {
    if (sample.find(spelling) == std::string::npos) continue;
    fail(
        "chats use {}, to which {} gives the id {}, but the embedding has only {} rows; use the "
        "checkpoint that was saved after resize_token_embeddings, or give --chat-format none",
        excerpt(spelling), file, id, vocabulary);
  }
}

// Has every token that a chat can spell, whether a template writes it out or builds it from a role.
std::string gather_spellings(const Chatting& chatting) {
  std::string spelled = chatting.found.sample;
  if (chatting.found.style) spelled += chatting.found.style->first_system.opening;
  for (const auto& [name, text] : chatting.templates) spelled += text;
  return spelled;
}

// Some tokenizers have the markers of turns as plain added tokens, with which a user could type a
// turn.
void make_markers_control(const Chatting& chatting, ImportedTokenizer& tokenizer) {
  const std::string spelled = gather_spellings(chatting);
  schema::TokenizerT& tables = *tokenizer.tables;
  for (const auto& [spelling, token] : tokenizer.ids) {
    const bool is_marker = (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
                           (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
    if (!is_marker || spelled.find(spelling) == std::string::npos) continue;
    if (std::erase(tables.added_tokens, token) == 0) continue;
    tokenizer.control_ids[spelling] = token;
    tables.control_tokens.insert(std::ranges::lower_bound(tables.control_tokens, token), token);
  }
}

// Token options need format 2, which is not worth it for a padding token that strips.
void drop_idle_options(const Chatting& chatting, ImportedTokenizer& tokenizer) {
  std::vector<uint32_t>& options = tokenizer.tables->token_options;
  if (options.empty() || (!chatting.templates.empty() && chatting.found.sample.empty())) return;
  const std::string spelled = gather_spellings(chatting);
  std::set<uint32_t> idle;
  for (const auto& [spelling, token] : tokenizer.control_ids) {
    if (spelled.find(spelling) == std::string::npos) idle.insert(token);
  }
  const auto is_idle = [&](uint32_t bits) {
    return idle.contains(TokenOptions::unpack(bits).token);
  };
  if (std::ranges::all_of(options, is_idle)) options.clear();
}

// Mistral's later templates write their own space after a control token, and its tokenizer adds
// none.
bool writes_own_spaces(const ChatStyle& style, const TokenIds& control_ids) {
  return style.name == "mistral" &&
         (style.user.opening.starts_with(' ') || control_ids.contains("[INST]"));
}

std::optional<uint32_t> closing_token(const Recognition& found, const TokenIds& control_ids) {
  const std::string& closing = found.style ? found.style->assistant.closing : found.after_reply;
  for (const uint32_t symbol : to_template_tokens(closing, control_ids)) {
    if (symbol >= kFirstTemplateToken) return symbol - kFirstTemplateToken;
  }
  return std::nullopt;
}

std::vector<uint32_t> gather_stops(const TextSource& source, const TokenIds& ids,
                                   uint32_t vocabulary, std::optional<uint32_t> closing) {
  std::set<uint64_t> stops = source.stop_tokens;
  if (const auto eos = ids.find(source.special_token("eos_token")); eos != ids.end())
    stops.insert(eos->second);
  if (closing) stops.insert(*closing);
  // Stopping on an id that the model cannot produce is harmless, so such ids are left out.
  return {stops.begin(), stops.lower_bound(vocabulary)};
}

// Null if there is nothing to store.
std::unique_ptr<schema::GenerationT> make_generation(const TextSource& source,
                                                     const NamedTexts& templates,
                                                     Progress& progress) {
  auto generation = std::make_unique<schema::GenerationT>();
  generation->sampling = import_sampling(source.generation, progress);
  if (templates.empty()) return generation->sampling ? std::move(generation) : nullptr;

  const auto store = [](const NamedTexts& texts, auto& list) {
    for (const auto& [name, text] : texts) {
      auto& named = *list.insert(name == kDefaultTemplate ? list.begin() : list.end(),
                                 std::make_unique<schema::NamedTextT>());
      named->name = name;
      named->text = text;
    }
  };
  store(templates, generation->templates);
  store(source.special_tokens, generation->special_tokens);
  return generation;
}

}  // namespace

TokenIds import_text(const TextSource& source, uint32_t vocabulary, const std::string& chat_format,
                     schema::ModelT& model, Progress& progress) {
  ImportedTokenizer tokenizer = import_tokenizer(source.tokenizer, source.name, vocabulary);
  // Each of the chat styles gets copies of them.
  for (const char* role : {"bos_token", "eos_token"}) {
    if (source.special_token(role).size() <= kMaxTokenBytes) continue;
    fail("the {} that goes with {} has over {} bytes, so it is no token", role, source.name,
         kMaxTokenBytes);
  }
  const Chatting chatting =
      choose_chatting(source, chat_format, tokenizer.tables->bos_token != kNoToken, progress);
  model.generation = make_generation(source, chatting.templates, progress);
  refuse_rowless_markers(chatting.found.sample, tokenizer, source.name, vocabulary);
  report_missing_style(chatting, progress);
  make_markers_control(chatting, tokenizer);
  drop_idle_options(chatting, tokenizer);

  const std::optional<uint32_t> closing = closing_token(chatting.found, tokenizer.control_ids);
  if (const std::optional<ChatStyle>& style = chatting.found.style) {
    if (source.guesses_prefix_space && writes_own_spaces(*style, tokenizer.control_ids)) {
      tokenizer.tables->prefix_space =
          std::min(tokenizer.tables->prefix_space, schema::PrefixSpace::first);
    }
    model.chat = make_chat_format(*style, tokenizer.control_ids);
    if (!chat_format.empty() && !closing) {
      progress.warn(
          fmt::format("the {} format ends a reply with {}, which is no token of this model; "
                      "replies may run on, so check --chat-format",
                      style->name, excerpt(style->assistant.closing)));
    }
  }
  model.tokenizer = std::move(tokenizer.tables);
  model.stop_tokens = gather_stops(source, tokenizer.ids, vocabulary, closing);
  return std::move(tokenizer.control_ids);
}

}  // namespace thimble::convert
