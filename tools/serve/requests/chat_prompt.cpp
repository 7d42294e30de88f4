#include "tools/serve/requests/chat_prompt.h"

#include <algorithm>

#include "tools/serve/requests/fields.h"
#include "tools/serve/requests/prompt_limit.h"
#include "tools/serve/requests/refused_fields.h"
#include "tools/serve/requests/schema_fields.h"
#include "tools/serve/requests/template_fields.h"
#include "tools/serve/requests/tool_fields.h"

namespace thimble::host::serve {
namespace {

// A template may show any of them: reasoning and calls, for example.
uint64_t other_keys_bytes(const Json& message) {
  uint64_t bytes = 0;
  for (auto item = message.begin(); message.is_object() && item != message.end(); ++item) {
    if (item.key() != "role" && item.key() != "content" && !item->is_null())
      bytes += least_text_bytes(*item);
  }
  return bytes;
}

// Before anything is copied or decoded. What is malformed is refused later.
struct ChatExtent {
  explicit ChatExtent(const ChatFields& given) {
    for (const char* name : {"chat_template_kwargs", "tools"}) {
      if (const Json& value = member(given.body, name); !value.is_null())
        argument_bytes += least_text_bytes(value);
    }
    prompt_bytes = argument_bytes;
    for (const Json& message : given.messages) {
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
  uint64_t argument_bytes = 0;  // Those of them that are tools, or the template's arguments.
  uint64_t longest_url_bytes = 0;
};

// Each step asks for its memory first, and adds what it leaves in the request to the kept bytes.
class ChatReader {
 public:
  ChatReader(const ChatFields& given, const Options& options, const Model& model, Request& request,
             uint64_t held_bytes)
      : given_(given),
        options_(options),
        model_(model),
        request_(request),
        extent_(given),
        held_bytes_(held_bytes) {}

  ChatPrompt read() {
    options_.composer->require_chat("use /v1/completions");
    admit_length(extent_.prompt_bytes);
    // Tools and arguments are copied, again under a schema, and again as an object grows. Tiny
    // values take the most for their text, but no copy takes more than the whole body does.
    constexpr uint64_t kBytesPerArgumentByte = 128;
    constexpr uint64_t kCopiesOfArguments = 3;
    held_bytes_ +=
        std::min(kBytesPerArgumentByte * extent_.argument_bytes, kCopiesOfArguments * held_bytes_);
    hold(0);
    TemplateFields fields = read_template_fields(given_.body, request_.endpoint, options_);
    const chat::ToolUse tools = read_tool_fields(given_.body);
    read_messages();
    note_tools(tools);
    kept_bytes_ += compile_constraint(tools, given_.schema_name, options_, request_,
                                      held_bytes_ + kept_bytes_);
    request_.reply.may_call = request_.composed.reply.may_call();
    compose(fields, tools);
    return {kept_bytes_, std::move(fields.effort)};
  }

 private:
  void hold(uint64_t more_bytes) {
    request_.reservation.hold(held_bytes_ + kept_bytes_ + more_bytes);
  }

  void admit_length(uint64_t prompt_bytes) {
    check_prompt_length(given_.messages_name, prompt_bytes, options_);
    request_.prompt_bytes = prompt_bytes;
  }

  void read_messages() {
    for (const Json& message : given_.messages) refuse_unsupported_keys(message);
    // The second is a picture's file.
    const uint64_t passing_bytes =
        kCopiesOfPrompt * extent_.prompt_bytes + extent_.longest_url_bytes / 4 * 3;
    kept_bytes_ +=
        given_.messages.size() * (3 * sizeof(chat::Message) + 2 * sizeof(thimble_message));
    hold(passing_bytes);

    uint32_t pictures = 0;
    uint64_t all_pixels = 0;
    const auto admit = [&](const pictures::DecodeCost& cost) {
      if (model_.shape().tile_pixels == 0)
        refuse(given_.messages_name, "may show no picture, since the model takes only text");
      ++pictures;
      all_pixels += cost.pixels;
      if (pictures > kMostPictures || all_pixels > kMostPixels) {
        refuse(given_.messages_name,
               fmt::format("may show at most {} pictures, of {} pixels in all", kMostPictures,
                           kMostPixels));
      }
      hold(passing_bytes + cost.peak_bytes);
      kept_bytes_ += 3 * cost.pixels;
    };
    request_.messages =
        chat::parse_messages(given_.messages, {.no_tiles = options_.no_tiles, .admit = admit});
    // The texts' sizes are known now, and the transcript has one more copy.
    for (const chat::Message& message : request_.messages) kept_bytes_ += message.text.capacity();
    kept_bytes_ += extent_.prompt_bytes + extent_.prompt_bytes / 4;
  }

  void note_tools(const chat::ToolUse& tools) {
    if (tools.may_call()) {
      hold(kCopiesOfWrittenJson * most_text_bytes(tools.list));
      request_.tool_list = to_text(tools.list);
      kept_bytes_ += 2 * request_.tool_list.capacity();  // The transcript has it too.
    }
    auto& calls = request_.earlier_calls;
    for (size_t index = 0; index < given_.messages.size(); ++index) {
      for (const Json& call : member(given_.messages[index], "tool_calls")) {
        const Json& name = member(member(call, "function"), "name");
        if (!name.is_string()) continue;
        calls.emplace_back(index, name.get<std::string>());
        kept_bytes_ += 2 * sizeof(calls.back()) + string_bytes(name);
      }
    }
  }

  void compose(const TemplateFields& fields, const chat::ToolUse& tools) {
    uint64_t admitted_bytes = 0;
    const auto admit = [&](uint64_t bytes) {
      if (bytes <= admitted_bytes) return;
      admitted_bytes = bytes + bytes / 4;
      hold(admitted_bytes);
    };
    auto constraint = std::move(request_.composed.reply.constraint);
    request_.composed =
        options_.composer->compose({.messages = request_.messages,
                                    .tools = &tools,
                                    .arguments = &fields.arguments,
                                    .ending = fields.ending,
                                    .has_schema = !request_.schema.empty(),
                                    .shows_special_tokens = fields.shows_special_tokens,
                                    .admit = admit},
                                   model_);
    request_.composed.reply.constraint = std::move(constraint);
    for (chat::Message& message : request_.messages)
      message.object = nullptr;  // The body is to go.
    // A template may repeat what it is given, or indent it to many times its size.
    const chat::Prompt& prompt = request_.composed.prompt;
    const uint64_t free_bytes =
        kFreeTemplateBytes + kFreeTemplateBytesPerMessage * request_.messages.size();
    const uint64_t rendered_bytes = std::max(prompt.rendered_bytes(), free_bytes) - free_bytes;
    admit_length(std::max({request_.prompt_bytes, prompt.outside_bytes(), rendered_bytes}));
    kept_bytes_ += prompt.held_bytes();
  }

  const ChatFields& given_;
  const Options& options_;
  const Model& model_;
  Request& request_;
  const ChatExtent extent_;
  uint64_t held_bytes_;  // Until the body goes.
  uint64_t kept_bytes_ = 0;
};

}  // namespace

ChatPrompt read_chat_prompt(const ChatFields& given, const Options& options, const Model& model,
                            Request& request, uint64_t held_bytes) {
  try {
    return ChatReader(given, options, model, request, held_bytes).read();
  } catch (const Failure& failure) {
    std::string reason = failure.what();
    // A message's index is not that of the items that it was made from.
    if (request.endpoint == Endpoint::responses && reason.starts_with("messages["))
      reason.replace(0, reason.find(']') + 1, given.messages_name);
    throw ApiError(400, std::move(reason), given.messages_name);
  }
}

}  // namespace thimble::host::serve
