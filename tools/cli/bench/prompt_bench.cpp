#include <algorithm>
#include <optional>

#include "tools/chat/composer.h"
#include "tools/cli/bench/bench.h"
#include "tools/cli/bench/prompt_file.h"
#include "tools/cli/common/reply.h"
#include "tools/host/console.h"
#include "tools/host/json.h"
#include "tools/host/model/reply_options.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

constexpr uint64_t kBenchSeed = 1;
constexpr uint32_t kWarmUpTokens = 8;

// One prompt's reply, and how long each repeat took to decode it.
struct TimedReply {
  Reply reply;
  std::vector<double> seconds;
  std::vector<double> plain_seconds;  // Without drafts.
};

// The replies to one kind of prompt, or to all.
struct Tally {
  std::string kind;
  uint64_t prompts = 0;
  uint64_t reply_tokens = 0;
  uint64_t decoded_tokens = 0;
  uint64_t stop_tokens = 0;  // They are in no reply, but are decoded like any other.
  DraftCounts drafts;
  double seconds = 0;
  double plain_seconds = 0;

  void add(const TimedReply& timed) {
    const Reply& reply = timed.reply;
    ++prompts;
    reply_tokens += reply.token_count;
    decoded_tokens += reply.decoded_tokens();
    if (reply.token_count > 0 && reply.finish == THIMBLE_FINISH_STOP_TOKEN) ++stop_tokens;
    drafts += reply.drafts;
    seconds += median(timed.seconds);
    plain_seconds += median(timed.plain_seconds);
  }

  double speed() const { return per_second(decoded_tokens, seconds); }
  double plain_speed() const { return per_second(decoded_tokens, plain_seconds); }
  double speed_ratio() const { return seconds > 0 ? plain_seconds / seconds : 1; }
  double tokens_per_pass() const {
    const uint64_t tokens = decoded_tokens + stop_tokens;
    const uint64_t passes = tokens - drafts.accepted_tokens;
    return passes > 0 ? static_cast<double>(tokens) / static_cast<double>(passes) : 1;
  }
};

class PromptBench {
 public:
  explicit PromptBench(const BenchOptions& options);
  Json json();
  void print_table();

 private:
  Reply reply_to(Model& model, const ListedPrompt& prompt, uint32_t most_tokens) const;
  void load_plain_model();
  void time_prompt(const ListedPrompt& prompt, bool plain_first, TimedReply& timed);
  Tally& tally_of(const std::string& kind);
  Json json_of(const Tally& tally) const;
  void print_row(const Tally& tally) const;

  const BenchOptions& options_;
  const std::vector<ListedPrompt> prompts_ = read_prompt_file(options_.prompts_path);
  Model model_{options_.model};
  const chat::Composer composer_{ModelFile(options_.model.path)};
  std::optional<Model> plain_;  // The same without drafts, if any were asked for.
  std::vector<Tally> kinds_;    // In the file's order.
  Tally all_{.kind = "all"};
};

PromptBench::PromptBench(const BenchOptions& options) : options_(options) {
  if (options.model.settings.draft_tokens > 0) load_plain_model();
  reply_to(model_, prompts_.front(), kWarmUpTokens);
  if (plain_) reply_to(*plain_, prompts_.front(), kWarmUpTokens);

  std::vector<TimedReply> replies(prompts_.size());
  for (uint32_t repeat = 0; repeat < options.repeats; ++repeat) {
    for (size_t index = 0; index < prompts_.size(); ++index)
      time_prompt(prompts_[index], (repeat + index) % 2 == 0, replies[index]);
  }
  for (size_t index = 0; index < prompts_.size(); ++index) {
    if (!prompts_[index].kind.empty()) tally_of(prompts_[index].kind).add(replies[index]);
    all_.add(replies[index]);
  }
}

Reply PromptBench::reply_to(Model& model, const ListedPrompt& prompt, uint32_t most_tokens) const {
  ReplyOptions options;
  options.settings.max_tokens = most_tokens;
  options.seed = kBenchSeed;
  const chat::Message message = {THIMBLE_ROLE_USER, prompt.text};
  const thimble_text text = api::text(prompt.text);
  chat::Composition composed;
  if (composer_.can_chat()) composed = composer_.compose({.messages = {&message, 1}}, model);
  model.restart();
  check(composer_.can_chat() ? composed.prompt.append_to(model.session())
                             : model.session().prompt(text));
  return take_reply(model, options.sampling(), /*keep_text=*/true);
}

void PromptBench::load_plain_model() {
  ModelOptions plain = options_.model;
  plain.drop_drafts();
  // Under one budget it would get the draft model's memory too, and so evict later.
  plain.settings.budget_bytes = plain.settings.cache_tokens = 0;
  plain.settings.cache_bytes = model_.plan().cache_bytes;
  if (!ModelFile(plain.path).fits_machine(plain))
    return note("There is no room for a second copy of the model, to compare with --draft none.");
  plain_.emplace(plain);
}

// The two models take turns to go first, so that drift touches both alike.
void PromptBench::time_prompt(const ListedPrompt& prompt, bool plain_first, TimedReply& timed) {
  std::optional<Reply> plain;
  if (plain_ && plain_first) plain = reply_to(*plain_, prompt, options_.decode_tokens);
  timed.reply = reply_to(model_, prompt, options_.decode_tokens);
  timed.seconds.push_back(timed.reply.decode_seconds);
  if (!plain_) return;
  if (!plain) plain = reply_to(*plain_, prompt, options_.decode_tokens);
  timed.plain_seconds.push_back(plain->decode_seconds);
  if (plain->tokens != timed.reply.tokens)
    fail("{}:{}: drafts changed the reply, which is a bug", options_.prompts_path, prompt.line);
}

Tally& PromptBench::tally_of(const std::string& kind) {
  const auto found = std::ranges::find(kinds_, kind, &Tally::kind);
  return found != kinds_.end() ? *found : kinds_.emplace_back(Tally{.kind = kind});
}

Json PromptBench::json_of(const Tally& tally) const {
  Json figures = {{"prompts", tally.prompts},
                  {"reply_tokens", tally.reply_tokens},
                  {"decode_tokens_per_s", tally.speed()}};
  tally.drafts.add_to(figures);
  figures["tokens_per_pass"] = tally.tokens_per_pass();
  if (!plain_) return figures;
  figures["plain_decode_tokens_per_s"] = tally.plain_speed();
  figures["speed_ratio"] = tally.speed_ratio();
  return figures;
}

Json PromptBench::json() {
  Json report = {{"kernels", model_.runtime().kernels()}, {"threads", model_.runtime().threads()}};
  report.update(json_of(all_));
  Json& rows = report["kinds"] = Json::array();
  for (const Tally& tally : kinds_) {
    rows.push_back({{"kind", tally.kind}});
    rows.back().update(json_of(tally));
  }
  return report;
}

void PromptBench::print_row(const Tally& tally) const {
  print("{:<12}{:>8}{:>8}{:>10.1f}{:>9}{:>10}{:>13.2f}", printable(tally.kind), tally.prompts,
        tally.reply_tokens, tally.speed(), tally.drafts.drafted_tokens,
        tally.drafts.accepted_tokens, tally.tokens_per_pass());
  print(plain_ ? fmt::format("{:>11.1f}{:>7.2f}\n", tally.plain_speed(), tally.speed_ratio())
               : "\n");
}

void PromptBench::print_table() {
  print("kernels     {}, threads {}\n", model_.runtime().kernels(), model_.runtime().threads());
  print("kind         prompts  tokens  tokens/s  drafted  accepted  tokens/pass{}\n",
        plain_ ? "  no drafts  ratio" : "");
  for (const Tally& tally : kinds_) print_row(tally);
  print_row(all_);
}

}  // namespace

void bench_prompts(const BenchOptions& options) {
  PromptBench bench(options);
  options.json ? print_json(bench.json()) : bench.print_table();
}

}  // namespace thimble::host::cli
