#include "runtime/session/driver.h"

#include <algorithm>
#include <new>

#include "runtime/compute/paged_tables.h"
#include "runtime/models/vision/pixels.h"

namespace thimble::session {
namespace {

// What is wanted of a pass, beside the logits that a reply is sampled from.
struct Request {
  float* logits = nullptr;
  bool flush = false;                 // The stream's last token is computed too.
  bool last_logits = false;           // Logits are wanted for that one...
  uint64_t logits_from = UINT64_MAX;  // ...or for each from this position on.
  bool of_frames = false;
};

Sequence schedule(Session& session, const Request& request, uint32_t most_tokens) {
  Stream& stream = session.stream();
  const bool decoding = session.generation().active();
  Sequence sequence = stream.schedule(most_tokens, request.flush || decoding);
  sequence.of_frames = request.of_frames;
  uint64_t count = sequence.tokens.size();
  if (!kLlamaOnly) {
    const Decoder& decoder = session.context().decoder;
    count = std::min(count, decoder.step_limit_tokens(stream.position(), request.logits_from));
    sequence.tokens = sequence.tokens.first(static_cast<size_t>(count));
  }
  const uint64_t end = stream.position() + count;
  if (end > request.logits_from)
    sequence.logit_rows = static_cast<uint32_t>(std::min(count, end - request.logits_from));
  // Only a flush ever empties the queue.
  if ((decoding || request.last_logits) && count > 0 && count == stream.queue().count())
    sequence.logit_rows = 1;
  return sequence;
}

// Returns each session's part in a pass.
std::span<Sequence> schedule_pass(std::span<thimble_session* const> sessions,
                                  const Request& request) {
  Context& context = unwrap(sessions[0]).context();
  const std::span sequences(context.sequences, sessions.size());
  // A token is set aside for each, so that a long prompt holds up no reply.
  uint32_t spare_tokens = context.settings.batch_tokens - static_cast<uint32_t>(sessions.size());
  kv::Capacity growth;
  for (size_t i = 0; i < sessions.size(); ++i) {
    Session& session = unwrap(sessions[i]);
    new (&sequences[i]) Sequence(schedule(session, request, spare_tokens + 1));
    const auto tokens = static_cast<uint32_t>(sequences[i].tokens.size());
    spare_tokens = spare_tokens + 1 - tokens;
    growth = growth + session.cache().most_growth(tokens);
  }
  if (growth.pages + growth.chunks > 0) context.store->make_room(growth);
  return sequences;
}

// It fails only if a paged table could not be read. All of the sessions then lose their work, and
// those with tokens in the pass are reset, since their states lack those rows.
Status run_pass(std::span<thimble_session* const> sessions, std::span<Sequence> sequences,
                float* logits, Rows held = {}) {
  Context& context = unwrap(sessions[0]).context();
  context.decoder.forward(sequences, logits, held);
  PagedTables* const tables = context.engine.tables;
  const Status status = !kLlamaOnly && tables != nullptr ? tables->take_failure() : Status{};
  if (!status.ok()) context.speculation.end_chains();
  for (size_t i = 0; i < sessions.size(); ++i) {
    Session& session = unwrap(sessions[i]);
    const bool spoiled = !status.ok() && !sequences[i].tokens.empty();
    if (spoiled) session.stream().distrust();  // Or the commit could leave a prefix to share.
    session.stream().commit(sequences[i]);
    if (!status.ok()) session.drop_work();
    if (spoiled) session.reset();
  }
  return status;
}

// After a pass that was to flush the stream, and that gave it this many rows of logits.
Status check_output(Stream& stream, bool computed_any, const float* logits, uint32_t rows) {
  if (!computed_any && stream.queue().is_drained())
    return {Code::invalid_argument, "the prompt is empty"};
  const Context& context = stream.context();
  for (uint32_t row = 0; row < rows; ++row, logits += context.vocabulary()) {
    if (!context.engine.kernels.all_finite(logits, context.vocabulary()))
      return {Code::not_finite, "the model's logits are not finite: its weights are faulty"};
  }
  return {};
}

// Samples the reply's next token and queues it. There are logits once the prompt has been computed.
Status decode(Session& session, bool computed_any, float* logits) {
  Stream& stream = session.stream();
  const Context& context = session.context();
  Status status = check_output(stream, computed_any, logits, logits != nullptr ? 1 : 0);
  if (status.ok() && logits != nullptr) {
    const Timed timed(context.engine.profile, Operation::sample);
    status = session.generation().sample({logits, context.vocabulary()}, stream.recent(),
                                         context.engine.kernels, session.event);
  }
  if (session.event.token != THIMBLE_NO_TOKEN) {
    stream.queue().push_reply(session.event.token);
    ++stream.stats.generated_tokens;
  }
  if (!status.ok()) session.generation().end(THIMBLE_FINISH_NONE, session.event);
  context.speculation.follow(session);
  if (session.generation().active()) return status;
  stream.keep_answer();
  stream.end_fork();
  return status;
}

// Gives a token to each session whose pending one was a draft. False if none's was.
bool hand_out_drafts(std::span<thimble_session* const> sessions, Status& failure) {
  bool any = false;
  for (thimble_session* handle : sessions) {
    Session& session = unwrap(handle);
    float* logits = session.context().speculation.accept(session);
    if (logits == nullptr) continue;
    any = true;
    if (const Status status = decode(session, true, logits); !status.ok()) failure = status;
  }
  return any;
}

void step_by_pass(std::span<thimble_session* const> sessions, Status& failure) {
  Context& context = unwrap(sessions[0]).context();
  Speculation& speculation = context.speculation;
  speculation.end_chains();
  const std::span sequences = schedule_pass(sessions, {});
  const bool drafted = speculation.add_drafts(sessions, sequences);
  float* logits = drafted ? speculation.logits() : context.logits;
  failure = run_pass(sessions, sequences, logits, drafted ? speculation.held() : Rows{});
  if (!failure.ok()) return;

  for (size_t i = 0; i < sessions.size(); ++i) {
    Session& session = unwrap(sessions[i]);
    const Sequence& sequence = sequences[i];
    session.event.evicted_slots = session.stream().take_evictions();
    if (!session.generation().active()) continue;
    const Status status =
        decode(session, !sequence.tokens.empty(), sequence.logit_rows > 0 ? logits : nullptr);
    if (!status.ok()) failure = status;
    logits += size_t{sequence.logit_rows} * context.vocabulary();
  }
}

// Runs passes until nothing is left to compute. A cancel stops only the encoding of a picture.
Status prefill(Session& session, Request request) {
  Stream& stream = session.stream();
  thimble_session* const handle = wrap(&session);
  request.flush = true;
  stream.unpark();
  Status status;
  do {
    Sequence& sequence = schedule_pass({&handle, 1}, request)[0];
    THIMBLE_TRY(run_pass({&handle, 1}, {&sequence, 1}, request.logits));
    status = check_output(stream, !sequence.tokens.empty(), request.logits, sequence.logit_rows);
    if (status.ok() && sequence.tokens.empty() && stream.cancelled != 0)
      status = {Code::wrong_state, "the prompt was cancelled"};
    request.logits += size_t{sequence.logit_rows} * session.context().vocabulary();
    // A refresh of the scores replays tokens whose logits have been given already.
    request.logits_from = std::max(request.logits_from, stream.position());
  } while (status.ok() && !stream.queue().is_drained());
  session.drop_work();
  return status;
}

}  // namespace

Status step(std::span<thimble_session* const> sessions) {
  for (thimble_session* handle : sessions) {
    Session& session = unwrap(handle);
    session.event = {.token = THIMBLE_NO_TOKEN, .text = ""};
    if (session.stream().cancelled.exchange(0, std::memory_order_relaxed) == 0) continue;
    session.context().speculation.end_chain(session);
    session.drop_work();
  }
  Status failure;
  if (!hand_out_drafts(sessions, failure)) step_by_pass(sessions, failure);
  for (thimble_session* handle : sessions) unwrap(handle).event.state = unwrap(handle).state();
  return failure;
}

Status predict(Session& session, float* logits) {
  if (session.generation().active())
    return {Code::wrong_state, "a reply has been asked for already"};
  if (session.check_idle().ok()) {
    prompt::TokenQueue& queue = session.stream().queue();
    if (queue.pending_tokens() == 0) return {Code::wrong_state, "there is no prompt to compute"};
    queue.resume();
  }
  return prefill(session, {.logits = logits, .last_logits = true});
}

Status evaluate(Session& session, std::span<const uint32_t> tokens, float* logits) {
  Stream& stream = session.stream();
  THIMBLE_TRY(session.cache().is_forked() ? session.check_idle()
                                          : session.check_ready_for_prompt());
  if (tokens.empty()) {
    stream.unpark();
    return {};
  }
  const uint64_t first = stream.position() + stream.queue().pending_tokens();
  THIMBLE_TRY(session.prompt().append_tokens(tokens, false));
  return prefill(session,
                 {.logits = logits, .logits_from = logits != nullptr ? first : UINT64_MAX});
}

Result<thimble_frame_report> watch(Session& session, const thimble_frame& frame) {
  THIMBLE_TRY(session.context().require_encoder());
  THIMBLE_TRY(vision::check_image(frame.image));
  THIMBLE_TRY(session.check_idle());
  const Result<thimble_frame_report> report = session.frames().begin(frame);
  if (!report.ok() || report->frame == THIMBLE_NO_FRAME) return report;
  THIMBLE_TRY(prefill(session, {.of_frames = true}));
  return session.frames().finish(*report);
}

}  // namespace thimble::session
