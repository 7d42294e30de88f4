#include "tools/cli/commands.h"
#include "tools/cli/common/cache_report.h"
#include "tools/cli/common/reply.h"
#include "tools/cli/common/session_file.h"
#include "tools/cli/run/prompt.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/interrupt.h"
#include "tools/host/model/enum_names.h"
#include "tools/host/model/reply_options.h"

namespace thimble::host::cli {
namespace {

struct RunOptions {
  ModelOptions model;
  ReplyOptions reply;
  PromptOptions prompt;
  std::string session_path;
  int32_t reuse = THIMBLE_REUSE_DEFAULT;
  bool further_turn = false;
  bool stats = false;
  bool json = false;

  // The prompt is the whole stream, and the saved session only spares work.
  bool whole_prompt() const { return !session_path.empty() && !further_turn; }
  bool repeatable() const { return reply.seed || reply.settings.temperature == 0; }
  // The reply has to be that of a run with no session.
  bool as_fresh() const {
    if (!whole_prompt()) return false;
    return reuse == THIMBLE_REUSE_DEFAULT ? repeatable() : reuse != THIMBLE_REUSE_CHEAP;
  }
};

void declare_session(CommandLine& line, RunOptions& options) {
  line.section("Session");
  line.session(options.session_path,
               "Reuse the work in this file, and save to it unless it is a conversation");
  line.flag("--continue", options.further_turn,
            "The prompt is a further turn of the file's conversation");
  line.choice("--reuse", "HOW", options.reuse, kReuseNames,
              "exact (default if seeded or greedy), cheap (close) or off", THIMBLE_REUSE_EXACT);
  line.needs({"--continue", "--reuse"}, "--session");
  line.exclusive("--continue", {"--reuse"});
  line.needs({"--tool-result"}, "--continue");
}

RunOptions parse_run_options(CommandLine& line) {
  RunOptions options;
  line.flag("--stats", options.stats, "Show what the cache holds, by layer and tier");
  line.flag("--json", options.json, "Print one JSON object instead of streaming");
  options.prompt.declare(line);
  declare_session(line, options);
  options.reply.declare(line, options.model);
  options.model.declare(line);
  options.model.declare_pins(line);
  line.parse(
      "  thimble run smol.thm -p 'Why is the sky blue?'\n"
      "  thimble run smol.thm --raw -p 'Once upon a time' --temp 0.8 --seed 7 -n 100\n"
      "  thimble run vlm.thm --image cat.jpg -p 'What is this?'\n"
      "  thimble run smol.thm --session talk.ths --continue -p 'And at night?'\n"
      "  thimble run granite.thm --tools home.json -p 'Turn on the kitchen light'\n"
      "  thimble run smol.thm -f log.txt -p 'What went wrong?' --budget 88MiB --stats");
  return options;
}

// The file to save to, once it is locked. A whole prompt gets none if that is a conversation.
std::unique_ptr<SessionFile> lock_session_file(const RunOptions& options) {
  const auto only_reads = [&options] {
    if (options.further_turn) return false;
    const auto saved = describe_session(options.model, options.session_path);
    return saved && !is_cache(saved->label);
  };
  if (options.session_path.empty() || only_reads()) return nullptr;
  auto file = std::make_unique<SessionFile>(options.session_path, LockMode::wait);
  if (only_reads()) return nullptr;  // It has become one while we waited.
  return file;
}

// Returns how many tokens are reused, as the next one does.
uint64_t match(Model& model, Prompt& prompt, const RunOptions& options, int32_t reuse) {
  const uint32_t reply_tokens = options.reply.settings.max_tokens;
  try {
    return prompt.match_against(model, reuse, reply_tokens);
  } catch (const Failure&) {
    // What is to be pinned may have left the saved cache. The file must only ever spare work.
    model.restart();
    return prompt.match_against(model, reuse, reply_tokens);
  }
}

uint64_t reuse_session(Model& model, Prompt& prompt, const RunOptions& options) {
  const std::optional<uint32_t> saved = read_label(options.session_path);
  // Other pins have kept other slots.
  if (saved && !has_pins(*saved, options.model.pins)) model.session().reset();
  // A reply that is left to chance may be only close, if its prompt goes on from the file's.
  if (options.reuse == THIMBLE_REUSE_DEFAULT && !options.repeatable()) {
    const uint64_t held_tokens = model.position();
    const uint64_t reused_tokens = match(model, prompt, options, THIMBLE_REUSE_CHEAP);
    if (reused_tokens >= held_tokens - held_tokens / 10) return reused_tokens;
    model.session().reset();
    check(model.session().load(options.session_path.c_str()), options.session_path);
  }
  const uint64_t reused_tokens = match(model, prompt, options, options.reuse);
  if (reused_tokens > 0 || !saved || is_cache(*saved)) return reused_tokens;
  // A fresh start keeps pins, and a file that was saved elsewhere may have some with no label.
  model.session().reset();
  return match(model, prompt, options, options.reuse);
}

}  // namespace

void run(CommandLine& line) {
  RunOptions options = parse_run_options(line);
  const chat::Composer composer{ModelFile(options.model.path)};
  if (!options.prompt.raw) composer.require_chat("add --raw to continue the text");
  options.prompt.chat_template.check_against(composer);
  options.reply.adopt(line, ModelFile(options.model.path));
  // Before the lock is taken: the prompt may be piped from another run on the same file.
  Prompt prompt(options.prompt, composer,
                options.whole_prompt() ? Prompt::Use::match : Prompt::Use::append);
  options.model.settings.schema_bytes = prompt.plan_tools(options.model);
  options.reply.may_call = prompt.tools().may_call();
  const std::unique_ptr<SessionFile> file = lock_session_file(options);
  // The cache's size shapes a reply too.
  Model model(options.as_fresh() ? sized_for_fresh_start(options.model, options.session_path)
                                 : sized_for_session(options.model, options.session_path));
  if (!options.session_path.empty()) resume_session(model, options.session_path);
  if (options.whole_prompt() && !file) {
    note(options.session_path +
         " holds a conversation, so it is left as it is; --continue would add to it. If it is only "
         "a cache from release 1.0, delete it once.");
  }

  const CatchInterrupts catch_interrupts(CatchInterrupts::Times::once);
  const uint32_t saved_label =
      options.further_turn ? read_label(options.session_path).value_or(0) : 0;
  const uint64_t reused_tokens = options.whole_prompt()
                                     ? reuse_session(model, prompt, options)
                                     : prompt.append_to(model, listed_tools(saved_label));
  Reply reply;
  try {
    const chat::ReplyStyle& style = prompt.reply_style();
    const thimble_sampling sampling = style.apply_to(options.reply.sampling());
    reply = take_reply(model, sampling, options.json, style.splitter, [&prompt] {
      prompt.check();
      return prompt.still_coming();
    });
    reply.reused_tokens = reused_tokens;
    reply.had_tools = !options.prompt.chat_file.tools_path.empty();
    // It may have been cut before it named a tool.
    if (prompt.tools().choice == chat::ToolUse::Choice::required)
      reply.call_was_cut = reply.finish == THIMBLE_FINISH_LENGTH;
    if (options.json) print_reply_json(model, reply);
    if (options.stats) note_cache_table(model);
    note_summary(model, reply);
    // Half a message, or half a system prompt, would mislead every later turn.
    if (options.further_turn && reply.finish == THIMBLE_FINISH_CANCELLED &&
        reply.token_count == 0) {
      return note("(Stopped; that message is not saved.)");
    }
  } catch (const Finished&) {
    model.abandon_work();  // The reader has left, but the turn is still worth saving.
  }
  options.whole_prompt() ? label_as_cache(model, prompt.listed_tools())
                         : label_as_conversation(model, saved_label, prompt.listed_tools());
  if (file) file->save(model);
  if (is_cut_json(model, reply)) throw cut_json();
}

}  // namespace thimble::host::cli
