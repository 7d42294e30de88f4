// Tokenizing text, and giving a session its prompt.
//
// A prompt is only queued: thimble_step computes it. So the messages, text, token ids and images of
// a prompt are borrowed until a step reports a state other than THIMBLE_STATE_READING, or until
// thimble_predict returns, or the session is reset or closed.
#ifndef THIMBLE_PROMPT_H
#define THIMBLE_PROMPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/image.h"
#include "thimble/runtime.h"
#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Text is plain: the spelling of a control token, such as <|im_end|>, stays text, except in a
// THIMBLE_PART_TEMPLATE. It need not be terminated, or be valid UTF-8.
typedef struct thimble_text {
  const char* data;  // It may be null if `bytes` is zero.
  size_t bytes;
  // Optional: more text to follow `data`, of any length. It writes at most `capacity` bytes to
  // `out`, and returns how many, or zero at the end. The steps call it as they need more.
  size_t (*read)(void* context, char* out, size_t capacity);
  void* context;  // Passed to `read`.
} thimble_text;

typedef enum thimble_role {
  THIMBLE_ROLE_USER = 0,
  THIMBLE_ROLE_ASSISTANT = 1,
  THIMBLE_ROLE_SYSTEM = 2  // Its text is tokenized twice, so it cannot have a read function.
} thimble_role;

// One turn of a chat.
typedef struct thimble_message {
  int32_t role;  // A thimble_role. Zero is the user.
  thimble_text text;
  // Optional, and only in a user's message, in order of text_offset. Call thimble_enable_images
  // first.
  const thimble_image* images;
  size_t image_count;
} thimble_message;

// Tokenizes a text, adding no BOS and no chat template. It calls `visit` with the ids, a few at a
// time. It uses the session's tokenizer buffers, but leaves its sequence and KV cache alone.
//
// Errors: WRONG_STATE if the session has part of a prompt left to tokenize.
thimble_status thimble_tokenize(thimble_session* session, const thimble_text* text,
                                void (*visit)(void* context, const uint32_t* tokens, size_t count),
                                void* context);

// Gives the bytes that a token stands for. They are not terminated, may be part of a character, and
// last until thimble_destroy. It takes no lock, so a callback may call it.
//
// Errors: INVALID_ARGUMENT if the id is outside the vocabulary.
thimble_status thimble_token_text(const thimble_runtime* runtime, uint32_t token, const char** text,
                                  size_t* bytes);

// Appends messages in the model's chat format, and then the opening of the assistant's turn. Pass
// only the new messages: an earlier reply is in the sequence already, and its turn is closed first.
// A system prompt at the start of the sequence is pinned. The messages are borrowed.
//
// Errors: the image errors of image.h, and:
//   WRONG_STATE       the session is not idle, it holds frames, or images are not enabled
//   INVALID_ARGUMENT  there is no message, or one breaks a rule of thimble_message
//   UNSUPPORTED       the model has no chat format, or no vision encoder for an image
//   BUDGET, LIMIT     the system prompt cannot be pinned; see thimble_pin
thimble_status thimble_prompt_chat(thimble_session* session, const thimble_message* messages,
                                   size_t count);

typedef enum thimble_part_kind {
  THIMBLE_PART_TEXT = 0,      // From a user or a tool. A control token's spelling stays text.
  THIMBLE_PART_TEMPLATE = 1,  // From a chat template. A control token's spelling is that token.
  THIMBLE_PART_IMAGE = 2      // With the tokens that the model wants around it.
} thimble_part_kind;

// A piece of a prompt whose chat template you have rendered yourself. The parts are tokenized as
// one string, so a word or a control token may span two of them.
typedef struct thimble_prompt_part {
  int32_t kind;  // A thimble_part_kind. Zero is text.
  // It belongs to the system prompt, which is never evicted and which a store shares. Only the
  // first parts can, and neither an image nor a text with a read function.
  bool pinned;
  bool starts_turn;   // In a whole prompt: thimble_undo takes back this part and all after it.
  thimble_text text;  // Only a THIMBLE_PART_TEXT may have a read function.
  const thimble_image* image;  // For a THIMBLE_PART_IMAGE. Call thimble_enable_images first.
} thimble_prompt_part;

// Appends parts, and adds nothing to them: no BOS, and no closing of an earlier reply's turn. It
// needs no chat format. `pinned` counts only at the start of the sequence. The parts are borrowed.
//
// Errors: as for thimble_prompt_chat. UNSUPPORTED also in a build for a microcontroller.
thimble_status thimble_prompt_parts(thimble_session* session, const thimble_prompt_part* parts,
                                    size_t count);

// Appends raw text, with no chat template. At the start of the sequence it follows the model's BOS
// token, if the model has one. The text is borrowed.
//
// Errors: WRONG_STATE if the session is not idle, or holds frames.
thimble_status thimble_prompt_text(thimble_session* session, const thimble_text* text);

// Appends token ids, and adds nothing to them. The ids are borrowed.
//
// Errors: WRONG_STATE if the session is not idle, or holds frames. INVALID_ARGUMENT if an id is
// outside the vocabulary.
thimble_status thimble_prompt_tokens(thimble_session* session, const uint32_t* tokens,
                                     size_t count);

// What a question sees, beside its own tokens.
typedef enum thimble_question_view {
  THIMBLE_QUESTION_AFTER_SEQUENCE = 0,  // The sequence, as if the question were appended to it.
  THIMBLE_QUESTION_ALONE = 1            // Nothing, as if it were a new session's prompt.
} thimble_question_view;

// Queues token ids in a temporary fork, for thimble_generate, thimble_predict or
// thimble_predict_yes. They and their reply do not change the sequence, and are forgotten when the
// reply ends, or at the next prompt, question, frame or save. The config's question_tokens is their
// room. `view` is a thimble_question_view. The ids are borrowed, and nothing is added to them.
//
// Errors:
//   WRONG_STATE       the session is not idle, or has computed nothing yet
//   INVALID_ARGUMENT  there is no id, one is outside the vocabulary, or there is no such view
//   UNSUPPORTED       the config has no question_tokens, or the build is for a microcontroller
thimble_status thimble_prompt_question_tokens(thimble_session* session, const uint32_t* tokens,
                                              size_t count, int32_t view);

// How much of the KV cache thimble_prompt_whole may keep, when the prompt is not simply longer than
// the session's sequence.
typedef enum thimble_reuse {
  THIMBLE_REUSE_DEFAULT = 0,  // The same as exact.
  // The prompt and its reply get the logits of a fresh session, bit for bit. If the cache has lost
  // nothing yet, it is rewound to a multiple of 32 tokens. Otherwise all is computed again.
  THIMBLE_REUSE_EXACT = 1,
  THIMBLE_REUSE_OFF = 2,  // Keeps nothing, even of a sequence that the prompt only extends.
  // Rewinds even a cache that has evicted. It matches the model's own replies as text, and keeps
  // the ids that were sampled. That reuses more, but the logits are only approximate.
  THIMBLE_REUSE_CHEAP = 3
} thimble_reuse;

typedef struct thimble_prepared thimble_prepared;

// A whole conversation or document. Set exactly one of messages, text, tokens and parts. Its texts
// are tokenized more than once, so none may have a read function.
typedef struct thimble_prompt {
  uint32_t struct_size;
  const thimble_message* messages;  // As for thimble_prompt_chat.
  size_t message_count;
  const thimble_text* text;  // As for thimble_prompt_text.
  const uint32_t* tokens;    // As for thimble_prompt_tokens.
  size_t token_count;
  int32_t reuse;  // A thimble_reuse. Zero is exact.
  // A store shares a system prompt's KV cache only between prompts of the same scope. Zero is a
  // scope like any other. Give each user one that the others cannot guess, or reused_tokens tells
  // one user what another has sent.
  uint64_t scope;
  // The max_tokens of the reply that will follow, which lets more prompts be rewound exactly. With
  // zero, a prompt is rewound exactly only if it has no image and fits in history_tokens.
  uint32_t reply_tokens;
  uint64_t part_count;
  const thimble_prompt_part* parts;  // As for thimble_prompt_parts.
  const thimble_prepared* prepared;  // Optional: thimble_prepare_prompt sets it.
  // Treats the system prompt as any other text, which a store does not share and the cache may
  // evict. It lets a system prompt that is too long to pin be used all the same.
  bool unpinned;
} thimble_prompt;

// Does beforehand the work that grows with a prompt's text or pixels: it tokenizes, hashes the
// images and shrinks the large ones. It takes no lock, so one thread can prepare while another
// steps. The logits are the same. Unless it is null, `tokens` receives the prompt's length.
//
// It sets prompt->prepared, which serves any session of this runtime, any number of times. The
// prompt's messages, text, tokens and parts must not change afterwards.
//
// `allocate` returns that many bytes at any alignment, or null. They must last for as long as the
// prompt is borrowed. It is asked for 2 or 3 bytes a token, the tokenizer's buffers, and the
// pixels of each image that shrinks.
//
// Errors: those that thimble_prompt_whole gives for a faulty prompt. LIMIT if `allocate` returned
// null. UNSUPPORTED in a build for a microcontroller.
thimble_status thimble_prepare_prompt(const thimble_runtime* runtime, thimble_prompt* prompt,
                                      void* (*allocate)(void* context, size_t bytes), void* context,
                                      uint64_t* tokens);

// As thimble_tokenize, with the ids that thimble_prompt_whole would put in the sequence.
//
// Errors: also INVALID_ARGUMENT if the prompt breaks a rule of thimble_prompt, or has an image.
// UNSUPPORTED if it has messages and the model has no chat format.
thimble_status thimble_tokenize_prompt(thimble_session* session, const thimble_prompt* prompt,
                                       void (*visit)(void* context, const uint32_t* tokens,
                                                     size_t count),
                                       void* context);

// Replaces the session's sequence with this prompt, and reuses the KV cache of their common prefix.
// This is prompt caching, for a caller that sends the whole chat each time. Unless it is null,
// `reused_tokens` receives how many tokens need not be computed. Pins from the first changed token
// on are dropped. What the prompt points to is borrowed.
//
// After an exact rewind, a sequence that goes on to fill its cache or its history is prefilled once
// more, in ordinary steps. The state may therefore return to THIMBLE_STATE_READING during a reply.
//
// Errors: those of the calls that append. INVALID_ARGUMENT if it breaks a rule of thimble_prompt. A
// prompt that is refused changes nothing.
thimble_status thimble_prompt_whole(thimble_session* session, const thimble_prompt* prompt,
                                    uint64_t* reused_tokens);

// Takes back the latest prompt and all that followed it. Of a whole chat, it takes back what
// follows the last assistant message. The rewind is exact if the KV cache has lost nothing, or if
// the history has all of the sequence's ids and no image. Otherwise it is like THIMBLE_REUSE_CHEAP.
//
// Errors: WRONG_STATE if the session is not idle, or holds frames. NOT_FOUND if no prompt starts
// within history_tokens, if several turns would go at once, if the turn starts within 32 tokens of
// an earlier image, or if it needs a checkpoint and the history reaches none.
thimble_status thimble_undo(thimble_session* session);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_PROMPT_H
