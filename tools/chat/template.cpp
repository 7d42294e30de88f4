#include "tools/chat/template.h"

#include <optional>
#include <utility>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/json_values.h"
#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

constexpr Turn kSampleUser = {"user", "Hello"};
constexpr Turn kMarkedUser = {.role = "user", .marked = true};
constexpr Turn kMarkedReply = {.role = "assistant", .marked = true};

jinja::Node parse_template(std::string_view source) {
  try {
    return jinja::parse(source);
  } catch (const jinja::Error& error) {
    fail("the model's chat template cannot be read: {}", error.what());
  }
}

// They grow only in proportion to the chat. The fixed part lets a template that compares each
// message with all the others take some thousands.
jinja::Limits limits_for(std::span<const Turn> turns, const TemplateInputs& inputs) {
  constexpr uint64_t kBytesPerTurn = 64;
  uint64_t bytes = 0;
  for (const Json* given : {inputs.tools, inputs.arguments})
    bytes += given != nullptr ? least_text_bytes(*given) : 0;
  for (const Turn& turn : turns) {
    const Json* object = turn.object();
    bytes += kBytesPerTurn + (object != nullptr ? least_text_bytes(*object) : turn.text.size());
    bytes += turn.tools.size();
  }
  return {.steps = (uint64_t{1} << 25) + 32 * bytes, .bytes = (uint64_t{64} << 20) + 64 * bytes};
}

bool has_calls_or_no_content(const Turn& turn) {
  const Json* object = turn.object();
  return object != nullptr &&
         (object->contains("tool_calls") || member(*object, "content").is_null());
}

}  // namespace

Template::Template(std::string_view source, Json special_tokens)
    : root_(parse_template(source)),
      special_tokens_(std::move(special_tokens)),
      reasoning_tags_(find_reasoning_tags(source)),
      spells_reasoning_(source.find(reasoning_tags_.closing) != source.npos),
      shape_{.developer_role = source.find("'developer'") != source.npos ||
                               source.find("\"developer\"") != source.npos} {
  find_content_shape();
  copies_text_ = MarkPlace(render_sample({kMarkedUser})).intact();
  refuses_system_ = render_sample({{"system", "Hello"}, kSampleUser}).text.empty();
  find_user_opening();
  find_picture_placeholder();
}

std::string_view Template::sequence_start() const {
  const Json& token = member(special_tokens_, "bos_token");
  if (!token.is_string() || !reads("bos_token")) return "";
  return token.get_ref<const std::string&>();
}

Rendering Template::render(std::span<const Turn> turns, bool opens_reply,
                           const TemplateInputs& inputs) const {
  const jinja::Limits limits = inputs.are_samples ? jinja::Limits{} : limits_for(turns, inputs);
  std::optional<std::string> first_error;
  for (MessageShape shape = shape_;;) {
    try {
      return render_as(shape, turns, opens_reply, inputs, limits);
    } catch (const jinja::Error& error) {
      if (!first_error) first_error = error.what();
    }
    // Some templates expect a content beside each call, and some its arguments as a string.
    if (shape.arguments_as_text || std::ranges::none_of(turns, has_calls_or_no_content))
      fail("the model's chat template fails on this chat: {}", *first_error);
    shape.arguments_as_text = std::exchange(shape.empty_content, true);
  }
}

Rendering Template::render_as(const MessageShape& shape, std::span<const Turn> turns,
                              bool opens_reply, const TemplateInputs& inputs,
                              const jinja::Limits& limits) const {
  using jinja::Value;
  jinja::Heap heap(limits, inputs.admit);
  MessageValues messages(heap, shape);
  jinja::Dict& variables = jinja::from_json(heap, special_tokens_, Origin::source).dict();
  variables.set(heap, "strftime_now", jinja::make_strftime_now(heap, inputs.now));
  variables.set(heap, "add_generation_prompt", Value(opens_reply));
  variables.set(heap, "documents", Value::none());
  if (inputs.arguments != nullptr) {
    const Value arguments = jinja::from_json(heap, *inputs.arguments, Origin::outside);
    for (const auto& [name, value] : arguments.dict().entries()) variables.set(heap, name, value);
  }
  variables.set(heap, "messages", messages.list_of(turns));
  variables.set(heap, "tools", Value::none());
  if (inputs.tools != nullptr) {
    variables.set(heap, inputs.tools_variable,
                  jinja::from_json(heap, *inputs.tools, Origin::outside));
  }
  return jinja::render(heap, root_, variables);
}

// Empty if the template refuses it.
Rendering Template::render_sample(std::initializer_list<Turn> turns) const {
  try {
    return render_as(shape_, turns, false, {}, {});
  } catch (const jinja::Error&) {
    return {};
  }
}

// A template may take a message's content as a string, as a list of parts, or as either. One that
// takes neither sample may want further keys in each part.
void Template::find_content_shape() {
  const bool takes_string = MarkPlace(render_sample({kMarkedUser})).found();
  shape_.content_parts = true;
  const bool takes_list = MarkPlace(render_sample({kMarkedUser})).intact();
  shape_.content_parts = takes_list && !takes_string;
  if (takes_list || !takes_string) shape_.least_given_parts = takes_string ? 2 : 1;
}

// It is what stands between a reply and the next message, less what closes a reply.
void Template::find_user_opening() {
  const Rendering closed = render_sample({kSampleUser, kMarkedReply});
  const Rendering followed =
      render_sample({kSampleUser, kMarkedReply, {"user", "Hello", kSystemOrigin}});
  const size_t start = MarkPlace(followed).end;
  const size_t end = std::ranges::find(followed.origins, kSystemOrigin) - followed.origins.begin();
  if (start == 0 || start > end) return;
  const std::string_view between = std::string_view(followed.text).substr(start, end - start);
  const std::string_view closing = std::string_view(closed.text).substr(MarkPlace(closed).end);
  size_t bytes = common_prefix_bytes(between, closing);
  // What ends the whole text may start as the opening does.
  if (bytes < closing.size()) bytes = between.substr(0, bytes).find_last_of(">]\n") + 1;
  reply_closing_ = between.substr(0, bytes);
  user_opening_ = between.substr(bytes);
}

// It is what a second picture adds.
void Template::find_picture_placeholder() {
  Message message;
  const auto render_one_more = [&] {
    message.images.add(thimble_image{}, 0, false);
    return render_sample({{.role = "user", .marked = true, .message = &message}}).text;
  };
  const std::string one = render_one_more();
  const std::string two = render_one_more();
  if (two.size() > one.size())
    picture_placeholder_ = two.substr(common_prefix_bytes(one, two), two.size() - one.size());
}

}  // namespace thimble::host::chat
