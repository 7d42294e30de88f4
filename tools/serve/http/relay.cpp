#include "tools/serve/http/relay.h"

#include <algorithm>
#include <chrono>
#include <optional>

namespace thimble::host::serve {
namespace {

// How soon a client that has left is noticed.
constexpr std::chrono::milliseconds kPollInterval{50};

constexpr int kHungUpStatus = 499;

constexpr uint64_t kTextBytesPerChoice = 64;  // In a document it takes as much as this text.

ApiError client_left() {
  return {kHungUpStatus, "the client closed its side of the connection, so the work was stopped"};
}

}  // namespace

Relay::Relay(Request& request, const Model& model, Scheduler& scheduler, Exchange& exchange)
    : request_(request),
      model_(model),
      scheduler_(scheduler),
      exchange_(exchange),
      room_(request.reservation.memory()),
      writer_(Writer::of(request, model)) {}

void Relay::run() {
  try {
    do {
      relay_choice();
    } while (request_.next_choice());
    writer_->end(usage_);
  } catch (const ApiError& error) {
    if (!streaming_) throw;
    if (error.status() == kHungUpStatus) return;
    writer_->fail(error);
  }
  if (!streaming_) return exchange_.send(kJsonType, writer_->take_output());
  if (exchange_.write(writer_->take_output())) exchange_.end_stream();
}

void Relay::relay_choice() {
  std::optional<Job> job(std::in_place, request_, model_,
                         request_.closes_prompt() ? Prompted::once : Prompted::again_later);
  scheduler_.submit(job->lend());
  // No status is sent until it is known that the job has started.
  Progress progress = await_progress(*job);
  if (progress.error && !(request_.stream && progress.started)) throw ApiError(*progress.error);
  begin_choice();

  chat::ReplyAssembler assembler(request_.composed.reply.splitter);
  for (;; progress = await_progress(*job)) {
    if (progress.outcome) count(*progress.outcome, job->transcript);
    if (progress.over()) job.reset();  // Its memory goes to the writer.
    make_room(progress);
    writer_->add({assembler.push(progress.text, progress.calls, progress.over()), assembler.calls(),
                  progress.logprobs});
    if (progress.over()) break;
    flush();
  }
  if (progress.error) throw ApiError(*progress.error);
  writer_->end_choice(assembler.calls(), progress.outcome->cut, usage_);
  if (!request_.is_last_choice()) flush();
}

Progress Relay::await_progress(Job& job) const {
  while (!exchange_.hung_up()) {
    Progress progress = job.poll(kPollInterval);
    if (progress.started || progress.over()) return progress;
  }
  throw client_left();
}

void Relay::begin_choice() {
  if (request_.stream && !streaming_) {
    exchange_.add_header("X-Accel-Buffering", "no");  // Or nginx would hold the events back.
    exchange_.start_stream("text/event-stream");
    streaming_ = true;
  }
  if (writer_->kept_copies() == 0) kept_text_bytes_ = 0;
  kept_text_bytes_ += kTextBytesPerChoice + (request_.echoes_prompt ? request_.prompt_bytes : 0);
  make_room({});
  writer_->begin_choice();
}

void Relay::count(const Outcome& outcome, const Transcript& transcript) {
  if (request_.forbids_eviction && outcome.evicted_slots > 0) {
    throw ApiError(400, "the conversation outgrew the cache, and truncation is disabled",
                   "truncation", kTooLongCode);
  }
  if (request_.opens_prompt()) {
    usage_.prompt_tokens += outcome.prompt_tokens;
    usage_.cached_tokens += outcome.cached_tokens;
  }
  usage_.reply_tokens += outcome.reply_tokens;
  usage_.reasoning_tokens += transcript.reasoning_tokens();
  if (request_.closes_prompt()) usage_.evicted_slots += outcome.evicted_slots;
  usage_.drafts += outcome.drafts;
}

// Calls are kept in any case, by the assembler.
void Relay::make_room(const Progress& progress) {
  kept_text_bytes_ += progress.call_bytes();
  const uint64_t text_bytes = kept_text_bytes_ + progress.text_bytes();
  const uint32_t copies = writer_->kept_copies();
  if (copies > 0) kept_text_bytes_ = text_bytes;
  if (room_.grow_to(std::max(copies, 1U) * text_bytes)) return;
  if (room_.could_fit())
    throw ApiError(503, "other requests hold the memory that this reply needs; try again shortly");
  throw ApiError(413,
                 "the reply takes more than --request-memory; ask for fewer tokens, choices or "
                 "logprobs, or stream a chat");
}

void Relay::flush() {
  if (streaming_ && !exchange_.write(writer_->take_output())) throw client_left();
}

}  // namespace thimble::host::serve
