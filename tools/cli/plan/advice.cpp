#include "tools/cli/plan/advice.h"

#include <fmt/format.h>

#include <map>

#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

// By whole MiB of budget: the least, and some up to the trained context.
std::map<uint64_t, uint32_t> tokens_by_budget(const ModelFile& model, const ModelOptions& options) {
  std::map<uint64_t, uint32_t> tokens;
  for (const uint32_t wanted : {0U, 1024U, 16384U, model.shape.context_tokens}) {
    ModelOptions sized = options;
    sized.settings.cache_tokens = std::max(wanted, 1U);
    const std::optional<thimble_plan> plan = model.try_plan(sized);
    if (!plan) continue;
    const uint64_t bytes = wanted == 0 ? plan->minimum_bytes : plan->arena_bytes;
    const uint64_t mebibytes = (bytes + kMebibyte - 1) / kMebibyte;
    sized.settings.cache_tokens = 0;
    sized.settings.budget_bytes = mebibytes * kMebibyte;
    if (const auto within = model.try_plan(sized)) tokens[mebibytes] = within->cache_tokens;
  }
  return tokens;
}

}  // namespace

bool runs_on_this_machine(const thimble_plan& plan, const ModelOptions& options) {
  return (options.has_size() ? plan.arena_bytes : plan.minimum_bytes) <= unclaimed_bytes();
}

std::string advise(const ModelFile& model, const ModelOptions& options, const thimble_plan& plan,
                   bool upper_bound) {
  std::string text = "It fits in this machine's memory.\n";
  if (!runs_on_this_machine(plan, options)) {
    text = fmt::format("It {} not fit in the {} that this machine can spare.\n",
                       upper_bound ? "may" : "does", format_size(unclaimed_bytes()));
  }
  if (options.has_size()) return text;
  text += "\nThis is the default, so no --budget is needed.";
  // A store's sessions, and frames, are not counted in one stream's tokens.
  if (options.settings.store || options.settings.stored_sessions > 0 || options.takes_frames ||
      model.shape.geometry)
    return text + "\n";
  text += " With one:\n";
  for (const auto& [mebibytes, tokens] : tokens_by_budget(model, options))
    text += fmt::format("  --budget {:<10}{:>8} tokens\n", fmt::format("{}MiB", mebibytes), tokens);
  return text;
}

}  // namespace thimble::host::cli
