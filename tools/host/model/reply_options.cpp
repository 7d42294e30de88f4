#include "tools/host/model/reply_options.h"

#include <cmath>
#include <random>

#include "tools/host/failure.h"
#include "tools/host/values.h"

namespace thimble::host {
namespace {

// As llama.cpp writes it.
thimble_logit_bias parse_logit_bias(std::string_view given) {
  const size_t sign = given.find_first_of("+-");
  if (sign == 0 || sign == std::string_view::npos)
    fail(Exit::usage, "'{}' is not a token id and a bias, such as 15043+1.5 or 15043-inf", given);
  const auto token = static_cast<uint32_t>(parse_count(given.substr(0, sign), 0, UINT32_MAX));
  if (given.substr(sign) == "-inf") return {token, -INFINITY};
  const float amount = parse_real(given.substr(sign + 1), 0, 100);
  return {token, given[sign] == '-' ? -amount : amount};
}

}  // namespace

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
  line.real("--presence-penalty", settings.presence_penalty, -2, 2,
            "Taken from the logit of each token that the reply has had");
  line.real("--frequency-penalty", settings.frequency_penalty, -2, 2,
            "The same, once for each time that it came");
  line.repeatable("--logit-bias", "ID+BIAS", "Such as 15043+1.5 or 15043-inf; may be repeated",
                  [this](const std::string& given) {
                    if (logit_bias.size() == THIMBLE_MAX_LOGIT_BIAS)
                      fail(Exit::usage, "give it at most {} times", THIMBLE_MAX_LOGIT_BIAS);
                    logit_bias.push_back(parse_logit_bias(given));
                  });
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
  vocabulary_ = model.shape.vocabulary;
  for (const thimble_logit_bias& one : logit_bias) {
    if (one.token >= vocabulary_)
      fail(Exit::usage, "--logit-bias: the model's token ids are below {}, and {} is not",
           vocabulary_, one.token);
  }
}

uint64_t ReplyOptions::scratch_bytes() const {
  thimble_logprob wanted{};
  thimble_sampling asked = settings;
  asked.logit_bias_count = static_cast<uint32_t>(logit_bias.size());
  asked.logprobs = top_logprobs ? &wanted : nullptr;
  uint64_t bytes = 0;
  check(thimble_sampling_scratch(&asked, vocabulary_, &bytes));
  return bytes;
}

thimble_sampling ReplyOptions::sampling() {
  stop_pointers_.clear();
  for (const std::string& stop : stop_strings) stop_pointers_.push_back(stop.c_str());

  thimble_sampling result = settings;
  result.stop_strings = stop_pointers_.data();
  result.stop_string_count = static_cast<uint32_t>(stop_pointers_.size());
  result.logit_bias = logit_bias.data();
  result.logit_bias_count = static_cast<uint32_t>(logit_bias.size());
  if (top_logprobs) {
    logprobs_.resize(1 + *top_logprobs);
    result.top_logprobs = *top_logprobs;
    result.logprobs = logprobs_.data();
  }
  result.scratch_bytes = scratch_bytes();
  scratch_.resize(static_cast<size_t>((result.scratch_bytes + 7) / sizeof(uint64_t)));
  result.scratch = scratch_.data();
  result.seed = seed ? *seed : std::random_device()();
  if (result.repetition_penalty == 0 && result.temperature > 0 && !may_call) {
    result.repetition_penalty = kUsualPenalty;
  }
  return result;
}

}  // namespace thimble::host
