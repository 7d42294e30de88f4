// Tool calls. Give a session its tools, and its replies may call them. A call is held to its tool's
// schema, in the model's own syntax, and thimble_step reports it as a name and JSON arguments.
#ifndef THIMBLE_TOOLS_H
#define THIMBLE_TOOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define THIMBLE_MAX_TOOLS 512
#define THIMBLE_MAX_TOOL_NAME_BYTES 128
#define THIMBLE_MAX_SYNTAX_BYTES 96  // Of each string of a thimble_call_syntax.

// How a model writes arguments. Each example is the whole of them, and is reported as {"a":"x"}.
typedef enum thimble_dialect {
  THIMBLE_DIALECT_JSON = 0,    // {"a": "x"}
  THIMBLE_DIALECT_PYTHON = 1,  // (a="x") or (a='x')
  THIMBLE_DIALECT_TAGS = 2,    // <parameter=a>\nx\n</parameter>\n</function>
  THIMBLE_DIALECT_BARE = 3     // {a:QxQ}, where Q is the syntax's quote
} thimble_dialect;

// How a model writes calls. A reply with two of them is:
//
//   text marker before_name NAME after_name ARGUMENTS between NAME after_name ARGUMENTS closing
//
// The strings are terminated, and null is empty. A control token is given by its spelling.
typedef struct thimble_call_syntax {
  uint32_t struct_size;
  int32_t dialect;     // A thimble_dialect.
  const char* marker;  // Once the model has written this, a call must follow. It cannot be empty.
  const char* before_name;
  const char* after_name;
  const char* between;  // If it is empty, a reply has at most one call.
  const char* closing;
  const char* quote;  // For THIMBLE_DIALECT_BARE: what opens and closes a string.
  // The marker is ordinary text too. It counts only at the start of a reply, and only if a tool's
  // name and arguments follow it.
  bool marker_leads;
} thimble_call_syntax;

typedef enum thimble_syntax_preset {
  THIMBLE_SYNTAX_HERMES = 0,         // Granite 4, Qwen 2.5 and 3, and SmolLM3.
  THIMBLE_SYNTAX_SMOLLM2 = 1,        // <tool_call>[{"name": ..., "arguments": ...}]</tool_call>
  THIMBLE_SYNTAX_LLAMA3 = 2,         // {"name": ..., "parameters": ...}
  THIMBLE_SYNTAX_MISTRAL = 3,        // [TOOL_CALLS][{"name": ..., "arguments": ...}]
  THIMBLE_SYNTAX_MINISTRAL = 4,      // [TOOL_CALLS]name[ARGS]{...}
  THIMBLE_SYNTAX_PHI4 = 5,           // <|tool_call|>[{"name": ..., "arguments": ...}]<|/tool_call|>
  THIMBLE_SYNTAX_LFM = 6,            // <|tool_call_start|>[name(a="x")]<|tool_call_end|>
  THIMBLE_SYNTAX_QWEN35 = 7,         // <tool_call>\n<function=name>\n<parameter=a>...
  THIMBLE_SYNTAX_GEMMA4 = 8,         // <|tool_call>call:name{a:<|"|>x<|"|>}<tool_call|>
  THIMBLE_SYNTAX_FUNCTION_GEMMA = 9  // <start_function_call>call:name{a:<escape>x<escape>}...
} thimble_syntax_preset;

// Returns a family's syntax, which is static, or null if there is no such preset.
const thimble_call_syntax* thimble_preset_syntax(int32_t preset);

typedef enum thimble_tool_choice {
  THIMBLE_TOOL_CHOICE_AUTO = 0,      // Text, calls, or text and then calls.
  THIMBLE_TOOL_CHOICE_NONE = 1,      // Text, in which the model cannot write the marker.
  THIMBLE_TOOL_CHOICE_REQUIRED = 2,  // Calls, and no text.
  THIMBLE_TOOL_CHOICE_NAMED = 3      // One call, of the tool `name`.
} thimble_tool_choice;

typedef struct thimble_tools {
  uint32_t struct_size;
  int32_t choice;  // A thimble_tool_choice. Zero is auto.
  // OpenAI's list: [{"type": "function", "function": {"name": ..., "parameters": ...}}, ...]. A
  // function may also stand in the list bare. A name has ASCII letters, digits and any of _-.:/
  // Parameters that list no property take none, unless they have additionalProperties.
  const char* list;
  size_t list_bytes;
  const char* name;                   // For THIMBLE_TOOL_CHOICE_NAMED. It is terminated.
  const thimble_call_syntax* syntax;  // Null is THIMBLE_SYNTAX_HERMES.
  // Optional: a JSON Schema. A reply is then either calls or a value that fits it.
  const char* response_schema;
  size_t response_schema_bytes;
  bool single_call;  // At most one call in a reply, as with parallel_tool_calls: false.
  // A keyword that cannot be enforced is ignored, and not refused. The first is for the tools that
  // do not have a "strict" of their own.
  bool lenient;
  bool lenient_response;
} thimble_tools;

// What compiling tools found.
typedef struct thimble_tools_report {
  uint32_t struct_size;
  // The least schema_bytes that a config needs for them, on any target. Zero if they were refused.
  uint32_t schema_bytes;
  // If they were refused: the part at fault, or null if there is no one such part. It points into
  // the list or the response schema, and is not terminated.
  const char* fault;
  size_t fault_bytes;
  // The name of the tool at fault, likewise, or null.
  const char* tool;
  size_t tool_bytes;
} thimble_tools_report;

// Lets the session's replies call tools. It does not tell the model of them: the prompt does that.
// Nothing is borrowed. The tools last until the session is closed, or this or thimble_constrain is
// called again, and are not saved in a snapshot. Null lifts them. The report may be null.
//
// The reply is free up to any schema_trigger. Stop strings apply only to the text before a call,
// and have at most 128 bytes. Each thimble_generate starts afresh, so none continues a cut call.
//
// Errors: those of thimble_constrain, for each tool's parameters. INVALID_ARGUMENT also if the
// list, the choice or the syntax breaks a rule above. Tools that are refused lift the earlier ones.
thimble_status thimble_set_tools(thimble_session* session, const thimble_tools* tools,
                                 thimble_tools_report* report);

// Compiles tools without a runtime, to check them and to learn their schema_bytes. It answers as
// thimble_set_tools would if schema_bytes were `capacity`. The report may be null.
//
// Errors: those that thimble_set_tools gives for the tools. MISALIGNED unless `compiled` starts at
// a multiple of 8 bytes.
thimble_status thimble_compile_tools(const thimble_tools* tools, void* compiled, size_t capacity,
                                     thimble_tools_report* report);

// As thimble_set_tools, but it only copies what thimble_compile_tools wrote: the first schema_bytes
// of `compiled`. So another thread can do the compiling. They suit any model, but only this build
// of the library, and must not come from anyone else.
//
// Errors: WRONG_STATE and LIMIT as for thimble_set_tools. CORRUPT if they are not compiled tools.
thimble_status thimble_set_compiled_tools(thimble_session* session, const void* compiled,
                                          size_t bytes);

// The plain prompt, for a model whose template has no tools and for a program with no templates.
// These calls write a message's text to `out`, not terminated, and its length to `bytes`.
//
// Errors: LIMIT if it is longer than `capacity`. `bytes` is then still set, so a null `out` with no
// capacity measures it.

// Writes a system prompt that lists the tools and shows their syntax. It reads only `list` and
// `syntax`. Errors: also INVALID_ARGUMENT, as for thimble_set_tools.
thimble_status thimble_write_tools_prompt(const thimble_tools* tools, char* out, size_t capacity,
                                          size_t* bytes);

// Writes a user's message that gives back a call's result. Join several with newlines.
thimble_status thimble_write_tool_result(const char* result, size_t result_bytes, char* out,
                                         size_t capacity, size_t* bytes);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_TOOLS_H
