#include "tools/host/model/reply_options.h"

#include <random>

#include "tools/host/failure.h"

namespace thimble::host {

void ReplyOptions::declare(CommandLine& line, ModelOptions& model) {
  line.section("Reply");
  line.count("-n,--max-tokens", settings.max_tokens, 0, "The longest reply. Default: 512");
  line.real("--temp", settings.temperature, 0, 100,
            "Temperature; 0 is greedy. Default: the model's, or 0.3");
  line.count("--top-k", settings.top_k, 0,
             "Keep this many most likely tokens; 0 is off. Default: the model's, or 40");
  line.real("--top-p", settings.top_p, 1e-6F, 1,
            "Keep this much probability. Default: the model's, or 0.9");
  line.real("--min-p", settings.min_p, 0, 1,
            "Drop tokens below this share of the most likely.\nDefault: the model's, or 0.05");
  line.real("--repeat-penalty", settings.repetition_penalty, 1, 100,
            "1 is off. Default: the model's, or 1.1 unless --temp is 0");
  line.option("--seed", "N", "The same seed gives the same reply. Default: random",
              [this](const std::string& given) { seed = parse_count(given, 0, UINT64_MAX); });
  line.list("--stop", "TEXT", stop_strings, "End the reply before this text; may be repeated");
  model.declare_schema(line);
  model.declare_drafts(line);
  line.exclusive("--schema", {"--stop"});
}

void ReplyOptions::adopt(const CommandLine& line, const ModelFile& model) {
  thimble_sampling own = settings;
  check(thimble_model_sampling(model.file.get(), &own), model.path);
  const auto unless_given = [&](const char* flag, auto field) {
    if (!line.given(flag)) settings.*field = own.*field;
  };
  unless_given("--temp", &thimble_sampling::temperature);
  unless_given("--top-k", &thimble_sampling::top_k);
  unless_given("--top-p", &thimble_sampling::top_p);
  unless_given("--min-p", &thimble_sampling::min_p);
  unless_given("--repeat-penalty", &thimble_sampling::repetition_penalty);
  settings.repetition_tokens = own.repetition_tokens;
}

thimble_sampling ReplyOptions::sampling() {
  stop_pointers_.clear();
  for (const std::string& stop : stop_strings) stop_pointers_.push_back(stop.c_str());

  thimble_sampling result = settings;
  result.stop_strings = stop_pointers_.data();
  result.stop_string_count = static_cast<uint32_t>(stop_pointers_.size());
  result.seed = seed ? *seed : std::random_device()();
  if (result.repetition_penalty == 0 && result.temperature > 0) {
    result.repetition_penalty = kUsualPenalty;
  }
  return result;
}

}  // namespace thimble::host
