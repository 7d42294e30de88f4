#include "tools/python/native/turn.h"

#include <algorithm>
#include <utility>

#include "tools/cli/common/session_file.h"
#include "tools/host/console.h"
#include "tools/host/stopwatch.h"
#include "tools/python/native/flags.h"

namespace thimble::host::python {

thimble_image GivenPicture::borrow(PictureLoader& loader, bool on_demand) {
  if (channels == 0 && on_demand) {
    return bytes.empty() ? loader.add_file(path)
                         : loader.add_encoded(std::move(bytes), "the picture", pictures::admit_any);
  }
  if (channels == 0) {
    pictures::Picture decoded = bytes.empty() ? pictures::read_picture(path)
                                              : pictures::decode_picture(bytes, "the picture");
    *this = {{}, std::move(decoded.rgb), decoded.width, decoded.height, 3};
  }
  pictures::check_size(width, height);
  if (channels == 2 || channels > 4 || bytes.size() != uint64_t{width} * height * channels)
    fail(Exit::usage, "a picture needs 1, 3 or 4 bytes for each pixel");
  const int32_t color = channels == 3 ? THIMBLE_PIXELS_RGB : THIMBLE_PIXELS_RGBA;
  return {bytes.data(), width, height, channels == 1 ? THIMBLE_PIXELS_GREY : color};
}

uint32_t ToolListings::latest_before(uint64_t position) {
  std::erase_if(listings_, [position](const Listing& one) { return one.position >= position; });
  return listings_.empty() ? 0 : listings_.back().tools;
}

void Turn::start(Model& model, const chat::Composer& composer, const ReplyOptions& defaults,
                 ToolListings& listings) {
  before_ = model.session_stats();
  parse_flags(composer, defaults);
  if (request_.kind == Request::Kind::chat) {
    compose_chat(model, composer, listings);
  } else {
    refuse_empty(request_.body, "the prompt");
    composed_.reply = composer.raw_reply(template_options_.shows_special_tokens);
  }
  hold_reply(model, composer);
  assembler_.emplace(composed_.reply.splitter);
  const thimble_sampling sampling = composed_.reply.apply_to(sampling_.sampling());
  reply_.seed = sampling.seed;

  model.check_pinned(queue_prompt(model.session()));
  const api::Status status =
      sampling.max_tokens > 0 ? model.session().generate(sampling) : api::Status{};
  if (api::ok(status)) return;
  model.abandon_work();
  forget_message(model);
  fail(Exit::usage, "{}", status.reason);
}

void Turn::parse_flags(const chat::Composer& composer, const ReplyOptions& defaults) {
  sampling_ = defaults;
  ModelOptions unused;  // Its schema and drafts were settled when the model was loaded.
  const Flags flags(std::move(request_.flags), [&](CommandLine& line) {
    sampling_.declare(line, unused);
    template_options_.declare(line);
    template_options_.declare_special(line);
  });
  template_options_.check_against(composer);
}

void Turn::compose_chat(Model& model, const chat::Composer& composer, ToolListings& listings) {
  composer.require_chat("use complete() to continue a text");
  if (const std::string excess = find_excess(request_.body, {.nesting = 128, .values = 1 << 22});
      !excess.empty())
    fail("the chat has {}", excess);
  body_ = parse_json(std::exchange(request_.body, {}), "the chat");
  tools_.list = chat::read_tool_list(member(body_, "tools"));
  tools_.parallel = member(body_, "parallel_calls") != false;
  chat::read_tool_choice(member(body_, "tool_choice"), tools_);

  messages_ = chat::parse_messages(member(body_, "messages"), {request_.no_tiles, &pictures_});
  for (GivenPicture& picture : request_.pictures)
    messages_.back().images.add(picture.borrow(pictures_, true), 0, request_.no_tiles);
  if (std::ranges::any_of(messages_, [](const auto& one) { return !one.images.all().empty(); }))
    model.enable_images();

  const bool begun = before_.position > 0;
  if (!begun && messages_.front().is_result())
    fail(Exit::usage, "the chat is new, so it holds no call to answer");
  const Json& system = member(body_, "system");
  if (system.is_string())
    messages_.insert(messages_.begin(), {THIMBLE_ROLE_SYSTEM, system.get<std::string>()});
  const bool system_was_read = begun && system.is_string();
  const uint32_t tools = cli::hash_tools(tools_.list);
  const chat::Conversation conversation = {
      .messages = std::span(messages_).subspan(system_was_read ? 1 : 0),
      .follows_reply = begun,
      .earlier_system = system_was_read ? messages_.data() : nullptr,
      .tools = tools_.list.empty() ? nullptr : &tools_,
      .tools_are_listed = tools == listings.latest_before(before_.position),
      .arguments = &template_options_.arguments,
      .has_schema = !request_.schema.empty(),
      .shows_special_tokens = template_options_.shows_special_tokens};
  composed_ = composer.compose(conversation, model);
  if (conversation.lists_tools()) listings.add(before_.position, tools);
}

void Turn::hold_reply(Model& model, const chat::Composer& composer) {
  chat::ReplyStyle& style = composed_.reply;
  style.constraint = composer.compile(tools_, {request_.schema, !request_.lenient_schema},
                                      THIMBLE_MAX_SCHEMA_BYTES);
  sampling_.may_call = style.may_call();
  const uint32_t room_bytes = model.options().settings.schema_bytes;
  if (style.constraint && style.constraint->schema_bytes() > room_bytes) {
    fail(Exit::over_budget,
         "the schema and the tools need {0} bytes, and the model has room for {1}; load it with "
         "schema_bytes={0}",
         style.constraint->schema_bytes(), room_bytes);
  }
  if (room_bytes > 0) check(style.constrain(model.session()));
}

api::Status Turn::queue_prompt(api::Session& session) {
  if (request_.kind == Request::Kind::chat) return composed_.prompt.append_to(session);
  text_ = api::text(request_.body);
  if (request_.kind == Request::Kind::text) return session.prompt(text_);
  return request_.kind == Request::Kind::question
             ? session.ask(text_)
             : thimble_prompt_frame_question(session.get(), &text_);
}

void Turn::step(Model& model) {
  try {
    if (cancelled_) model.session().cancel();
    thimble_event event;
    const Stopwatch stopwatch;
    check(model.session().step(event));
    pictures_.check();
    record(event, stopwatch.seconds());
    if (event.state == THIMBLE_STATE_IDLE) finish(model, event.finish);
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    done_ = true;
    // Not abandon_work(), which would throw a second failure.
    model.session().cancel();
    thimble_event last;
    std::ignore = model.session().step(last);
    forget_message(model);
  }
}

void Turn::record(const thimble_event& event, double seconds) {
  (reply_.tokens.empty() ? reply_.prefill_seconds : reply_.decode_seconds) += seconds;
  reply_.evicted_slots += event.evicted_slots;
  if (reply_.tokens.empty()) reply_.prefill_evicted_slots = reply_.evicted_slots;
  if (event.token != THIMBLE_NO_TOKEN) reply_.tokens.push_back(event.token);
  const chat::ReplyDelta more = assembler_->push(event);
  reply_.text += more.answer;
  reply_.reasoning += more.reasoning;
  unread_.answer += more.answer;
  unread_.reasoning += more.reasoning;
}

void Turn::finish(Model& model, int32_t reason) {
  const thimble_session_stats after = model.session_stats();
  reply_.finish = reason;
  reply_.token_count = reply_.tokens.size();
  reply_.prompt_tokens = after.position - (after.generated_tokens - before_.generated_tokens);
  reply_.drafts = DraftCounts::between(before_, after);
  if (reason == THIMBLE_FINISH_CANCELLED && reply_.tokens.empty()) forget_message(model);
  if (request_.kind >= Request::Kind::question && reply_.prefill_evicted_slots > 0)
    note("The answer did not see the middle of so long a question; raise --question-tokens.");
  done_ = true;
}

// Half a message, or half a system prompt, would mislead every later reply.
void Turn::forget_message(Model& model) const {
  if (request_.kind != Request::Kind::chat) return;
  if (before_.position == 0) return model.session().reset();
  if (model.position() > before_.position && !api::ok(model.session().undo()))
    note("Part of a message that was stopped stays in the chat.");
}

chat::ReplyDelta Turn::take_unread() {
  if (failure_ && !has_unread()) std::rethrow_exception(failure_);
  return std::exchange(unread_, {});
}

Json Turn::report() const {
  if (failure_) std::rethrow_exception(failure_);
  Json calls = Json::array();
  for (const chat::ToolCall& call : assembler_->calls()) {
    if (call.whole) calls.push_back(chat::to_json(call));
  }
  Json report = {
      {"text", reply_.text},
      {"reasoning", reply_.reasoning},
      {"tokens", reply_.tokens},
      {"tool_calls", calls},
      {"finish", cli::finish_name(reply_)},
      {"seed", reply_.seed},
      {"prompt_tokens", reply_.prompt_tokens},
      {"evicted_slots", reply_.evicted_slots},
      {"prefill_seconds", reply_.prefill_seconds},
      {"decode_tokens_per_s", per_second(reply_.decoded_tokens(), reply_.decode_seconds)}};
  reply_.drafts.add_to(report);
  return report;
}

}  // namespace thimble::host::python
