#include "tools/chat/rendered_chat.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/chat/jinja/string_functions.h"
#include "tools/chat/sample_calls.h"
#include "tools/host/failure.h"

namespace thimble::host::chat {
namespace {

void keep_bytes(Rendering& rendering, size_t first, size_t end) {
  rendering.text.erase(end).erase(0, first);
  rendering.origins.resize(end);
  rendering.origins.erase(rendering.origins.begin(), rendering.origins.begin() + first);
}

// The calls that these first turns answer, as far as the results tell.
std::vector<SampleCalls::Call> answered_calls(std::span<const Turn> turns, const ToolUse* tools) {
  const auto text_or = [](const Json& given, std::string_view otherwise) {
    return given.is_string() ? std::string_view(given.get_ref<const std::string&>()) : otherwise;
  };
  const std::string_view likely_name =
      tools != nullptr && tools->list.size() == 1
          ? text_or(member(member(tools->list[0], "function"), "name"), "")
          : "tool";
  std::vector<SampleCalls::Call> calls;
  for (const Turn& turn : turns) {
    if (turn.role != "tool") break;
    calls.push_back({text_or(member(*turn.object(), "tool_call_id"), ""),
                     text_or(member(*turn.object(), "name"), likely_name)});
  }
  return calls;
}

}  // namespace

RenderedChat::RenderedChat(const Template& source, const Conversation& chat,
                           const ToolFormat& format)
    : template_(source),
      chat_(chat),
      list_(chat, format, !source.refuses_system()),
      inputs_{.arguments = chat.arguments,
              .now = std::time(nullptr),
              .admit = [this](uint64_t bytes) { admit(bytes); }},
      turns_(list_.turns()) {
  using enum ToolFormat::Listing;
  if (format.listing == xml_tools_variable) inputs_.tools_variable = "xml_tools";
  const bool offers = chat.verbatim ? chat.tools != nullptr : chat.may_call();
  if (offers && (format.listing == tools_variable || format.listing == xml_tools_variable))
    inputs_.tools = &chat.tools->list;
  place_pictures();
  mark_last_turn();
  if (chat.follows_reply) {
    chat.lists_tools() ? render_as_new_chat() : render_after_reply();
  } else {
    const std::string opening = render_pinned_opening();
    rendering_ = render(turns_);
    layout_.pinned_bytes = common_prefix_bytes(opening, rendering_.text);
  }
  if (chat.ending == Ending::continued_message) cut_at_continued_message();
  if (chat.rest.read != nullptr && !MarkPlace(rendering_).intact())
    fail("the model's chat template rewrites this prompt, so it cannot stream; use --messages");
}

void RenderedChat::admit(uint64_t bytes) const {
  if (chat_.admit) chat_.admit(list_.held_bytes() + bytes);
}

void RenderedChat::place_pictures() {
  for (const Message& message : chat_.messages) {
    for (const thimble_image& picture : message.images.all()) layout_.pictures.push_back(&picture);
  }
  layout_.picture_placeholder = template_.picture_placeholder();
  if (!layout_.pictures.empty() && layout_.picture_placeholder.empty())
    fail("the model's chat template has no place for a picture");
}

void RenderedChat::mark_last_turn() {
  Turn& last = turns_.back();
  last.marked = chat_.ending == Ending::continued_message || chat_.rest.read != nullptr;
  if (chat_.rest.read == nullptr) return;
  const size_t head_bytes = last.text.size() - std::min(last.text.size(), kHeldTailBytes);
  layout_.marked_text = {last.text.data() + head_bytes, last.text.size() - head_bytes,
                         chat_.rest.read, chat_.rest.context};
  last.text = last.text.substr(0, head_bytes);
}

Rendering RenderedChat::render(std::span<const Turn> turns) const {
  return template_.render(turns, chat_.ending == Ending::reply_opening, inputs_);
}

// A model knows tools only from the opening of a chat, so for new ones the chat opens again.
void RenderedChat::render_as_new_chat() {
  const Rendering chat = render(turns_);
  const std::string_view start = template_.sequence_start();
  const size_t first = chat.text.starts_with(start) ? start.size() : 0;
  append(template_.reply_closing());
  rendering_.text.append(chat.text, first);
  rendering_.origins.insert(rendering_.origins.end(), chat.origins.begin() + first,
                            chat.origins.end());
}

// A template renders only whole chats. So a short one stands for all that the session holds, and
// what follows its reply is new. That takes the same time and memory however long the chat is.
void RenderedChat::render_after_reply() {
  std::vector<SampleCalls::Call> answered = answered_calls(turns_, chat_.tools);
  size_t reply_end = 0;
  if (answered.empty() || !list_.template_writes_calls()) {
    reply_end = render_after({"assistant", "Hello", kReplyOrigin});
  } else {
    const CallSyntax& syntax = list_.format().syntax;
    if (!syntax.takes_several()) answered.resize(1);
    const SampleCalls calls(answered);
    render_after(calls.turn());
    // The template may name the calls again beside their results, but not their arguments.
    size_t value = std::ranges::find(rendering_.origins, kReplyOrigin) - rendering_.origins.begin();
    for (size_t call = 0; call < answered.size() && value != std::string::npos; ++call)
      value = rendering_.text.find(kSampleValue, value + (call > 0 ? 1 : 0));
    reply_end = syntax.end_of_calls(rendering_.text, value);
  }
  if (reply_end == 0 || reply_end == std::string::npos)
    fail("the model's chat template shows no replies, so it takes only one turn");
  keep_bytes(rendering_, reply_end, rendering_.text.size());
}

// Returns the end of the last byte that came from the reply.
size_t RenderedChat::render_after(const Turn& reply) {
  turns_.insert(turns_.begin(), {{"user", "Hello"}, reply});
  if (const Message* system = chat_.earlier_system) {
    turns_.insert(turns_.begin(), {system->role_name(), system->text, kSystemOrigin});
    rendering_ = render(turns_);
    turns_.erase(turns_.begin());
  }
  // Some templates move the system's text to the latest turn, but the session has it already.
  if (end_of(rendering_, kSystemOrigin) >= end_of(rendering_, kReplyOrigin))
    rendering_ = render(turns_);
  return end_of(rendering_, kReplyOrigin);
}

// As in transformers, a template that trims messages trims this one too.
void RenderedChat::cut_at_continued_message() {
  const MarkPlace mark(rendering_);
  if (!mark.found())
    fail("the model's chat template leaves out the message that is to be continued");
  const std::string_view kept = std::string_view(rendering_.text).substr(0, mark.first);
  keep_bytes(rendering_, 0, (mark.trimmed() ? jinja::without_trailing_space(kept) : kept).size());
}

// All that comes before the user's first turn, whatever is said in that.
std::string RenderedChat::render_pinned_opening() const {
  std::vector<Turn> sample(turns_.begin(), std::ranges::find_if(turns_, [](const Turn& turn) {
                             return turn.origin != kSystemOrigin;
                           }));
  sample.push_back({.role = "user", .marked = true});
  Rendering rendering;
  try {
    rendering = render(sample);
  } catch (const Failure&) {
    return "";  // If the chat itself is at fault, rendering that will say so.
  }
  const MarkPlace mark(rendering);
  std::string opening = std::move(rendering.text.erase(mark.found() ? mark.first : 0));
  if (opening.ends_with(template_.user_opening()))
    opening.resize(opening.size() - template_.user_opening().size());
  // A space would become part of the user's first token.
  return opening.erase(opening.find_last_not_of(' ') + 1);
}

RenderedChat::Reasoning RenderedChat::reasoning() const {
  const auto [opening, closing] = template_.reasoning_tags();
  const auto& origins = rendering_.origins;
  const auto last_said = std::find_if(origins.rbegin(), origins.rend(), [](Origin origin) {
    return origin != Origin::source && origin != kContinuedOrigin;
  });
  const std::string_view own = jinja::without_trailing_space(
      std::string_view(rendering_.text).substr(origins.rend() - last_said));
  if (end_of(rendering_, kContinuedOrigin) == 0) {
    if (own.ends_with(opening)) return Reasoning::open;
    return own.ends_with(closing) ? Reasoning::closed : Reasoning::unopened;
  }
  const size_t opened = own.rfind(opening);
  const bool open = opened != own.npos && own.find(closing, opened) == own.npos;
  return open ? Reasoning::open : Reasoning::closed;
}

void RenderedChat::append(std::string_view template_text) {
  chat::append(rendering_, template_text, Origin::source);
}

Prompt RenderedChat::to_prompt() && {
  if (chat_.admit) {
    // The text is copied to fit, and the parts' vector doubles as it grows.
    size_t parts = 1 + 2 * layout_.pictures.size();
    for (size_t at = 1; at < rendering_.origins.size(); ++at)
      parts += rendering_.origins[at] != rendering_.origins[at - 1] ? 1 : 0;
    admit(3 * uint64_t{rendering_.text.capacity()} + 3 * parts * sizeof(thimble_prompt_part));
  }
  return {std::move(rendering_), layout_};
}

}  // namespace thimble::host::chat
