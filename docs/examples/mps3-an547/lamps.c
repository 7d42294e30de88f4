/* A sentence in, a function called: lamps on a bare Cortex-M55, with no heap. */
#include <string.h>
#include <thimble/port.h>
#include <thimble/thimble.h>

#include "arena.h" /* From thimble plan --header. */
#include "board.h"
#include "helpers.h"

extern const char model_start[], model_end[]; /* In model.S. */

static _Alignas(THIMBLE_ARENA_ALIGNMENT) char arena[THIMBLE_ARENA_BYTES];

static const char tool_list[] =
    "[{\"name\": \"set_lamp\", \"description\": \"Turns a room's lamp on or off.\","
    "  \"parameters\": {\"type\": \"object\", \"required\": [\"room\", \"state\"],"
    "    \"properties\": {\"room\": {\"enum\": [\"kitchen\", \"hall\"]},"
    "                     \"state\": {\"enum\": [\"on\", \"off\"]}}}}]";

/* The arguments always fit the schema, so a search is all the parsing that they need. */
static const char* set_lamp(const char* arguments) {
  const bool kitchen = strstr(arguments, "\"kitchen\"") != NULL;
  const bool on = strstr(arguments, "\"on\"") != NULL;
  const char* states[2][2] = {{"the hall's lamp is off", "the hall's lamp is on"},
                              {"the kitchen's lamp is off", "the kitchen's lamp is on"}};
  board_log(states[kitchen][on]); /* A real board would set a pin here. */
  return states[kitchen][on];
}

static thimble_tools tools = {.struct_size = sizeof tools,
                              .list = tool_list,
                              .list_bytes = sizeof tool_list - 1,
                              .single_call = true};

/* Prints the reply's text. Returns the result of its call, or null if it made none. */
static const char* reply(thimble_session* session, int32_t choice, uint32_t max_tokens) {
  tools.choice = choice;
  check(thimble_set_tools(session, &tools, NULL));
  thimble_sampling sampling = THIMBLE_INIT(thimble_sampling);
  sampling.max_tokens = max_tokens;
  check(thimble_generate(session, &sampling));

  const char* result = NULL;
  char arguments[128] = ""; /* The longest that the schema allows are far shorter. */
  thimble_event event = THIMBLE_INIT(thimble_event);
  do {
    check(thimble_step(session, &event));
    board_write(event.text, event.text_bytes);
    for (size_t i = 0; i < event.call_count; ++i) {
      strncat(arguments, event.calls[i].arguments, event.calls[i].arguments_bytes);
      if (event.calls[i].ends) result = set_lamp(arguments);
    }
  } while (event.state != THIMBLE_STATE_IDLE);
  return result;
}

/* The first command follows the system prompt, which is then pinned. */
static void obey(thimble_session* session, char first_byte) {
  static char system[1024];
  static size_t skipped = 0;
  thimble_message messages[] = {
      {THIMBLE_ROLE_SYSTEM, {.data = system}},
      {THIMBLE_ROLE_USER, {.data = &first_byte, .bytes = 1, .read = read_line}}};
  check(thimble_write_tools_prompt(&tools, system, sizeof system, &messages[0].text.bytes));
  check(thimble_prompt_chat(session, messages + skipped, 2 - skipped));
  skipped = 1;
  const char* result = reply(session, THIMBLE_TOOL_CHOICE_REQUIRED, 160);
  if (result == NULL) return;

  char text[96];
  thimble_message report = {THIMBLE_ROLE_USER, {.data = text}};
  check(thimble_write_tool_result(result, strlen(result), text, sizeof text, &report.text.bytes));
  check(thimble_prompt_chat(session, &report, 1));
  reply(session, THIMBLE_TOOL_CHOICE_NONE, 24);
  board_write("\n", 1);
}

int main(void) {
  thimble_port port = THIMBLE_INIT(thimble_port);
  port.log = board_log;
  port.halt = board_halt;
  thimble_set_port(&port);

  tools.syntax = thimble_preset_syntax(THIMBLE_SYNTAX_SMOLLM2);
  /* The arena is not yet in use, so it can serve to measure the tools. */
  thimble_tools_report needs = THIMBLE_INIT(thimble_tools_report);
  check(thimble_compile_tools(&tools, arena, sizeof arena, &needs));

  const thimble_file model = {.data = model_start, .bytes = (size_t)(model_end - model_start)};
  thimble_config config = THIMBLE_INIT(thimble_config);
  config.budget_bytes = sizeof arena;
  config.in_place = true; /* These two are as CMakeLists.txt planned them. */
  config.batch_tokens = 16;
  config.schema_bytes = needs.schema_bytes; /* The cache gives up this much. */
  thimble_runtime* runtime;
  check(thimble_create(&model, &config, arena, sizeof arena, &runtime));

  thimble_session* session;
  check(thimble_session_open(runtime, &session));
  for (char first; board_read(&first);) {
    if (first != '\n') obey(session, first);
  }
  return 0;
}
