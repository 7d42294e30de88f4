// Sessions, and the calls that compute. A session is one sequence of tokens with its own KV cache,
// like a seq_id in llama.cpp. prompt.h and sampling.h queue work on it, and thimble_step does it.
#ifndef THIMBLE_SESSION_H
#define THIMBLE_SESSION_H

#include <stddef.h>
#include <stdint.h>

#include "thimble/runtime.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct thimble_session thimble_session;

// Opens an empty session. Its memory is already in the arena.
//
// Errors: LIMIT if all of the plan's sessions are open.
thimble_status thimble_session_open(thimble_runtime* runtime, thimble_session** session);

// Drops any queued work and closes the session. One from thimble_store_open goes back to the store,
// and any other is forgotten. A later open may return the same handle.
void thimble_session_close(thimble_session* session);

// Empties the session: its tokens, KV cache, pins, queued work, statistics and label. A schema from
// thimble_constrain stays, and so do tools.
void thimble_session_reset(thimble_session* session);

typedef enum thimble_state {
  THIMBLE_STATE_IDLE = 0,     // No work is queued.
  THIMBLE_STATE_READING = 1,  // Prefill: part of a prompt is still to be computed.
  THIMBLE_STATE_REPLYING = 2  // Decode: each step samples one token.
} thimble_state;

// Why the work ended.
typedef enum thimble_finish {
  THIMBLE_FINISH_NONE = 0,         // It has not ended, it failed, or no reply was asked for.
  THIMBLE_FINISH_STOP_TOKEN = 1,   // The model ended its turn, or a schema's value is complete.
  THIMBLE_FINISH_STOP_STRING = 2,  // The reply reached one of the stop strings.
  THIMBLE_FINISH_LENGTH = 3,       // The reply reached max_tokens.
  THIMBLE_FINISH_CANCELLED = 4,    // thimble_cancel was called.
  THIMBLE_FINISH_TOOL_CALLS = 5    // The reply made calls, and all of them are whole.
} thimble_finish;

#define THIMBLE_NO_TOKEN UINT32_MAX

// What one step added to a tool call; see tools.h. A call's first delta has `starts`, and its last
// has either `ends` or `cut`. One delta may be both first and last.
typedef struct thimble_call_delta {
  uint32_t index;    // Of the call in the reply.
  uint32_t tool;     // Of its tool in the list.
  const char* name;  // The tool's, terminated. It lasts as long as the session has these tools.
  // More of the arguments, in whole UTF-8 characters and not terminated. They are JSON, whatever
  // the model wrote.
  const char* arguments;
  size_t arguments_bytes;
  bool starts;
  bool ends;  // The arguments are now an object that fits the tool's schema.
  bool cut;   // The reply ended first, at max_tokens or by a cancel or an error. Do not run it.
} thimble_call_delta;

// What one step did.
typedef struct thimble_event {
  uint32_t struct_size;
  int32_t state;   // The thimble_state after the step. Step again unless it is idle.
  int32_t finish;  // A thimble_finish. Zero except on the step that ends the work.
  uint32_t token;  // The token that was sampled, or THIMBLE_NO_TOKEN. A stop token is not reported.
  // More of the reply, in whole UTF-8 characters and not terminated. It lasts until the session's
  // next step. It may be empty even with a token, since part of a character, or what may be the
  // start of a stop string, is held back.
  const char* text;
  size_t text_bytes;
  uint64_t evicted_slots;  // By this step. A slot is one token in one KV head of one layer.
  // Deltas of tool calls, which follow `text` and last as long. There are at most two.
  const thimble_call_delta* calls;
  size_t call_count;
} thimble_event;

// Does a bounded amount of the session's work. In prefill that is at most batch_tokens tokens, and
// at most one tile of an image. In decode it is one token. An idle session computes nothing. A full
// KV cache is not an error: it evicts.
//
// With drafts, one forward pass may compute several tokens. The steps after it hand them out, one
// each, and take almost no time. Any other call that changes the runtime or one of its sessions
// drops those that are left, and they are computed again. So sessions that take turns here get no
// drafts: step them in a batch.
//
// Errors. Each ends the reply, and the event is still filled in.
//   NOT_FINITE        the logits are not finite; reset the session
//   INVALID_ARGUMENT  a reply was asked for, but the prompt had no tokens
//   UNSUPPORTED       the vocabulary has no token for what the schema needs next
//   IO, CORRUPT       a paged table could not be read; the step's sessions are reset
thimble_status thimble_step(thimble_session* session, thimble_event* event);

// Steps several sessions of one runtime in one pass over the weights. They share batch_tokens, and
// each gets at least one token, so a long prefill stalls no decode. A session's logits are exactly
// those that it would get alone. `events` has `count` elements, and only the first needs its
// struct_size set.
//
// Drafts get only the room that the sessions' own tokens leave. A step that hands out drafts does
// nothing for the sessions that have none, and their events are empty.
//
// Errors: INVALID_ARGUMENT if a session is listed twice or belongs to another runtime; nothing is
// then computed. Also those of thimble_step, which end only the reply of the session that failed.
thimble_status thimble_step_batch(thimble_session* const* sessions, size_t count,
                                  thimble_event* events);

// Makes the next step drop the rest of the prompt and the reply. It also stops the vision encoder
// within a layer. The session keeps what it has computed, and stays usable. Work that is queued on
// an idle session afterwards is not affected.
//
// It takes no lock, so it is safe from any thread, a signal handler or an interrupt.
void thimble_cancel(thimble_session* session);

// Appends tokens to an idle session and computes all of them before it returns. Unless `logits` is
// null, it receives `count` rows of `vocabulary` floats. Row i predicts the token after tokens[i].
// It cannot be cancelled.
//
// Errors:
//   WRONG_STATE       the session is not idle, or it holds frames and has no question open
//   INVALID_ARGUMENT  a token id is outside the vocabulary
//   NOT_FINITE        the logits are not finite; reset the session
thimble_status thimble_evaluate(thimble_session* session, const uint32_t* tokens, size_t count,
                                float* logits);

// Computes all of the queued prompt before it returns, and writes the `vocabulary` logits of the
// next token. Use it to sample for yourself. More tokens may be appended afterwards, but
// thimble_generate needs a new prompt first. thimble_cancel stops it only in the vision encoder.
//
// Errors:
//   WRONG_STATE       there is no prompt, a reply has been asked for, or it was cancelled
//   INVALID_ARGUMENT  the prompt had no tokens
//   NOT_FINITE        the logits are not finite; reset the session
thimble_status thimble_predict(thimble_session* session, float* logits);

// A session's counters. A reset zeroes them.
typedef struct thimble_session_stats {
  uint32_t struct_size;
  uint64_t position;       // The sequence's length, evicted tokens included. A prompt starts here.
  uint64_t prompt_tokens;  // In all of its prompts.
  uint64_t reused_tokens;  // Those of the prompt tokens that were in the KV cache already.
  uint64_t generated_tokens;
  uint64_t computed_tokens;  // Run through the model. One that is recomputed counts again.
  uint64_t turns;            // The replies asked for.
  // The time spent on KV cache maintenance: requantizing, evicting and compacting positions.
  uint64_t upkeep_nanoseconds;
  uint64_t longest_upkeep_nanoseconds;  // The most in any one step.
  // The slots evicted to load a snapshot into a smaller cache. No step reports these.
  uint64_t load_evicted_slots;
  // Drafts that were checked, and those of them that saved a forward pass. Neither is saved in a
  // snapshot, and a draft that is rejected counts nowhere else.
  uint64_t drafted_tokens;
  uint64_t accepted_tokens;
} thimble_session_stats;

// Reads the session's counters. The session need not be idle.
thimble_status thimble_session_statistics(const thimble_session* session,
                                          thimble_session_stats* stats);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_SESSION_H
