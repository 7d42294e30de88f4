// Asking for a reply: how its tokens are sampled, and when it stops.
#ifndef THIMBLE_SAMPLING_H
#define THIMBLE_SAMPLING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/schema.h"
#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define THIMBLE_MAX_STOP_STRINGS 16
#define THIMBLE_MAX_STOP_STRING_BYTES 256
#define THIMBLE_MAX_LOGIT_BIAS 1024
#define THIMBLE_MAX_TOP_LOGPROBS 20

// Added to a token's logit. Minus infinity bans the token, unless a schema leaves no other.
typedef struct thimble_logit_bias {
  uint32_t token;
  float bias;
} thimble_logit_bias;

// The natural logarithm of a token's probability, by the model's own logits: before any penalty,
// bias, schema or temperature.
typedef struct thimble_logprob {
  uint32_t token;
  float logprob;
} thimble_logprob;

// With every field at zero, a reply is greedy. The stages apply in this order: the penalties, the
// bias, the schema, top-k, the temperature, and then top-p and min-p.
typedef struct thimble_sampling {
  uint32_t struct_size;
  uint32_t max_tokens;  // The longest reply. Zero means 512.
  // From 0 to 1000. Higher is more varied. Zero is greedy, and makes the next three fields moot.
  float temperature;
  uint32_t top_k;  // Keeps this many of the likeliest tokens. Zero keeps all.
  float top_p;  // Keeps the likeliest tokens that have this much probability, to 1. Zero keeps all.
  float min_p;  // Drops tokens below this fraction of the top probability, to 1. Zero keeps all.
  // Above 1, it makes the sequence's latest tokens less likely, prompt included. A strong penalty
  // also hurts text that has to repeat, such as code. Zero and 1 turn it off.
  float repetition_penalty;
  uint32_t repetition_tokens;  // How many tokens the penalty covers, at most 256. Zero means 64.
  uint64_t seed;               // The same seed gives the same reply. Zero is a seed like any other.
  // Optional: terminated UTF-8 strings, none empty. The reply ends just before the first to appear.
  const char* const* stop_strings;
  uint32_t stop_string_count;
  // Goes on past the model's end-of-turn tokens, as a benchmark wants. Not under a schema or tools.
  bool ignore_stop_tokens;
  // Optional: control tokens whose spellings are to be part of the reply's text. Others give none.
  uint64_t shown_token_count;
  const uint32_t* shown_tokens;
  // Optional: a token, such as </think>, up to which the reply is free of the schema. If the model
  // ends its turn before that token, it gets that token instead.
  const uint32_t* schema_trigger;

  // The penalties, the bias and the logprobs below need this memory, at a multiple of 8 bytes.
  // thimble_sampling_scratch gives its size. A build for a microcontroller has none of them.
  uint64_t scratch_bytes;
  void* scratch;
  // As OpenAI defines them, from -100 to 100. A token that this reply has had n times loses
  // presence_penalty + n * frequency_penalty of its logit. The prompt's tokens do not count.
  float presence_penalty;
  float frequency_penalty;
  const thimble_logit_bias* logit_bias;  // In any order. Two for one token add up.
  uint32_t logit_bias_count;
  uint32_t top_logprobs;
  // Optional: 1 + top_logprobs elements, which each step that reports a token fills. The first is
  // that token. The others are the likeliest tokens, in order.
  thimble_logprob* logprobs;

  // Optional: a token, such as <think>, for a model that may or may not reason. The schema_trigger
  // then counts only if the reply starts with this token, which tools allow unless they need a call
  // or a response schema.
  const uint32_t* trigger_opening;
} thimble_sampling;

// Gives the scratch_bytes that a sampling needs, with a model of this vocabulary. That is zero if
// it uses no field that needs any. Otherwise it is 96 bytes, with 8 more for each token of
// max_tokens under those penalties, and 4 for each token of the vocabulary with logprobs.
//
// Errors: UNSUPPORTED if it needs some, in a build for a microcontroller.
thimble_status thimble_sampling_scratch(const thimble_sampling* sampling, uint32_t vocabulary,
                                        uint64_t* bytes);

// Asks for a reply to follow the prompt. It computes nothing: thimble_step does. A null sampling
// means the defaults. Another call continues a reply that ended at max_tokens. What the sampling
// points to is borrowed until the reply ends.
//
// Errors:
//   WRONG_STATE       there is no prompt, or a reply is in progress
//   INVALID_ARGUMENT  a field is out of range, or there are both stop strings and a schema
//   LIMIT             a count is too large, a stop string too long, or the scratch too small
//   MISALIGNED        the scratch does not start at a multiple of 8 bytes
//   UNSUPPORTED       it needs a scratch, in a build for a microcontroller
thimble_status thimble_generate(thimble_session* session, const thimble_sampling* sampling);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_SAMPLING_H
