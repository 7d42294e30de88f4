#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "tools/chat/options.h"
#include "tools/cli/chat/files.h"
#include "tools/cli/chat/input.h"
#include "tools/cli/commands.h"
#include "tools/cli/common/cache_report.h"
#include "tools/cli/common/memory_snapshot.h"
#include "tools/cli/common/reply.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/interrupt.h"
#include "tools/host/model/reply_options.h"
#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

struct ChatOptions {
  ModelOptions model;
  ReplyOptions reply;
  chat::TemplateOptions chat_template;
  std::optional<std::string> system;
  std::string session_path;
  bool stats = false;
  bool json = false;
};

ChatOptions parse_chat_options(CommandLine& line) {
  ChatOptions options;
  line.text("--system", "TEXT", options.system, "A system prompt, which is never evicted");
  line.session(options.session_path, "Go on from this file, and save each turn to it");
  line.flag("--stats", options.stats, "Show speed and memory after each reply");
  line.flag("--json", options.json, "Print a line of JSON for each reply instead of streaming");
  options.chat_template.declare(line);
  options.chat_template.declare_special(line);
  options.reply.declare(line, options.model);
  options.model.declare(line);
  line.parse(
      "  thimble chat smol.thm --system 'Answer in one sentence.' --session talk.ths\n"
      "  printf 'Name a colour.\\nAnd another?\\n' | thimble chat smol.thm --temp 0");
  return options;
}

// No shell has seen the name, so `~/` is ours to expand.
std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

class Chat {
 public:
  explicit Chat(ChatOptions& options);
  void run();

 private:
  using Replace = ChatFiles::Replace;
  struct Command {
    std::string_view name;
    bool takes_file;
    void (*execute)(Chat& chat, const std::string& path);
    const char* help;
  };
  static const std::array<Command, 8> kChatCommands;

  void compose(const std::string& text);
  void prompt() { model_->check_pinned(turn_.prompt.append_to(model_->session())); }
  void answer();
  void forget_message(uint64_t start, bool saved);
  void run_command(std::string_view line);
  bool save_changes();

  static void help();
  void reset();
  void undo();
  void save(const std::string& path, Replace replace);
  void load(const std::string& path);
  void load_at_its_size(const std::string& path);
  void show_memory();
  void note_loaded(const std::string& path);

  uint64_t position() const { return model_->position(); }

  ChatOptions& options_;
  ChatFiles files_;
  std::unique_ptr<Model> model_;
  chat::Composer composer_;
  std::vector<chat::Message> messages_;  // The session borrows these two, of the latest turn.
  chat::Composition turn_;
  bool loaded_ = false;  // The conversation began elsewhere, perhaps with another system prompt.
  bool cut_json_ = false;
  bool quitting_ = false;
};

const std::array<Chat::Command, 8> Chat::kChatCommands = {{
    {"/undo", false, [](Chat& chat, auto&) { chat.undo(); }, "Take back the last turn"},
    {"/reset", false, [](Chat& chat, auto&) { chat.reset(); }, "Start a new conversation"},
    {"/save", true, [](Chat& chat, auto& path) { chat.save(path, Replace::own); },
     "Save the conversation"},
    {"/save!", true, [](Chat& chat, auto& path) { chat.save(path, Replace::any); },
     "The same, over another one"},
    {"/load", true, [](Chat& chat, auto& path) { chat.load(path); }, "Go on from a saved one"},
    {"/memory", false, [](Chat& chat, auto&) { chat.show_memory(); }, "Show what is held"},
    {"/help", false, [](Chat&, auto&) { help(); }, "Show this list"},
    {"/quit", false, [](Chat& chat, auto&) { chat.quitting_ = true; }, "End, as Ctrl-D does"},
}};

Chat::Chat(ChatOptions& options)
    : options_(options),
      files_(options.model, options.session_path),
      model_(std::make_unique<Model>(sized_for_session(options.model, options.session_path))),
      composer_(ModelFile(options.model.path)) {
  composer_.require_chat("use `thimble run --raw` instead");
  options.chat_template.check_against(composer_);
  // A dry run computes nothing, and finds a wrong flag before anyone has typed.
  compose("Hello");
  prompt();
  check(model_->session().generate(options.reply.sampling()));
  model_->restart();

  if (options.session_path.empty()) return;
  resume_session(*model_, options.session_path);
  if (position() > 0) note_loaded(options.session_path);
}

void Chat::run() {
  const CatchInterrupts catch_interrupts(CatchInterrupts::Times::always);
  ChatInput input;
  if (input.interactive()) note(model_->name() + ". /help lists the commands, and Ctrl-D ends.");
  bool failed = false;
  while (!quitting_) {
    const std::optional<ChatInput::Entry> entry = input.next();
    if (!entry || input.stopped()) break;
    bool composed = false;
    try {
      entry->is_command ? run_command(entry->text) : compose(entry->text);
      composed = !entry->is_command;
    } catch (const Failure& failure) {
      note_error(failure);
      failed = true;
    }
    if (composed) answer();
    if (input.stopped()) quitting_ = true;
    if (!quitting_) save_changes();
  }
  const bool saved = save_changes();
  if (!input.stopped()) forget_interrupt();
  if (!saved) fail("{} lacks the latest turns", files_.name());
  // Nobody was watching a script's commands fail.
  if (failed && !input.interactive()) fail("a command or a message above failed");
  if (cut_json_ && !input.interactive()) throw cut_json();
}

// The system prompt opens every stream, so it outlives /reset, and /undo of the first turn.
void Chat::compose(const std::string& text) {
  const bool begun = position() > 0;
  messages_.clear();
  if (options_.system) messages_.push_back({THIMBLE_ROLE_SYSTEM, *options_.system});
  messages_.push_back({THIMBLE_ROLE_USER, text});
  const chat::Conversation conversation = {
      .messages = std::span(messages_).last(begun ? 1 : messages_.size()),
      .follows_reply = begun,
      .earlier_system = begun && options_.system ? messages_.data() : nullptr,
      .arguments = &options_.chat_template.arguments,
      .has_schema = model_->has_schema(),
      .shows_special_tokens = options_.chat_template.shows_special_tokens};
  turn_ = composer_.compose(conversation, *model_);
}

void Chat::answer() {
  const uint64_t start = position();
  const bool evicting = model_->cache_stats().evicted_slots > 0;
  const bool saved = !files_.behind();
  prompt();
  files_.mark_changed();
  try {
    Reply reply = take_reply(*model_, turn_.reply.apply_to(options_.reply.sampling()),
                             options_.json, turn_.reply.splitter);
    reply.reused_tokens = start;
    if (options_.json) print_reply_json(*model_, reply);
    if (options_.stats) note_summary(*model_, reply);
    if (reply.finish == THIMBLE_FINISH_LENGTH)
      note(model_->has_schema() ? "(Cut at -n, so the JSON is incomplete.)" : "(Cut at -n.)");
    cut_json_ = cut_json_ || is_cut_json(*model_, reply);
    if (reply.finish == THIMBLE_FINISH_CANCELLED) {
      reply.token_count > 0 ? note("(Stopped.)") : forget_message(start, saved);
    }
  } catch (const Finished&) {
    model_->abandon_work();  // The reader has left, but the turn is still worth saving.
    quitting_ = true;
  }
  if (!evicting && model_->cache_stats().evicted_slots > 0) {
    note("(The cache has begun to evict; see /memory.)");
  }
}

// Half a message, or half a system prompt, would mislead every later reply.
void Chat::forget_message(uint64_t start, bool saved) {
  // The file has the very state from before, however long the message is.
  if (const std::optional<std::string> name = files_.saved_name(); name && saved && start > 0) {
    try {
      load_session(*model_, *name);
      return note("(Stopped; that message is forgotten.)");
    } catch (const Failure& failure) {
      note_error(failure);
    }
  }
  if (start == 0) model_->restart();
  const bool forgotten = position() == start || api::ok(model_->session().undo());
  note(forgotten ? "(Stopped; that message is forgotten.)"
                 : "(Stopped; part of that message was read.)");
}

void Chat::run_command(std::string_view line) {
  const std::string_view name = line.substr(0, line.find_first_of(" \t"));
  const std::string argument(trimmed(line.substr(name.size())));
  const auto* command = std::ranges::find(kChatCommands, name, &Command::name);
  if (command == kChatCommands.end())
    fail(Exit::usage, "{} is not a command; see /help, or begin with // to send it", name);
  if (command->takes_file == argument.empty() || argument.find('\0') != argument.npos)
    fail(Exit::usage, "{} takes {}", name, command->takes_file ? "a file's name" : "nothing more");
  command->execute(*this, expand_home(argument));
}

// A failure ends nothing: the conversation is still in memory, and /save can put it elsewhere.
bool Chat::save_changes() {
  try {
    files_.save_changes(*model_);
  } catch (const Failure& failure) {
    note_error(failure);
  }
  return !files_.behind();
}

void Chat::help() {
  const auto row = [](std::string_view keys, const char* effect) {
    note("{:<12}{}", keys, effect);
  };
  for (const Command& command : kChatCommands) {
    row(fmt::format("{}{}", command.name, command.takes_file ? " FILE" : ""), command.help);
  }
  row("//TEXT", "Send /TEXT");
  row(R"(""")", "Begin a message of several lines, and end it");
  row("Ctrl-C", "Stop the reply, or clear the line");
}

void Chat::reset() {
  files_.save_changes(*model_);
  if (position() > 0) files_.archive();
  model_->restart();
  files_.mark_changed();
  loaded_ = false;
  note("This is a new conversation.");
}

void Chat::undo() {
  if (position() == 0) return note("There is no turn to take back.");
  check(model_->session().undo(), "cannot undo");
  files_.mark_changed();
  note("Took back the last turn; {} tokens remain.", position());
  if (position() > 0 || !std::exchange(loaded_, false) || options_.system) return;
  note("A system prompt that was loaded has gone with it.");
  files_.archive();
}

void Chat::save(const std::string& path, Replace replace) {
  files_.save_copy(*model_, path, replace);
  note("Saved {} tokens to {}.", position(), path);
}

void Chat::load(const std::string& path) {
  if (!files_.follows(path)) files_.save_changes(*model_);
  files_.switch_to(path, [&] { load_at_its_size(path); });
  note_loaded(path);
}

// Another size takes another runtime. This one stays until that has loaded, so that a bad file
// costs nothing, and it serves if the machine has no room for both.
void Chat::load_at_its_size(const std::string& path) {
  const std::optional<thimble_snapshot_info> saved = describe_session(options_.model, path);
  std::unique_ptr<Model> resized;
  if (saved && !options_.model.has_size() && saved->cache_bytes != model_->plan().cache_bytes) {
    ModelOptions sized = options_.model;
    sized.settings.cache_bytes = saved->cache_bytes;
    if (ModelFile(sized.path).fits_machine(sized)) resized = std::make_unique<Model>(sized);
    if (!resized) note("There is no room to take the size of cache that saved {}.", path);
  }
  Model& model = resized ? *resized : *model_;
  // Only a load shows that a file holds frames.
  std::optional<MemorySnapshot> before;
  if (saved && !resized && model.shape().tile_pixels > 0) before.emplace(model);
  load_session(model, path);
  if (model.frame_stats().frames > 0) {
    if (before) before->restore();
    throw wrong_stream(path, Stream::frames);
  }
  if (resized) model_ = std::move(resized);
}

void Chat::note_loaded(const std::string& path) {
  loaded_ = position() > 0;
  note("Loaded {} tokens from {}{}.", position(), path,
       options_.system && position() > 0 ? ", with its own system prompt" : "");
}

void Chat::show_memory() {
  const thimble_plan& plan = model_->plan();
  const thimble_cache_stats cache = model_->cache_stats();
  note("tokens   {} in the conversation; the mean head holds {:.0f}, of room for {}", position(),
       cache.mean_slots, plan.cache_tokens);
  note("cache    {} of {} in use, {} slots evicted", format_size(cache.bytes),
       format_size(plan.cache_bytes), cache.evicted_slots);
  note("arena    {}, peak resident {}", format_size(model_->arena_bytes()),
       format_size(peak_resident_bytes()));
  if (options_.stats) note_cache_table(*model_);
}

}  // namespace

void chat(CommandLine& line) {
  ChatOptions options = parse_chat_options(line);
  options.reply.adopt(line, ModelFile(options.model.path));
  Chat(options).run();
}

}  // namespace thimble::host::cli
