// Holding replies to a JSON Schema.
#ifndef THIMBLE_SCHEMA_H
#define THIMBLE_SCHEMA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define THIMBLE_MAX_SCHEMA_TEXT_BYTES 262144  // Of a schema's JSON.
#define THIMBLE_MAX_SCHEMA_BYTES 1048576      // Of a compiled schema.

// What compiling a schema found.
typedef struct thimble_schema_report {
  uint32_t struct_size;
  // The least schema_bytes that a config needs for it, on any target. Zero if it was refused.
  uint32_t schema_bytes;
  // If it was refused: the keyword or other part at fault, or null if there is no one such part. It
  // points into the schema's text, and is not terminated.
  const char* fault;
  size_t fault_bytes;
} thimble_schema_report;

// Constrains the session's replies to a JSON Schema, as a grammar does in llama.cpp. A reply that
// ends with THIMBLE_FINISH_STOP_TOKEN is then valid JSON that fits the schema, after any
// schema_trigger. The constraint lasts until the session is closed or this is called again, and is
// not saved in a snapshot. A null schema lifts it. The report may be null.
//
// Errors. A schema that is refused also lifts the earlier constraint.
//   WRONG_STATE       a reply is in progress, or the config had no schema_bytes
//   INVALID_ARGUMENT  the text is not a JSON Schema, or no value can fit it
//   UNSUPPORTED       it has a constraint that cannot be enforced
//   LIMIT             it needs more than schema_bytes, or is too long, deep or complex
thimble_status thimble_constrain(thimble_session* session, const char* schema, size_t bytes,
                                 thimble_schema_report* report);

// Compiles a schema without a runtime, to check it and to learn its schema_bytes. It answers as
// thimble_constrain would if schema_bytes were scratch_bytes. The report may be null.
//
// Errors: those that thimble_constrain gives for a schema. MISALIGNED unless the scratch starts at
// a multiple of 8 bytes.
thimble_status thimble_schema_check(const char* schema, size_t bytes, void* scratch,
                                    size_t scratch_bytes, thimble_schema_report* report);

// With every field at zero, a schema is compiled as thimble_constrain does it.
typedef struct thimble_schema_options {
  uint32_t struct_size;
  // A keyword that cannot be enforced is ignored instead of refused, so a reply may break it.
  bool lenient;
  // An object's properties may come in any order, instead of the schema's.
  bool any_order;
} thimble_schema_options;

// Compiles a schema without a runtime, so that no session waits for it. The result is the buffer's
// first report->schema_bytes, which may be copied. Compiling a pattern takes more of the buffer
// than that. The options may be null, and the report may not.
//
// Errors: those of thimble_schema_check, with the buffer for its scratch.
thimble_status thimble_schema_compile(const char* schema, size_t bytes,
                                      const thimble_schema_options* options, void* buffer,
                                      size_t buffer_bytes, thimble_schema_report* report);

// As thimble_constrain, with a copy of what thimble_schema_compile made. Those bytes are trusted,
// and are no file format: they must come from this build of the library, unchanged.
//
// Errors. They also lift the earlier constraint, unless a reply is in progress.
//   WRONG_STATE       a reply is in progress, or the config had no schema_bytes
//   INVALID_ARGUMENT  no compiled schema has that many bytes
//   LIMIT             it has more than schema_bytes
thimble_status thimble_constrain_compiled(thimble_session* session, const void* compiled,
                                          size_t bytes);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_SCHEMA_H
