#include <algorithm>

#include "tools/cli/bench/bench.h"
#include "tools/cli/common/reply.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/json.h"
#include "tools/host/model/reply_options.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

struct Decoding {
  uint64_t tokens = 0;
  double seconds = 0;

  double tokens_per_second() const { return per_second(tokens, seconds); }
};

// A reply's first token comes with the prompt's last, so it is not timed. Returns the reply's
// length.
uint32_t time_reply(Model& model, std::string_view schema, const thimble_sampling& sampling,
                    Decoding& total) {
  const thimble_message question = {THIMBLE_ROLE_USER, api::text("Give an example in JSON.")};
  model.restart();
  schema.empty() ? check(model.session().constrain({})) : model.hold_to_schema();
  start_chat(model, question);
  const Reply reply = take_reply(model, sampling, /*keep_text=*/true);
  if (reply.token_count == 0) return 0;
  // A stop token takes a step too.
  total.tokens += model.session_stats().computed_tokens - reply.computed_tokens;
  total.seconds += reply.decode_seconds;
  return static_cast<uint32_t>(reply.token_count);
}

}  // namespace

void bench_schema(const BenchOptions& options) {
  Model model(options.model);
  ReplyOptions reply;
  reply.settings.temperature = 1;
  reply.settings.ignore_stop_tokens = true;
  reply.seed = 0;

  std::vector<double> held_rates;
  std::vector<double> free_rates;
  std::vector<double> costs;
  for (uint32_t repeat = 0; repeat < options.repeats; ++repeat) {
    Decoding held;
    Decoding free;
    // Replies take turns and are of one length, so that drift and depth touch both alike.
    for (uint32_t written = 0; written < options.decode_tokens; ++*reply.seed) {
      reply.settings.max_tokens = options.decode_tokens;
      reply.settings.max_tokens = time_reply(model, options.model.schema, reply.sampling(), held);
      written += time_reply(model, {}, reply.sampling(), free);
    }
    if (held.tokens == 0 || free.tokens == 0)
      fail("each reply was one token, which leaves nothing to time");
    held_rates.push_back(held.tokens_per_second());
    free_rates.push_back(free.tokens_per_second());
    costs.push_back(1 - held_rates.back() / free_rates.back());
  }
  std::ranges::sort(costs);

  if (options.json) {
    return print_json({{"kernels", model.runtime().kernels()},
                       {"threads", model.runtime().threads()},
                       {"decode_tokens_per_s", median(free_rates)},
                       {"schema_decode_tokens_per_s", median(held_rates)},
                       {"schema_cost_share", median(costs)}});
  }
  print("decode    {:.1f} tokens/s, and {:.1f} with the schema\n", median(free_rates),
        median(held_rates));
  print("cost      {:.1f}% ({:.1f} to {:.1f})\n", 100 * median(costs), 100 * costs.front(),
        100 * costs.back());
}

}  // namespace thimble::host::cli
