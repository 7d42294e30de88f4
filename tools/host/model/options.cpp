#include "tools/host/model/options.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/model/kernels.h"
#include "tools/host/model/model.h"

namespace thimble::host {
namespace {

constexpr uint32_t kMostThreads = 64;
constexpr uint32_t kMostBatchTokens = 4096;
constexpr uint32_t kServedSchemaBytes = 128 << 10;

// A client's tool list alone may take 6,000 tokens. Only those held as INT8 can be pinned, or
// reused exactly.
constexpr uint32_t kServedInt8Tokens = 8192;
constexpr uint64_t kServedSessions = 4;
constexpr uint64_t kServedSharedBytes = 1 << 30;  // Past this it has fewer sessions instead.

// Gives each session room for a real tool list, within any size that the user has set.
void size_served_cache(ModelOptions& options) {
  const ModelFile model(options.path);
  ModelOptions alone = options;
  alone.settings.budget_bytes = alone.settings.cache_bytes = alone.settings.stored_sessions = 0;
  alone.settings.store = false;
  alone.settings.sessions = 1;
  alone.settings.cache_tokens = kServedInt8Tokens;
  const std::optional<thimble_plan> one = model.try_plan(alone);
  if (!one) return;
  thimble_config& settings = options.settings;
  // The plan counts INT4 tokens, as a store does, but only up to the context.
  const uint32_t context_tokens = model.shape.context_tokens;
  settings.cache_tokens_in_int8 =
      one->cache_tokens == context_tokens && context_tokens >= kServedInt8Tokens;
  settings.cache_tokens = one->cache_tokens;
  options.roomiest_settings = settings;
  // INT4 values never stretch a cache to twice its tokens.
  if (context_tokens >= kServedInt8Tokens) {
    options.roomiest_settings->cache_tokens = 2 * kServedInt8Tokens;
    options.roomiest_settings->cache_tokens_in_int8 = context_tokens < 2 * kServedInt8Tokens;
  }
  if (settings.budget_bytes > 0 || settings.cache_bytes > 0) return;

  // The store shares a prefix only if it has room beside the open sessions.
  const auto cache_bytes_of = [each = one->cache_bytes](uint64_t count) {
    return std::min(count * each, std::max(kServedSharedBytes, each)) + each / 8;
  };
  options.roomiest_settings->cache_bytes =
      std::max(kLibraryStoreBytes,
               cache_bytes_of(settings.sessions > 0 ? settings.sessions : kServedSessions));

  const uint64_t sessions =
      settings.sessions > 0
          ? settings.sessions
          : std::clamp<uint64_t>(kServedSharedBytes / one->cache_bytes, 1, kServedSessions);
  ModelOptions larger = options;
  larger.settings.sessions = static_cast<uint32_t>(sessions);
  larger.settings.cache_bytes = cache_bytes_of(sessions);
  if (larger.settings.cache_bytes <= kLibraryStoreBytes) return;
  const std::optional<thimble_plan> plan = model.try_plan(larger);
  const std::optional<thimble_plan> usual = model.try_plan(options);
  if (!plan || !usual || plan->arena_bytes > unclaimed_bytes() / 2) return;
  settings = larger.settings;
  options.least_budget_bytes = usual->minimum_bytes;
}

std::vector<float> parse_shares(const std::string& given) {
  std::vector<float> shares;
  std::istringstream list(given);
  for (std::string item; std::getline(list, item, ',');)
    shares.push_back(parse_real(item, 0, 1e6F));
  if (std::ranges::none_of(shares, [](float share) { return share > 0; }))
    fail(Exit::usage, "give a weight for each layer, not all zero, such as 1,1,4,2");
  return shares;
}

Pin parse_pin(std::string_view given) {
  const size_t colon = given.find(':');
  if (colon == std::string_view::npos)
    fail(Exit::usage, "'{}' is not FIRST:COUNT, such as 100:32", given);
  return {parse_count(given.substr(0, colon), 0, INT64_MAX),
          static_cast<uint32_t>(parse_count(given.substr(colon + 1), 1, UINT32_MAX))};
}

}  // namespace

void ModelOptions::declare(CommandLine& line) {
  line.model(path);

  line.section("Processor");
  line.count("--threads", settings.threads, 1, "Default: the fast cores that are ours",
             kMostThreads);
  line.option("--kernels", "NAME", "One that `thimble info` lists. Default: the fastest",
              [this](const std::string& given) {
                require_kernels(given);
                kernels = given;
              });

  line.section("Memory");
  line.size("--budget", settings.budget_bytes,
            "The whole arena, such as 88MiB; the cache gets what is left.\n"
            "Default: the model and the default cache. `thimble plan` shows others");
  line.size("--cache", settings.cache_bytes,
            "Size the cache instead. Default: 4,096 tokens, or 8 frames of geometry");
  line.exclusive("--budget", {"--cache"});
  line.flag("--in-place", settings.in_place, "Leave the weights in the file, outside the budget");
  settings.paging = THIMBLE_PAGE_PER_LAYER;
  line.choice("--paging", "WHICH", settings.paging, {"none", "per-layer", "all"},
              "Tables to leave on storage: none, per-layer (default) or all");
  line.count("--batch", settings.batch_tokens, 1, "The most tokens in one step. Default: 128",
             kMostBatchTokens);

  // Choices stand in the order of their enums.
  line.section("Cache");
  line.choice("--cache-type", "TYPE", settings.cache_type, {"tiered", "fp16"},
              "tiered (default) or fp16");
  line.choice("--policy", "NAME", settings.policy, {"default", "sum", "max", "mean", "window"},
              "What to evict by: default, sum, max, mean or window");
  line.real("--evict-ratio", settings.evict_ratio, 0, 0.999F,
            "Evict this share of slots even with room to spare");
  line.flag("--merge", settings.merge_slots,
            "Merge each evicted slot into a like one, if there is one");
  line.option("--layer-shares", "A,B,...", "Divide a full cache by these weights, one a layer",
              [this](const std::string& given) { layer_shares = parse_shares(given); });
  line.option("--checkpoints", "N", "Copies of recurrent or sliding state, for rewinds. Default: 3",
              [this](const std::string& given) {
                const uint64_t count = parse_count(given, 0, THIMBLE_MAX_CHECKPOINTS);
                settings.checkpoints =
                    count > 0 ? static_cast<uint32_t>(count) : THIMBLE_NO_CHECKPOINTS;
              });
}

void ModelOptions::declare_pins(CommandLine& line) {
  line.section("Cache");
  line.repeatable("--pin", "FIRST:COUNT", "Never evict these tokens of the stream; may be repeated",
                  [this](const std::string& given) { pins.push_back(parse_pin(given)); });
}

void ModelOptions::declare_schema(CommandLine& line) {
  // First, since the flags take effect in this order.
  line.flag("--lenient-schema", lenient_schema,
            "Ignore what cannot be enforced of the schema, instead of refusing it");
  line.option("--schema", "FILE", "Reply in JSON that fits this JSON Schema",
              [this](const std::string& given) {
                refuse_empty(given, "the file name");
                schema = Input(given).read_all(kMostSettingBytes);
                settings.schema_bytes = static_cast<uint32_t>(
                    compile_schema(reply_schema(), THIMBLE_MAX_SCHEMA_BYTES, true).size());
              });
  line.needs({"--lenient-schema"}, "--schema");
}

void ModelOptions::declare_schema_room(CommandLine& line) {
  line.option("--schema-bytes", "SIZE", "Room for any compiled schema and tools of up to this size",
              [this](const std::string& given) {
                const uint64_t bytes = given == "0" ? 0 : parse_size(given);
                if (bytes > THIMBLE_MAX_SCHEMA_BYTES)
                  fail(Exit::usage, "the most is {}", format_size(THIMBLE_MAX_SCHEMA_BYTES));
                settings.schema_bytes =
                    std::max(settings.schema_bytes, static_cast<uint32_t>(bytes));
              });
}

void ModelOptions::declare_question_room(CommandLine& line) {
  line.count("--question-tokens", settings.question_tokens, 1,
             "Room beside the cache for a typed question. An --ask gets what it needs",
             THIMBLE_MAX_QUESTION_TOKENS);
}

void ModelOptions::declare_sessions(CommandLine& line) {
  line.section("Sessions");
  line.count("--active", settings.sessions, 1,
             "Running at once. Default with a store: 4, or what fits");
  line.count("--sessions", settings.stored_sessions, 1,
             "Kept in a store. Default for a server: 100");
  line.count("--history", settings.history_tokens, 1,
             "Token ids that a session keeps. Default: 4,096");
}

void ModelOptions::declare_drafts(CommandLine& line, bool by_default) {
  if (by_default) settings.draft_tokens = THIMBLE_MAX_DRAFT_TOKENS;
  line.option("--draft", "HOW",
              by_default ? "Speculative decoding: lookup (default), none, or a draft MODEL"
                         : "Speculative decoding: none (default), lookup, or a draft MODEL",
              [this, &line](const std::string& given) {
                refuse_empty(given, "its value");
                drop_drafts();
                if (given == "none") return;
                settings.draft_tokens = THIMBLE_MAX_DRAFT_TOKENS;
                if (given == "lookup") return;
                draft_path = given;
                line.add_model("the draft model", draft_path, "--draft");
              });
}

void ModelOptions::plan_to_serve() {
  serves = settings.store = true;
  settings.schema_bytes = std::max(settings.schema_bytes, kServedSchemaBytes);
  size_served_cache(*this);
}

thimble_config ModelOptions::config() const {
  thimble_config result = settings;
  result.kernels = kernels.empty() ? nullptr : kernels.c_str();
  result.layer_shares = layer_shares.empty() ? nullptr : layer_shares.data();
  result.layer_share_count = static_cast<uint32_t>(layer_shares.size());
  return result;
}

ModelOptions for_tokenizing(std::string path) {
  ModelOptions options = {std::move(path)};
  options.settings.in_place = true;
  options.settings.cache_tokens = options.settings.batch_tokens = options.settings.threads = 1;
  options.settings.paging = THIMBLE_PAGE_PER_LAYER;
  return options;
}

}  // namespace thimble::host
