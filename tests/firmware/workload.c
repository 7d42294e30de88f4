/* Answers standard input as `thimble run --system "Be brief." --temp 0.8 --seed 3` would, with a
 * save and a load between the prompt and the reply. Prints a line of "KEY NUMBER" for each finding.
 */
#include <board.h>
#include <string.h>

#include "tests/firmware/handoff.h"
#include "tests/firmware/stacks.h"
#include "tests/firmware/tasks.h"

extern uint32_t stack_start[], stack_end[];

static _Alignas(THIMBLE_ALIGNMENT) char arena[8 << 20];

static void report(const char* key, uint64_t number) {
  char digits[24];
  char* first = digits + sizeof digits;
  *--first = '\n';
  do {
    *--first = (char)('0' + number % 10);
  } while ((number /= 10) > 0);
  *--first = ' ';
  board_write(key, strlen(key));
  board_write(first, (size_t)(digits + sizeof digits - first));
}

static void check(thimble_status status) {
  if (status.code == THIMBLE_OK) return;
  board_log(status.reason);
  report("needed", status.needed);
  report("running_tasks", running_tasks());
  board_halt();
}

static size_t read_input(void* context, char* out, size_t capacity) {
  (void)context, (void)capacity;
  return board_read(out) ? 1 : 0;
}

static void finish_work(thimble_session* session, const char* key) {
  const uint64_t start = board_nanoseconds();
  thimble_event event = THIMBLE_INIT(thimble_event);
  do {
    check(thimble_step(session, &event));
    if (event.token != THIMBLE_NO_TOKEN) report("token", event.token);
    if (event.call_count > 0 && event.calls[0].ends) report("calls", event.calls[0].index + 1);
  } while (event.state != THIMBLE_STATE_IDLE);
  report(key, board_nanoseconds() - start);
}

/* A schema that is an array is a list of tools. One is called in tags, the deepest dialect. */
static const thimble_tools* given_tools(void) {
  static thimble_tools tools = {
      .struct_size = sizeof tools, .choice = THIMBLE_TOOL_CHOICE_REQUIRED, .single_call = true};
  tools.list = HANDOFF->schema;
  tools.list_bytes = strlen(tools.list);
  tools.syntax = thimble_preset_syntax(THIMBLE_SYNTAX_QWEN35);
  return *tools.list == '[' ? &tools : NULL;
}

static uint32_t needed_schema_bytes(void) {
  if (given_tools() != NULL) {
    static thimble_tools_report found = THIMBLE_INIT(thimble_tools_report);
    check(thimble_compile_tools(given_tools(), arena, sizeof arena, &found));
    return found.schema_bytes;
  }
  const char* schema = HANDOFF->schema;
  thimble_schema_report needs = THIMBLE_INIT(thimble_schema_report);
  if (*schema) check(thimble_schema_check(schema, strlen(schema), arena, sizeof arena, &needs));
  return needs.schema_bytes;
}

/* Out of line, like the next, so that its variables add to the stack only while it runs. */
__attribute__((noinline)) static thimble_runtime* create(void) {
  thimble_port port = THIMBLE_INIT(thimble_port);
  port.log = board_log;
  port.halt = board_halt;
  if (HANDOFF->tasks > 0) lend_tasks(&port, HANDOFF->tasks);
  thimble_set_port(&port);

  const thimble_file model = {.data = HANDOFF + 1, .bytes = HANDOFF->model_bytes};
  thimble_config config = THIMBLE_INIT(thimble_config);
  config.budget_bytes = HANDOFF->budget_bytes;
  config.threads = HANDOFF->threads;
  config.kernels = HANDOFF->kernels;
  config.in_place = true;
  config.schema_bytes = needed_schema_bytes();
  thimble_runtime* runtime;
  check(thimble_create(&model, &config, arena, sizeof arena, &runtime));
  return runtime;
}

__attribute__((noinline)) static void chat(thimble_runtime* runtime) {
  thimble_session* session;
  check(thimble_session_open(runtime, &session));
  const thimble_message messages[] = {{THIMBLE_ROLE_SYSTEM, {"Be brief.", 9}},
                                      {THIMBLE_ROLE_USER, {.read = read_input}}};
  check(thimble_prompt_chat(session, messages, 2));
  finish_work(session, "prompt_nanoseconds");

  check(thimble_session_save(session, &board_flash));
  thimble_session_reset(session);
  check(thimble_session_load(session, &board_flash));

  const char* schema = HANDOFF->schema;
  if (*schema) {
    check(given_tools() != NULL ? thimble_set_tools(session, given_tools(), NULL)
                                : thimble_constrain(session, schema, strlen(schema), NULL));
  }
  const thimble_sampling sampling = {.struct_size = sizeof sampling,
                                     .max_tokens = HANDOFF->reply_tokens,
                                     .temperature = 0.8F,
                                     .top_k = 40,
                                     .top_p = 0.9F,
                                     .min_p = 0.05F,
                                     .repetition_penalty = 1.1F,
                                     .seed = 3};
  check(thimble_generate(session, &sampling));
  finish_work(session, "reply_nanoseconds");

  thimble_cache_stats cache = THIMBLE_INIT(thimble_cache_stats);
  check(thimble_cache_statistics(session, THIMBLE_ALL_LAYERS, &cache));
  report("evicted_slots", cache.evicted_slots);
  report("folds", cache.folds);
  thimble_plan used = THIMBLE_INIT(thimble_plan);
  check(thimble_memory_used(runtime, &used));
  report("arena_bytes", used.arena_bytes);
}

int main(void) {
  paint_stack(stack_start, stack_end);
  thimble_runtime* runtime = create();
  chat(runtime);
  thimble_destroy(runtime);
  report("stack_bytes", used_stack_bytes(stack_start, stack_end));
  report("task_stack_bytes", deepest_task_stack_bytes());
  report("task_wakings", task_wakings());
  report("running_tasks", running_tasks());
  return 0;
}
