#include "tools/serve/scheduling/metrics.h"

#include <fmt/format.h>

#include <array>
#include <span>

#include "tools/host/json.h"
#include "tools/host/memory.h"
#include "tools/host/model/enum_names.h"

namespace thimble::host::serve {
namespace {

// In the order of thimble_state.
constexpr std::array kStateNames = {"idle", "reading", "replying"};

class PrometheusText {
 public:
  void family(std::string_view name, const char* type, const char* help) {
    text_ += fmt::format("# HELP thimble_{0} {1}\n# TYPE thimble_{0} {2}\n", name, help, type);
  }
  void sample(std::string_view name, auto value) {
    text_ += fmt::format("thimble_{} {}\n", name, value);
  }
  void single(std::string_view name, auto value, const char* help) {
    family(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, value);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_totals(PrometheusText& out, const Totals& totals) {
  out.single("replies_total", totals.finished, "Replies that were finished.");
  out.single("abandoned_total", totals.abandoned, "Replies that stopped as their client left.");
  out.single("gave_way_total", totals.preempted, "Times that a long request gave up its session.");
  out.single("prompt_tokens_total", totals.prompt_tokens, "Prompt tokens of finished replies.");
  out.single("cached_tokens_total", totals.cached_tokens, "Of those, the ones not computed again.");
  out.single("completion_tokens_total", totals.reply_tokens, "Tokens generated.");
  out.single("evicted_slots_total", totals.evicted_slots, "Slots evicted from sessions' caches.");
  out.single("drafted_tokens_total", totals.drafts.drafted_tokens, "Drafts that were checked.");
  out.single("accepted_tokens_total", totals.drafts.accepted_tokens, "Of those, the right ones.");
  out.single("steps_total", totals.steps, "Steps that compute, or hand out accepted drafts.");
  out.single("session_steps_total", totals.session_steps, "Sessions served by those steps.");
  out.single("step_seconds_total", totals.step_seconds, "Time spent on them.");
  out.family("first_token_seconds", "summary", "Time from a request to its first token.");
  out.sample("first_token_seconds_sum", totals.first_token_seconds);
  out.sample("first_token_seconds_count", totals.first_tokens);
  out.single("sessions_continued_total", totals.continued, "Requests that extended a session.");
  out.single("sessions_copied_total", totals.copied, "Requests that started from a copy of one.");
}

Json cache_json(const CacheMetrics& cache) {
  Json layers = Json::array();
  uint64_t evicted_slots = 0;
  for (const thimble_cache_stats& layer : cache.layers) {
    Json& bytes = layers.emplace_back();
    for (size_t tier = 0; tier < kTierNames.size(); ++tier)
      bytes[kTierNames[tier]] = layer.tier_bytes[tier];
    evicted_slots += layer.evicted_slots;
  }
  return {{"state", kStateNames.at(cache.state)},
          {"tokens", cache.tokens},
          {"evicted_slots", evicted_slots},
          {"layer_bytes", layers}};
}

}  // namespace

std::string metrics_text(const thimble_plan& plan, const Metrics& metrics,
                         const std::map<int, uint64_t>& responses) {
  PrometheusText out;
  out.family("http_responses_total", "counter", "Responses, by status.");
  for (const auto& [status, count] : responses)
    out.sample(fmt::format("http_responses_total{{status=\"{}\"}}", status), count);
  add_totals(out, metrics.totals);

  const thimble_store_stats& store = metrics.store;
  out.single("sessions_evicted_total", store.evictions, "Sessions forgotten for lack of room.");
  out.single("active_requests", metrics.active, "Requests being computed.");
  out.single("queued_requests", metrics.queued, "Requests waiting for their turn.");
  out.single("preparing_requests", metrics.preparing,
             "Requests whose prompts are being tokenized.");
  out.single("stored_sessions", store.sessions, "Sessions in the store, active or not.");
  out.single("parked_sessions", store.parked_sessions, "Of those, the parked ones.");
  out.single("shared_prefixes", store.shared_prefixes,
             "System prompts and tool lists kept to share.");
  out.single("cache_used_bytes", store.used_bytes, "Pages in use.");
  out.single("cache_capacity_bytes", store.capacity_bytes, "Pages in all.");
  out.family("arena_bytes", "gauge", "The arena, by purpose.");
  for (const thimble_part& part : std::span(plan.parts, plan.part_count))
    out.sample(fmt::format("arena_bytes{{purpose=\"{}\"}}", part.purpose), part.bytes);
  out.single("peak_resident_bytes", peak_resident_bytes(), "Of the whole process.");
  return out.text();
}

std::string status_json(const std::string& model_name, const thimble_plan& plan,
                        const Metrics& metrics) {
  Json parts;
  for (const thimble_part& part : std::span(plan.parts, plan.part_count))
    parts[part.purpose] = part.bytes;
  Json caches = Json::array();
  for (const CacheMetrics& cache : metrics.caches) caches.push_back(cache_json(cache));
  return to_text({{"model", model_name},
                  {"arena_bytes", plan.arena_bytes},
                  {"parts", parts},
                  {"cache_used_bytes", metrics.store.used_bytes},
                  {"cache_capacity_bytes", metrics.store.capacity_bytes},
                  {"active_requests", metrics.active},
                  {"queued_requests", metrics.queued},
                  {"stored_sessions", metrics.store.sessions},
                  {"parked_sessions", metrics.store.parked_sessions},
                  {"caches", caches}});
}

}  // namespace thimble::host::serve
