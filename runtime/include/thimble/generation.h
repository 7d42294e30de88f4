// How a model's makers mean it to be prompted and sampled. The library does not act on any of it:
// it is for a program that renders chat templates, or that wants the model's own sampling.
//
// These calls read no weights and take no lock. Their strings point into the file, and last until
// it is closed. Each can fail with the file errors of model.h.
#ifndef THIMBLE_GENERATION_H
#define THIMBLE_GENERATION_H

#include <stddef.h>
#include <stdint.h>

#include "thimble/model.h"
#include "thimble/sampling.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct thimble_named_text {
  const char* name;
  const char* text;
  size_t bytes;  // Of the text.
} thimble_named_text;

// Calls `visit` for each of the model's chat templates, which are in Jinja. The one named "default"
// comes first. Some models have another for chats with tools, named "tool_use".
thimble_status thimble_list_chat_templates(const thimble_file* file,
                                           void (*visit)(void* context,
                                                         const thimble_named_text* source),
                                           void* context);

// Calls `visit` for each token that transformers gives a template by name, such as "bos_token".
thimble_status thimble_list_special_tokens(const thimble_file* file,
                                           void (*visit)(void* context,
                                                         const thimble_named_text* token),
                                           void* context);

// Calls `visit` for each control token, in order of id. These are the tokens that no text gives,
// such as <|im_end|>. The spelling is not terminated.
thimble_status thimble_list_control_tokens(const thimble_file* file,
                                           void (*visit)(void* context, uint32_t token,
                                                         const char* text, size_t bytes),
                                           void* context);

// Overwrites those fields of `sampling` for which the model states a value, and leaves the others.
// It can state temperature, top_k, top_p, min_p, repetition_penalty and repetition_tokens.
thimble_status thimble_model_sampling(const thimble_file* file, thimble_sampling* sampling);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_GENERATION_H
