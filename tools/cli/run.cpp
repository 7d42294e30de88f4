#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "tools/cli/cache_report.h"
#include "tools/cli/commands.h"
#include "tools/cli/failure.h"
#include "tools/cli/input.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/output.h"
#include "tools/cli/stopwatch.h"

namespace thimble::cli {
namespace {

// In the order of thimble_finish. With -n 0, the length is what ends the reply.
constexpr std::array kFinishNames = {"length", "stop_token", "stop_string", "length", "cancelled"};

struct Options {
  ModelOptions model;
  std::string prompt;
  std::string path = "-";
  std::string system;
  std::vector<std::string> stop_strings;
  // A small model rambles when hot and loops when cold, so: cool, with a light penalty.
  thimble_sampling sampling = {.struct_size = sizeof(thimble_sampling),
                               .max_tokens = 512,
                               .temperature = 0.3F,
                               .top_k = 40,
                               .top_p = 0.9F,
                               .min_p = 0.05F,
                               .repetition_penalty = 1.1F};
  bool raw = false;
  bool stats = false;
  bool json = false;
};

struct Reply {
  std::string text;  // These two are kept only for --json.
  std::vector<Json> tokens;
  uint64_t token_count = 0;
  int32_t finish = THIMBLE_FINISH_NONE;
  double prefill_seconds = 0;  // Up to the first token, which the prompt's last step yields.
  double decode_seconds = 0;

  double decode_tokens_per_second() const {
    return per_second(token_count > 0 ? token_count - 1 : 0, decode_seconds);
  }
};

void declare_sampling(CommandLine& line, Options& options) {
  thimble_sampling& sampling = options.sampling;
  line.section("Reply");
  line.count("-n,--max-tokens", sampling.max_tokens, 0, "The longest reply. Default: 512");
  line.real("--temp", sampling.temperature, 0, 100, "Temperature; 0 is greedy. Default: 0.3");
  line.count("--top-k", sampling.top_k, 0,
             "Keep this many likeliest tokens; 0 is off. Default: 40");
  line.real("--top-p", sampling.top_p, 1e-6F, 1, "Keep this much probability. Default: 0.9");
  line.real("--min-p", sampling.min_p, 0, 1,
            "Drop tokens below this share of the likeliest. Default: 0.05");
  line.real("--repeat-penalty", sampling.repetition_penalty, 1, 100,
            "1 is off. Default: 1.1, or off with --temp 0");
  line.count("--seed", sampling.seed, 0, "The same seed gives the same reply. Default: random");
  line.repeatable("--stop", "TEXT", "End the reply before this text; may be repeated",
                  [&options](const std::string& typed) {
                    if (typed.empty()) throw Failure(Exit::usage, "the text is empty");
                    options.stop_strings.push_back(typed);
                  });
}

Options parse(CommandLine& line) {
  Options options;
  line.flag("--stats", options.stats, "Show what the cache holds, by layer and tier");
  line.flag("--json", options.json, "Print one JSON object instead of streaming");
  line.section("Prompt");
  line.text("-p,--prompt", "TEXT", options.prompt, "The prompt");
  line.path("-f,--file", options.path, "A prompt of any length. Default: standard input");
  line.text("--system", "TEXT", options.system, "A system prompt, which is never evicted");
  line.flag("--raw", options.raw, "Continue the text, with no chat format");
  line.exclusive("--prompt", "--file");
  line.exclusive("--raw", "--system");
  declare_sampling(line, options);
  options.model.declare(line);
  options.model.declare_pins(line);
  line.parse(
      "  thimble run smol.thm -p 'Why is the sky blue?'\n"
      "  thimble run smol.thm --raw -p 'Once upon a time' --temp 0.8 --seed 7 -n 100\n"
      "  (cat log.txt; echo 'What went wrong?') | thimble run smol.thm --budget 88MiB --stats");

  if (!line.given("--seed")) options.sampling.seed = std::random_device()();
  if (options.sampling.temperature == 0 && !line.given("--repeat-penalty")) {
    options.sampling.repetition_penalty = 0;
  }
  return options;
}

// Steps until the session is idle, and streams the reply unless it is wanted as JSON.
Reply take_reply(api::Session& session, const std::optional<Input>& input, bool json) {
  const CancelOnInterrupt cancel_on_interrupt(session.get());
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  Reply reply;
  bool line_open = false;
  thimble_event event;
  do {
    const Stopwatch step;
    check(session.step(event));
    (reply.token_count == 0 ? reply.prefill_seconds : reply.decode_seconds) += step.seconds();
    if (input) input->check();
    // Ctrl-C cut the prompt short, so what this step may have made of it is no answer.
    if (interrupted() && input && !input->exhausted()) {
      event.finish = THIMBLE_FINISH_CANCELLED;
      continue;
    }

    const std::string_view text(event.text, event.text_bytes);
    if (event.token != THIMBLE_NO_TOKEN) ++reply.token_count;
    if (json) {
      reply.text += text;
      if (event.token != THIMBLE_NO_TOKEN) reply.tokens.emplace_back(event.token);
    } else if (!text.empty()) {
      print(terminal ? printable(text, "\n\t") : text);
      line_open = !text.ends_with('\n');
    }
  } while (event.state != THIMBLE_STATE_IDLE);
  if (line_open) print("\n");
  reply.finish = event.finish;
  return reply;
}

void print_json(const Model& model, const Reply& reply, uint64_t seed) {
  const uint64_t prompt_tokens = model.session_stats().prompt_tokens;
  Json{{"text", reply.text},
       {"tokens", reply.tokens},
       {"finish", kFinishNames.at(reply.finish)},
       {"seed", seed},
       {"prompt_tokens", prompt_tokens},
       {"reused_tokens", 0U},
       {"evicted_slots", model.cache_stats().evicted_slots},
       {"arena_bytes", model.arena_bytes()},
       {"peak_resident_bytes", peak_resident_bytes()},
       {"prefill_tokens_per_s", per_second(prompt_tokens, reply.prefill_seconds)},
       {"decode_tokens_per_s", reply.decode_tokens_per_second()},
       {"cache", cache_json(model)}}
      .print();
}

void note_summary(const Model& model, const Reply& reply) {
  const uint64_t prompt_tokens = model.session_stats().prompt_tokens;
  std::string summary =
      fmt::format("prompt {} tokens at {:.0f} tokens/s | reply {}", prompt_tokens,
                  per_second(prompt_tokens, reply.prefill_seconds), reply.token_count);
  if (reply.token_count > 1) {
    summary += fmt::format(" at {:.0f} tokens/s", reply.decode_tokens_per_second());
  }
  if (reply.finish == THIMBLE_FINISH_LENGTH) summary += ", cut at -n";
  if (reply.finish == THIMBLE_FINISH_CANCELLED) summary += ", cancelled";
  summary += fmt::format(" | arena {}, peak resident {}", format_size(model.arena_bytes()),
                         format_size(peak_resident_bytes()));
  if (const uint64_t evicted = model.cache_stats().evicted_slots) {
    summary += fmt::format(" | {} cache slots evicted", evicted);
  }
  note(summary);
}

}  // namespace

void run(CommandLine& line) {
  Options options = parse(line);
  Model model(options.model);
  if (!options.raw && !model.has_chat_format()) {
    throw Failure(Exit::bad_input,
                  options.model.path + " has no chat format; add --raw to continue the text");
  }

  std::optional<Input> input;
  if (!line.given("--prompt")) input.emplace(options.path, Input::Mode::text);
  if (input ? input->exhausted() : options.prompt.empty()) {
    throw Failure(Exit::bad_input, "the prompt is empty; give one with -p, -f or standard input");
  }
  const thimble_text prompt = input ? api::streamed_text(*input) : api::text(options.prompt);
  std::vector<thimble_message> messages;
  if (line.given("--system")) messages.push_back({THIMBLE_ROLE_SYSTEM, api::text(options.system)});
  messages.push_back({THIMBLE_ROLE_USER, prompt});
  model.check_pinned(options.raw ? model.session().prompt(prompt)
                                 : model.session().prompt(messages));
  // After the system prompt's own pin, so that a refusal states the bytes for both.
  model.apply_pins();

  std::vector<const char*> stop_strings;
  for (const std::string& stop : options.stop_strings) stop_strings.push_back(stop.c_str());
  options.sampling.stop_strings = stop_strings.data();
  options.sampling.stop_string_count = static_cast<uint32_t>(stop_strings.size());
  if (options.sampling.max_tokens > 0) check(model.session().generate(options.sampling));

  const Reply reply = take_reply(model.session(), input, options.json);
  if (options.json) print_json(model, reply, options.sampling.seed);
  if (options.stats) note_cache_table(model);
  note_summary(model, reply);
}

}  // namespace thimble::cli
