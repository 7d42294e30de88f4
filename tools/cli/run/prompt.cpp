#include "tools/cli/run/prompt.h"

#include <algorithm>
#include <utility>

#include "tools/cli/common/session_file.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"

namespace thimble::host::cli {

void PromptOptions::declare(CommandLine& line) {
  line.section("Prompt");
  line.text("-p,--prompt", "TEXT", text, "The prompt, or what follows the file");
  line.path("-f,--file", path, "A prompt of any length. Default without -p: standard input");
  chat_file.declare(line);
  chat_file.declare_calls(line);
  line.text("--system", "TEXT", system, "A system prompt, which is never evicted");
  line.flag("--raw", raw, "Continue the text, with no chat format");
  line.flag("--parse-special", parses_special,
            "With --raw: the text is a whole prompt, and its control tokens count");
  images.declare(line);
  chat_template.declare(line);
  chat_template.declare_special(line);
  line.needs({"--parse-special"}, "--raw");
  line.exclusive("--raw", {"--system", "--image", "--tools", "--template-arg"});
  line.exclusive("--messages", {"--prompt", "--file", "--image", "--raw"});
  line.exclusive("--tool-result", {"--messages", "--prompt", "--file", "--image", "--raw"});
}

Prompt::Prompt(const PromptOptions& options, const chat::Composer& composer, Use use)
    : options_(options),
      composer_(composer),
      images_(options.images, pictures_),
      chat_(options.chat_file, composer, options.images.no_tiles, pictures_) {
  if (options.raw)
    composed_ = {.reply = composer.raw_reply(options.chat_template.shows_special_tokens)};
  if (!chat_.messages.empty()) return;
  if (options.text) unread_ = *options.text;
  if (!options.path.empty() || !options.text)
    file_.emplace(options.path.empty() ? "-" : options.path);
  if (!still_coming() && unread_.empty())
    fail("the prompt is empty; give one with -p, -f or standard input");
  const bool streams = options.raw ? !options.parses_special : composer.lets_text_stream();
  if (!file_) {
    text_ = api::text(unread_);
  } else if (use == Use::append && streams) {
    text_ = api::streamed_text(*this);
  } else {
    held_ = read_whole(*this, file_->name(), kMostPromptBytes);
    text_ = api::text(held_);
  }
  templated_text_ = chat::as_template({text_.data, text_.bytes});
}

uint32_t Prompt::plan_tools(const ModelOptions& model) {
  if (!chat_.tools.list.empty()) {
    constraint_ = with_error_context(options_.chat_file.tools_path, [&] {
      return composer_.compile(chat_.tools, model.reply_schema(), THIMBLE_MAX_SCHEMA_BYTES);
    });
  }
  return constraint_ ? constraint_->schema_bytes() : model.settings.schema_bytes;
}

uint64_t Prompt::append_to(Model& model, uint32_t saved_tools) {
  listed_tools_ = saved_tools;
  const uint64_t reused_tokens = model.position();
  compose_chat(model, /*opens_stream=*/reused_tokens == 0);
  api::Session& session = model.session();
  model.check_pinned(!options_.raw             ? composed_->prompt.append_to(session)
                     : options_.parses_special ? session.prompt_parts({&templated_text_, 1})
                                               : session.prompt(text_));
  // After the system prompt's own pin, so that a refusal states the bytes for both.
  model.apply_pins();
  return reused_tokens;
}

uint64_t Prompt::match_against(Model& model, int32_t reuse, uint32_t reply_tokens) {
  compose_chat(model, /*opens_stream=*/true);
  thimble_prompt whole = composed_->prompt.whole();
  if (options_.parses_special) {
    whole.parts = &templated_text_;
    whole.part_count = 1;
  } else if (options_.raw) {
    whole.text = &text_;
  }
  whole.reuse = reuse;
  whole.reply_tokens = reply_tokens;
  uint64_t reused_tokens = 0;
  model.check_pinned(model.session().prompt_whole(whole, &reused_tokens));
  model.apply_pins();
  return reused_tokens;
}

void Prompt::check() {
  if (file_) file_->check();
  pictures_.check();
}

size_t Prompt::read(std::span<char> out) noexcept {
  if (const size_t bytes = file_->read(out)) {
    line_open_ = out[bytes - 1] != '\n';
    return bytes;
  }
  if (still_coming() || unread_.empty()) return 0;
  // A question starts on a line of its own. Raw text gets nothing added.
  if (std::exchange(line_open_, false) && !options_.raw) {
    out[0] = '\n';
    return 1;
  }
  const size_t bytes = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(bytes);
  return bytes;
}

// What a template has to see of a text that streams.
std::string Prompt::read_head() {
  std::string head(composer_.streamed_head_bytes(), '\0');
  for (size_t bytes = 0, more = 0; bytes < head.size(); bytes += more) {
    more = read(std::span(head).subspan(bytes));
    if (more == 0) head.resize(bytes);
  }
  return head;
}

void Prompt::compose_chat(Model& model, bool opens_stream) {
  if (composed_) return;
  std::vector<chat::Message>& messages = chat_.messages;
  if (messages.empty()) {
    std::string text = text_.read != nullptr ? read_head() : std::string(text_.data, text_.bytes);
    std::string().swap(held_);
    messages.push_back({THIMBLE_ROLE_USER, std::move(text), std::move(images_)});
  }
  if (std::ranges::any_of(messages, [](const auto& one) { return !one.images.all().empty(); }))
    model.enable_images();
  chat::Message system = {THIMBLE_ROLE_SYSTEM, options_.system.value_or("")};
  if (options_.system && opens_stream) messages.insert(messages.begin(), std::exchange(system, {}));

  chat::Conversation conversation = chat_.conversation(options_.chat_template);
  conversation.has_schema = model.has_schema();
  conversation.follows_reply = !opens_stream;
  if (text_.read != nullptr && (still_coming() || !unread_.empty())) conversation.rest = text_;
  if (options_.system && !opens_stream) {
    note("The conversation has begun, so it keeps its system prompt.");
    conversation.earlier_system = &system;
  }
  if (opens_stream && !options_.chat_file.results.empty())
    fail("--tool-result: the session is new, so it holds no call to answer");
  if (!opens_stream && listed_tools_ != 0 && conversation.tools == nullptr)
    note("The conversation has tools; give --tools again, or no call is recognized.");
  const uint32_t tools = hash_tools(chat_.tools.list);
  conversation.tools_are_listed = tools == listed_tools_;
  if (conversation.lists_tools()) listed_tools_ = tools;
  composed_ = composer_.compose(conversation, model);
  if (constraint_) host::check(constraint_->apply_to(model.session()));
}

}  // namespace thimble::host::cli
