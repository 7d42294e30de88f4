#include "tools/serve/requests/request.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/host/failure.h"
#include "tools/serve/requests/body.h"
#include "tools/serve/requests/fields.h"
#include "tools/serve/requests/template_fields.h"

namespace thimble::host::serve {
namespace {

constexpr size_t kMostStops = THIMBLE_MAX_STOP_STRINGS;
constexpr size_t kMostStopBytes = THIMBLE_MAX_STOP_STRING_BYTES;

// To ignore one of these would give the client something other than what it asked for.
void refuse_unsupported(const Json& body) {
  const auto asks = [&body](const char* name) {
    const Json& given = member(body, name);
    if (given.is_string()) return !given.get_ref<const std::string&>().empty();
    return !given.empty() && given != false && given != 0;
  };
  for (const char* name : {"frequency_penalty", "presence_penalty"}) {
    if (asks(name)) refuse(name, "is not supported; repetition_penalty is");
  }
  // As a number it counts alternatives, so 0 still asks about each token that was chosen.
  if (member(body, "logprobs").is_number()) refuse("logprobs", "is not supported");
  for (const char* name : {"logprobs", "top_logprobs", "logit_bias", "echo", "suffix", "audio"}) {
    if (asks(name)) refuse(name, "is not supported");
  }
  for (const auto& [name, choice] :
       {std::pair{"tools", "tool_choice"}, {"functions", "function_call"}}) {
    if ((asks(name) && member(body, choice) != "none") || member(body, choice) == "required")
      refuse(name, "are not supported; describe a call with response_format instead");
  }
  for (const char* name : {"n", "best_of"}) {
    if (!member(body, name).is_null() && member(body, name) != 1) refuse(name, "must be 1");
  }
}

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

void read_sampling(const Json& body, ReplyOptions& reply) {
  thimble_sampling& settings = reply.settings;
  for (const char* name : {"max_tokens", "max_completion_tokens"})
    read_number(body, name, 1U, UINT32_MAX, settings.max_tokens);
  read_number(body, "temperature", 0.0F, 2.0F, settings.temperature);
  read_number(body, "top_p", 0.0F, 1.0F, settings.top_p);
  settings.top_p = std::max(settings.top_p, kLeastTopP);
  if (member(body, "top_k") == -1) {
    settings.top_k = 0;  // As some other servers write "off".
  } else {
    read_number(body, "top_k", 0U, UINT32_MAX, settings.top_k);
  }
  read_number(body, "min_p", 0.0F, 1.0F, settings.min_p);
  read_number(body, "repetition_penalty", 1.0F, 100.0F, settings.repetition_penalty);
  if (const Json& seed = member(body, "seed"); !seed.is_null()) {
    if (!seed.is_number_integer()) refuse("seed", "must be a whole number of at most 64 bits");
    reply.seed = seed.get<uint64_t>();
  }
}

// `held_bytes`, here and below, is what the request holds already.
std::string read_schema(const Json& format, const ModelOptions& model, Reservation& reservation,
                        uint64_t held_bytes) {
  constexpr const char* kName = "response_format";
  if (format.is_null()) return model.schema;
  const Json& type = member(format, "type");
  if (type == "text") return "";
  if (type != "json_object" && type != "json_schema")
    refuse(kName, "must have a type of text, json_object or json_schema");
  const Json& schema =
      member(type == "json_schema" ? member(format, "json_schema") : format, "schema");
  if (schema.is_null()) {
    if (type == "json_schema") refuse(kName, "must have a json_schema that holds a schema");
    return R"({"type":"object"})";
  }
  const uint64_t least_bytes = least_text_bytes(schema);
  if (least_bytes > THIMBLE_MAX_SCHEMA_TEXT_BYTES)
    refuse(kName, fmt::format("has a schema that is too large: over {} bytes",
                              THIMBLE_MAX_SCHEMA_TEXT_BYTES));
  // A number may be written in 25 bytes, into a string that doubles.
  reservation.hold(held_bytes + 64 * least_bytes + model.settings.schema_bytes);
  std::string text = to_text(schema);
  try {
    compile_schema({text}, model.settings.schema_bytes, false);
  } catch (const Failure& failure) {
    throw ApiError(400, failure.what(), kName);
  }
  return text;
}

// A template may show any of them: reasoning and calls, for example.
uint64_t other_keys_bytes(const Json& message) {
  uint64_t bytes = 0;
  for (auto item = message.begin(); message.is_object() && item != message.end(); ++item) {
    if (item.key() != "role" && item.key() != "content") bytes += least_text_bytes(*item);
  }
  return bytes;
}

// Before anything is copied or decoded. What is malformed is refused later.
struct ChatExtent {
  explicit ChatExtent(const Json& document) {
    if (const Json& arguments = member(document, "chat_template_kwargs"); !arguments.is_null())
      argument_bytes = least_text_bytes(arguments);
    prompt_bytes = argument_bytes;
    for (const Json& message : member(document, "messages")) {
      prompt_bytes += kBytesPerMessage + other_keys_bytes(message);
      const Json& content = member(message, "content");
      if (content.is_string()) prompt_bytes += string_bytes(content);
      if (!content.is_array()) continue;
      for (const Json& part : content) {
        const Json& url = member(member(part, "image_url"), "url");
        prompt_bytes += string_bytes(member(part, "text")) + (url.is_null() ? 0 : kBytesPerPicture);
        longest_url_bytes = std::max(longest_url_bytes, string_bytes(url));
      }
    }
  }

  uint64_t prompt_bytes = 0;
  uint64_t argument_bytes = 0;  // Those of them that are the template's arguments.
  uint64_t longest_url_bytes = 0;
};

// A prompt is held as messages or ids, whose strings and vectors double as they grow, and as a
// transcript.
constexpr uint64_t kCopiesOfPrompt = 4;

void admit_prompt(const char* parameter, uint64_t prompt_bytes, const Options& options,
                  Request& request) {
  if (prompt_bytes > options.prompt_bytes) {
    throw ApiError(
        400,
        fmt::format("the prompt's length is {} bytes, and the most is {}; shorten it, or "
                    "give the server a larger --max-prompt",
                    prompt_bytes, options.prompt_bytes),
        parameter, kTooLongCode);
  }
  request.prompt_bytes = prompt_bytes;
}

// These return what the prompt takes from then on.

uint64_t read_messages(const Json& given, const ChatExtent& extent, const Options& options,
                       const Model& model, Request& request, uint64_t held_bytes) {
  const uint64_t most_text_bytes = kCopiesOfPrompt * extent.prompt_bytes;
  uint64_t kept_bytes =
      most_text_bytes + given.size() * (3 * sizeof(chat::Message) + 2 * sizeof(thimble_message));
  held_bytes += extent.longest_url_bytes / 4 * 3;  // A picture's file.
  request.reservation.hold(held_bytes + kept_bytes);

  uint32_t pictures = 0;
  uint64_t all_pixels = 0;
  const auto admit = [&](const pictures::DecodeCost& cost) {
    if (model.shape().tile_pixels == 0)
      refuse("messages", "show a picture, but the model takes only text");
    ++pictures;
    all_pixels += cost.pixels;
    if (pictures > kMostPictures || all_pixels > kMostPixels) {
      refuse("messages", fmt::format("may show at most {} pictures, of {} pixels in all",
                                     kMostPictures, kMostPixels));
    }
    request.reservation.hold(held_bytes + kept_bytes + cost.peak_bytes);
    kept_bytes += 3 * cost.pixels;
  };
  request.messages = chat::parse_messages(given, {.no_tiles = options.no_tiles, .admit = admit});
  // The texts' sizes are known now, and the transcript has one more copy.
  for (const chat::Message& message : request.messages) kept_bytes += message.text.capacity();
  return kept_bytes - most_text_bytes + extent.prompt_bytes + extent.prompt_bytes / 4;
}

uint64_t compose_prompt(const TemplateFields& fields, const Options& options, const Model& model,
                        Request& request, uint64_t held_bytes) {
  uint64_t admitted_bytes = 0;
  const auto admit = [&](uint64_t bytes) {
    if (bytes <= admitted_bytes) return;
    admitted_bytes = bytes + bytes / 4;
    request.reservation.hold(held_bytes + admitted_bytes);
  };
  request.composed = options.composer->compose({.messages = request.messages,
                                                .arguments = &fields.arguments,
                                                .ending = fields.ending,
                                                .has_schema = !request.schema.empty(),
                                                .shows_special_tokens = fields.shows_special_tokens,
                                                .admit = admit},
                                               model);
  for (chat::Message& message : request.messages) message.object = nullptr;  // The body is to go.
  // A template may repeat what it is given, or indent it to many times its size.
  const chat::Prompt& prompt = request.composed.prompt;
  const uint64_t free_bytes =
      kFreeTemplateBytes + kFreeTemplateBytesPerMessage * request.messages.size();
  const uint64_t rendered_bytes = std::max(prompt.rendered_bytes(), free_bytes) - free_bytes;
  admit_prompt("messages", std::max({request.prompt_bytes, prompt.outside_bytes(), rendered_bytes}),
               options, request);
  return prompt.held_bytes();
}

uint64_t read_chat(const Json& document, const Options& options, const Model& model,
                   Request& request, uint64_t held_bytes) {
  try {
    options.composer->require_chat("use /v1/completions");
    const ChatExtent extent(document);
    admit_prompt("messages", extent.prompt_bytes, options, request);
    // The template's arguments are copied, again under a schema, and again as an object grows. Tiny
    // values take the most for their text, but no copy takes more than the whole body does.
    constexpr uint64_t kBytesPerArgumentByte = 128;
    constexpr uint64_t kCopiesOfArguments = 3;
    held_bytes +=
        std::min(kBytesPerArgumentByte * extent.argument_bytes, kCopiesOfArguments * held_bytes);
    request.reservation.hold(held_bytes);
    const TemplateFields fields = read_template_fields(document, options);
    const uint64_t kept_bytes =
        read_messages(member(document, "messages"), extent, options, model, request, held_bytes);
    return kept_bytes + compose_prompt(fields, options, model, request, held_bytes + kept_bytes);
  } catch (const Failure& failure) {
    throw ApiError(400, failure.what(), "messages");
  }
}

uint64_t read_prompt(const Json& given, const Options& options, const Model& model,
                     Request& request, uint64_t held_bytes) {
  const bool wrapped = given.is_array() && given.size() == 1 && !given[0].is_number();
  const Json& prompt = wrapped ? given[0] : given;
  admit_prompt("prompt", prompt.is_array() ? kBytesPerToken * prompt.size() : string_bytes(prompt),
               options, request);
  const uint64_t kept_bytes = kCopiesOfPrompt * request.prompt_bytes;
  request.reservation.hold(held_bytes + kept_bytes);

  if (prompt.is_string()) request.text = prompt.get<std::string>();
  const uint32_t vocabulary = model.shape().vocabulary;
  for (size_t i = 0; prompt.is_array() && i < prompt.size(); ++i) {
    if (!prompt[i].is_number_unsigned() || prompt[i].get<uint64_t>() >= vocabulary)
      refuse("prompt", fmt::format("must be one text, or token ids below {}", vocabulary));
    request.tokens.push_back(prompt[i].get<uint32_t>());
  }
  if (request.text.empty() && request.tokens.empty())
    refuse("prompt", "must be a text or token ids, and not empty");
  return kept_bytes;
}

std::string read_cache_key(const Json& given) {
  if (given.is_null()) return "";
  if (!given.is_string() || string_bytes(given) > kMostCacheKeyBytes)
    refuse("prompt_cache_key",
           fmt::format("must be a string of at most {} bytes", kMostCacheKeyBytes));
  return given.get<std::string>();
}

// Returns what the request takes once its body has gone.
uint64_t read_request(const Body& body, const Options& options, const Model& model,
                      Request& request) {
  const Json& document = body.document;
  refuse_unsupported(document);
  read_flag(document, "stream", request.stream);
  read_flag(member(document, "stream_options"), "include_usage", request.stream_usage);
  request.client.cache_key = read_cache_key(member(document, "prompt_cache_key"));

  request.schema = read_schema(member(document, "response_format"), options.model,
                               request.reservation, body.bytes);
  request.reply = options.reply;
  read_sampling(document, request.reply);
  if (!request.schema.empty()) request.reply.stop_strings.clear();
  read_stops(member(document, "stop"), request.reply.stop_strings);
  if (!request.schema.empty() && !request.reply.stop_strings.empty())
    refuse("stop", "could cut the JSON, so it cannot go with a schema");

  const uint64_t schema_bytes = request.schema.capacity();
  const uint64_t held_bytes = body.bytes + schema_bytes;
  if (request.endpoint == Endpoint::chat)
    return schema_bytes + read_chat(document, options, model, request, held_bytes);
  refuse_template_fields(document);
  read_flag(document, "parse_special", request.parses_special);
  request.composed.reply = options.composer->raw_reply(shows_special_tokens(document, options));
  return schema_bytes +
         read_prompt(member(document, "prompt"), options, model, request, held_bytes);
}

}  // namespace

void parse_request(std::string body_text, const Options& options, const Model& model,
                   Request& request) {
  const uint64_t kept_bytes =
      read_request(parse_body(std::move(body_text), request.reservation), options, model, request);
  request.reservation.settle(kept_bytes);
}

}  // namespace thimble::host::serve
