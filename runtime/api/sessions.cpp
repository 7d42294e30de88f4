// The part of the C API that works on sessions.
#include "runtime/api/calls.h"
#include "runtime/prompt/preparer.h"
#include "runtime/session/driver.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

Status require_messages(const thimble_message* messages, size_t count) {
  THIMBLE_TRY(require_array(messages, count));
  for (const thimble_message& message : std::span(messages, count)) {
    THIMBLE_TRY(require_text(&message.text));
    THIMBLE_TRY(require_array(message.images, message.image_count));
  }
  return {};
}

Status require_parts(const thimble_prompt_part* parts, uint64_t count) {
  if (count == 0) return {};
  if (!prompt::kTakesParts) return {Code::unsupported, "this build takes no parts"};
  THIMBLE_TRY(require(parts));
  for (const thimble_prompt_part& part : std::span(parts, static_cast<size_t>(count)))
    THIMBLE_TRY(part.kind == THIMBLE_PART_IMAGE ? require(part.image) : require_text(&part.text));
  return {};
}

Status require_whole(const thimble_prompt& prompt) {
  THIMBLE_TRY(require_messages(prompt.messages, prompt.message_count));
  THIMBLE_TRY(require_array(prompt.tokens, prompt.token_count));
  THIMBLE_TRY(require_parts(prompt.parts, prompt.part_count));
  const std::array given = {prompt.message_count > 0, prompt.text != nullptr,
                            prompt.token_count > 0, prompt.part_count > 0};
  if (std::ranges::count(given, true) != 1)
    return {Code::invalid_argument, "a whole prompt needs one of messages, text, tokens and parts"};
  if (prompt.reuse < THIMBLE_REUSE_DEFAULT || prompt.reuse > THIMBLE_REUSE_CHEAP)
    return {Code::invalid_argument, "there is no such kind of reuse"};
  const auto require_in_memory = [](const thimble_text& text) -> Status {
    if (text.read == nullptr) return require_text(&text);
    return {Code::invalid_argument, "a whole prompt's text cannot have a read function"};
  };
  for (const thimble_message& message : std::span(prompt.messages, prompt.message_count))
    THIMBLE_TRY(require_in_memory(message.text));
  for (const thimble_prompt_part& part : prompt::parts_of(prompt))
    THIMBLE_TRY(require_in_memory(part.text));
  return prompt.text != nullptr ? require_in_memory(*prompt.text) : Status{};
}

Status require_batch(std::span<thimble_session* const> sessions) {
  for (size_t i = 0; i < sessions.size(); ++i) {
    THIMBLE_TRY(require(sessions[i]));
    if (&unwrap(sessions[i]).context() != &unwrap(sessions[0]).context()) {
      return {Code::invalid_argument, "the sessions of a batch belong to different runtimes"};
    }
    THIMBLE_TRY(require_open(sessions[i]));
    if (std::ranges::count(sessions.first(i), sessions[i]) > 0) {
      return {Code::invalid_argument, "a session is in the batch twice"};
    }
  }
  return {};
}

// Gives out the ids of the prompt that `start` puts in the queue.
Status visit_ids(Session& session, void (*visit)(void*, const uint32_t*, size_t), void* context,
                 const auto& start) {
  THIMBLE_TRY(require(visit));
  prompt::TokenQueue& queue = session.stream().queue();
  if (!queue.prompt_read() || queue.patches() > 0) return session::kBusy;
  THIMBLE_TRY(start(queue));
  for (std::array<uint32_t, 64> tokens{}; !queue.prompt_read();) {
    if (const uint32_t count = queue.read_prompt(tokens, true); count > 0)
      visit(context, tokens.data(), count);
  }
  return {};
}

}  // namespace

thimble_status thimble_session_open(thimble_runtime* runtime, thimble_session** session) {
  return call_on(runtime, [&](Runtime& own) -> Status {
    THIMBLE_TRY(require(session));
    const Result<Session*> opened = Session::open_one(own.sessions());
    *session = wrap(*opened);
    return opened.status();
  });
}

void thimble_session_close(thimble_session* session) {
  call_quietly(session, [](Session& own) { own.close(); });
}

void thimble_session_reset(thimble_session* session) {
  call_quietly(session, [](Session& own) { own.reset(); });
}

thimble_status thimble_tokenize(thimble_session* session, const thimble_text* text,
                                void (*visit)(void* context, const uint32_t* tokens, size_t count),
                                void* context) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_text(text));
    return visit_ids(own, visit, context, [text](prompt::TokenQueue& queue) {
      queue.reader().start_text(*text, prompt::TextPlace::alone);
      return Status{};
    });
  });
}

thimble_status thimble_tokenize_prompt(thimble_session* session, const thimble_prompt* prompt,
                                       void (*visit)(void* context, const uint32_t* tokens,
                                                     size_t count),
                                       void* context) {
  return call_on(session, [&](Session& own) -> Status {
    const Result<thimble_prompt> whole = read_struct(prompt);
    THIMBLE_TRY(whole.status());
    THIMBLE_TRY(require_whole(*whole));
    if (prompt::has_images({whole->messages, whole->message_count}, prompt::parts_of(*whole)))
      return {Code::invalid_argument, "an image has no token ids"};
    return visit_ids(own, visit, context,
                     [&](prompt::TokenQueue& queue) { return queue.start_whole(*whole); });
  });
}

thimble_status thimble_prepare_prompt(const thimble_runtime* runtime, thimble_prompt* prompt,
                                      void* (*allocate)(void* context, size_t bytes), void* context,
                                      uint64_t* tokens) {
  return call([&]() -> Status {
    if (kLlamaOnly) return {Code::unsupported, "this build prepares no prompts"};
    THIMBLE_TRY(require(runtime, prompt, allocate));
    THIMBLE_TRY(require_sized(prompt));
    thimble_prompt whole = *read_struct(prompt);
    whole.prepared = nullptr;
    THIMBLE_TRY(require_whole(whole));
    const session::Context& shared = unwrap(runtime).context();
    THIMBLE_TRY(
        shared.admit_images({whole.messages, whole.message_count}, prompt::parts_of(whole)));
    prompt::Preparer preparer(shared.model.model(), allocate, context);
    if (whole.token_count == 0) {
      const Result<const prompt::PreparedPrompt*> prepared =
          preparer.prepare(whole, shared.image_calls);
      THIMBLE_TRY(prepared.status());
      whole.prepared = reinterpret_cast<const thimble_prepared*>(*prepared);
    }
    if (tokens != nullptr) *tokens = whole.token_count + preparer.tokens();
    return write_struct(whole, prompt);
  });
}

thimble_status thimble_prompt_chat(thimble_session* session, const thimble_message* messages,
                                   size_t count) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_messages(messages, count));
    THIMBLE_TRY(own.check_ready_for_prompt());
    return own.prompt().append_chat({messages, count});
  });
}

thimble_status thimble_prompt_parts(thimble_session* session, const thimble_prompt_part* parts,
                                    size_t count) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_parts(parts, count));
    THIMBLE_TRY(own.check_ready_for_prompt());
    return own.prompt().append_parts({parts, count});
  });
}

thimble_status thimble_prompt_text(thimble_session* session, const thimble_text* text) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_text(text));
    THIMBLE_TRY(own.check_ready_for_prompt());
    own.prompt().append_text(*text);
    return {};
  });
}

thimble_status thimble_prompt_tokens(thimble_session* session, const uint32_t* tokens,
                                     size_t count) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_array(tokens, count));
    THIMBLE_TRY(own.check_ready_for_prompt());
    return own.prompt().append_tokens({tokens, count}, true);
  });
}

thimble_status thimble_prompt_question_tokens(thimble_session* session, const uint32_t* tokens,
                                              size_t count, int32_t view) {
  return call_on(session, [&](Session& own) -> Status {
    if (kLlamaOnly) return {Code::unsupported, "this build takes only questions about frames"};
    THIMBLE_TRY(require_array(tokens, count));
    if (view != THIMBLE_QUESTION_AFTER_SEQUENCE && view != THIMBLE_QUESTION_ALONE)
      return {Code::invalid_argument, "there is no such view for a question"};
    THIMBLE_TRY(own.check_idle());
    return own.prompt().ask({tokens, count}, view == THIMBLE_QUESTION_ALONE
                                                 ? kv::ForkView::isolated
                                                 : kv::ForkView::sequence);
  });
}

thimble_status thimble_prompt_whole(thimble_session* session, const thimble_prompt* prompt,
                                    uint64_t* reused_tokens) {
  return call_on(session, [&](Session& own) -> Status {
    const Result<thimble_prompt> whole = read_struct(prompt);
    THIMBLE_TRY(whole.status());
    THIMBLE_TRY(require_whole(*whole));
    THIMBLE_TRY(own.check_ready_for_prompt());
    const Result<uint64_t> reused = own.prompt().replace(*whole);
    if (reused_tokens != nullptr) *reused_tokens = *reused;
    return reused.status();
  });
}

thimble_status thimble_undo(thimble_session* session) {
  return call_on(session, [](Session& own) -> Status {
    THIMBLE_TRY(own.check_ready_for_prompt());
    return own.prompt().undo();
  });
}

thimble_status thimble_generate(thimble_session* session, const thimble_sampling* sampling) {
  return call_on(session, [&](Session& own) -> Status {
    const Result<thimble_sampling> whole = read_struct(sampling);
    THIMBLE_TRY(whole.status());
    return own.generate(*whole);
  });
}

thimble_status thimble_step(thimble_session* session, thimble_event* event) {
  return thimble_step_batch(&session, 1, event);
}

thimble_status thimble_step_batch(thimble_session* const* sessions, size_t count,
                                  thimble_event* events) {
  if (count == 0) return call([] { return Status{}; });
  thimble_session* first = sessions != nullptr ? sessions[0] : nullptr;
  return call_locked(first, [&](const Session& /*own*/) -> Status {
    THIMBLE_TRY(require_sized(events));
    THIMBLE_TRY(require_batch({sessions, count}));
    const Status status = session::step({sessions, count});

    // The first event's size is the stride of the caller's array.
    const uint32_t stride = events->struct_size;
    for (size_t i = 0; i < count; ++i) {
      auto* event = reinterpret_cast<thimble_event*>(reinterpret_cast<char*>(events) + i * stride);
      event->struct_size = stride;
      THIMBLE_TRY(write_struct(unwrap(sessions[i]).event, event));
    }
    return status;
  });
}

void thimble_cancel(thimble_session* session) {
  if (session != nullptr) unwrap(session).stream().cancelled.store(1, std::memory_order_relaxed);
}

thimble_status thimble_evaluate(thimble_session* session, const uint32_t* tokens, size_t count,
                                float* logits) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_array(tokens, count));
    return session::evaluate(own, {tokens, count}, logits);
  });
}

thimble_status thimble_predict(thimble_session* session, float* logits) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(logits));
    return session::predict(own, logits);
  });
}

thimble_status thimble_session_statistics(const thimble_session* session,
                                          thimble_session_stats* stats) {
  return call_locked(session,
                     [&](const Session& own) { return write_struct(own.statistics(), stats); });
}
