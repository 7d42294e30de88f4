// Thimble runs a language model in one block of memory, the arena, whose size is known in advance.
// This header includes the whole C API. A chat takes these calls, in this order:
//
//   thimble_file_open      model.h      Map a .thm file.
//   thimble_plan_memory    plan.h       Learn how large the arena must be.
//   thimble_create         runtime.h    Load the model. Nothing is allocated from here on.
//   thimble_session_open   session.h    Get a sequence with its own KV cache.
//   thimble_prompt_chat    prompt.h     Queue a prompt.
//   thimble_generate       sampling.h   Ask for a reply.
//   thimble_step           session.h    Prefill, then decode. Repeat until the session is idle.
//
// These rules hold for every call, so its comment does not repeat them.
//
// Structs. Start one that has a struct_size from THIMBLE_INIT(type), whether it is an input or an
// output. An input field that is left at zero takes its default. A later release may add fields to
// these structs, and values to any enum.
//
// Borrowing. A call keeps no pointer that it is given, unless its comment says that it borrows it.
// What is borrowed must stay valid and unchanged for as long as the comment says. What a `visit`
// callback is shown lasts until the callback returns.
//
// Errors. A call that returns a thimble_status fails with INVALID_ARGUMENT for a wrong struct_size,
// or for a null pointer where its comment allows none. An empty array may always be null. It fails
// with WRONG_STATE for a session that is closed. Comments list the other codes, without their
// THIMBLE_ERROR_ prefix. A call that returns nothing ignores a null handle and a closed session.
//
// Threads. Any thread may call into a runtime. Calls on a runtime and on its sessions share one
// lock, so they run one at a time. A callback runs under that lock: it must not call into the same
// runtime, except for thimble_token_text. Use a session from one thread at a time, except for
// thimble_cancel. Separate runtimes are independent.
#ifndef THIMBLE_THIMBLE_H
#define THIMBLE_THIMBLE_H

#include "thimble/alert.h"
#include "thimble/diagnostics.h"
#include "thimble/generation.h"
#include "thimble/geometry.h"
#include "thimble/image.h"
#include "thimble/kv_cache.h"
#include "thimble/model.h"
#include "thimble/plan.h"
#include "thimble/prompt.h"
#include "thimble/runtime.h"
#include "thimble/sampling.h"
#include "thimble/schema.h"
#include "thimble/session.h"
#include "thimble/snapshot.h"
#include "thimble/status.h"
#include "thimble/store.h"
#include "thimble/tools.h"
#include "thimble/vision.h"

#endif  // THIMBLE_THIMBLE_H
