#include "tools/serve/requests/sampling_fields.h"

#include <algorithm>
#include <cmath>

#include "tools/host/values.h"
#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

constexpr size_t kMostStops = THIMBLE_MAX_STOP_STRINGS;
constexpr size_t kMostStopBytes = THIMBLE_MAX_STOP_STRING_BYTES;
constexpr uint32_t kMostRepetitionTokens = 256;
constexpr uint32_t kMostTopLogprobs = 20;
constexpr float kMostBias = 100;

void read_stops(const Json& given, std::vector<std::string>& stops) {
  if (given.is_null()) return;
  stops.clear();
  if (given.is_object() || given.size() > kMostStops)
    refuse("stop", fmt::format("must be a string, or an array of at most {}", kMostStops));
  for (const Json& stop : given) {  // A string is its own only item.
    const std::string* text = stop.get_ptr<const std::string*>();
    if (text == nullptr || text->size() > kMostStopBytes || text->find('\0') != std::string::npos)
      refuse("stop", fmt::format("takes strings of at most {} bytes, with no NUL", kMostStopBytes));
    if (!text->empty()) stops.push_back(*text);
  }
}

// Other servers write "no limit" as -1.
void read_limit(const Json& body, const char* name, uint32_t least, uint32_t unlimited,
                uint32_t& value) {
  if (member(body, name) == -1) {
    value = unlimited;
  } else {
    read_number(body, name, least, UINT32_MAX, value);
  }
}

void read_penalties(const Json& body, thimble_sampling& settings) {
  read_number(body, "presence_penalty", -2.0F, 2.0F, settings.presence_penalty);
  read_number(body, "frequency_penalty", -2.0F, 2.0F, settings.frequency_penalty);
  for (const char* name : {"repeat_penalty", "repetition_penalty"})
    read_number(body, name, 1.0F, 100.0F, settings.repetition_penalty);
  read_number(body, "repeat_last_n", 0U, kMostRepetitionTokens, settings.repetition_tokens);
  // To the library, zero tokens mean the usual number.
  if (member(body, "repeat_last_n") == 0) settings.repetition_penalty = 1;
}

// OpenAI's is an object from ids to biases. llama.cpp's is an array of pairs, where false bans.
void read_logit_bias(const Json& given, uint32_t vocabulary,
                     std::vector<thimble_logit_bias>& biases) {
  constexpr const char* kName = "logit_bias";
  if (given.is_null()) return;
  biases.clear();
  if (!given.is_structured() || given.size() > THIMBLE_MAX_LOGIT_BIAS)
    refuse(kName, fmt::format("must be an object of at most {} token ids", THIMBLE_MAX_LOGIT_BIAS));
  const auto add = [&](std::optional<uint64_t> token, const Json& bias) {
    if (!token || *token >= vocabulary)
      refuse(kName, fmt::format("takes token ids below {}", vocabulary));
    if (bias != false && !(bias.is_number() && std::abs(bias.get<double>()) <= kMostBias))
      refuse(kName, fmt::format("takes biases from -{0} to {0}, or false", kMostBias));
    biases.push_back(
        {static_cast<uint32_t>(*token), bias == false ? -INFINITY : bias.get<float>()});
  };
  for (auto item = given.begin(); item != given.end(); ++item) {
    if (given.is_object()) {
      add(number_from<uint64_t>(item.key()), *item);
    } else if (item->is_array() && item->size() == 2 && item->front().is_number_unsigned()) {
      add(item->front().get<uint64_t>(), item->back());
    } else {
      refuse(kName, "must pair each token id with a bias");
    }
  }
}

std::optional<uint32_t> read_logprobs(const Json& body, Endpoint endpoint) {
  uint32_t alternatives = 0;
  if (endpoint == Endpoint::text) {
    if (member(body, "logprobs").is_null() || member(body, "logprobs") == false) return {};
    if (member(body, "logprobs") != true)
      read_number(body, "logprobs", 0U, kMostTopLogprobs, alternatives);
    return alternatives;
  }
  bool wanted = false;
  read_flag(body, "logprobs", wanted);
  read_number(body, "top_logprobs", 0U, kMostTopLogprobs, alternatives);
  if (endpoint == Endpoint::responses) {
    const Json& included = member(body, "include");
    wanted = wanted || alternatives > 0 ||
             std::count(included.begin(), included.end(), "message.output_text.logprobs") > 0;
  }
  if (!wanted && alternatives > 0) refuse("top_logprobs", "needs logprobs to be true");
  return wanted ? std::optional(alternatives) : std::nullopt;
}

}  // namespace

void read_sampling_fields(const Json& body, uint32_t vocabulary, Request& request) {
  ReplyOptions& reply = request.reply;
  thimble_sampling& settings = reply.settings;
  for (const char* name :
       {"num_predict", "n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"})
    read_limit(body, name, 1, UINT32_MAX, settings.max_tokens);
  read_flag(body, "ignore_eos", settings.ignore_stop_tokens);
  read_number(body, "temperature", 0.0F, 2.0F, settings.temperature);
  read_number(body, "top_p", 0.0F, 1.0F, settings.top_p);
  settings.top_p = std::max(settings.top_p, kLeastTopP);
  read_limit(body, "top_k", 0, 0, settings.top_k);
  read_number(body, "min_p", 0.0F, 1.0F, settings.min_p);
  read_penalties(body, settings);
  read_logit_bias(member(body, "logit_bias"), vocabulary, reply.logit_bias);
  reply.top_logprobs = read_logprobs(body, request.endpoint);
  if (const Json& seed = member(body, "seed"); !seed.is_null()) {
    if (!seed.is_number_integer()) refuse("seed", "must be a whole number of at most 64 bits");
    reply.seed = seed.get<uint64_t>();
  }

  const bool constrained = !request.schema.empty();
  if (constrained) reply.stop_strings.clear();
  read_stops(member(body, "stop"), reply.stop_strings);
  if (constrained && !reply.stop_strings.empty())
    refuse("stop", "could cut the JSON, so it cannot go with a schema");
  if (constrained && settings.ignore_stop_tokens)
    refuse("ignore_eos", "would go on past the JSON, so it cannot go with a schema");
}

}  // namespace thimble::host::serve
