/* A chat on a bare Cortex-M55: a line in, a line out. It goes on where it was after a power cut. */
#include <thimble/port.h>
#include <thimble/thimble.h>

#include "arena.h" /* From thimble plan --header. */
#include "board.h"
#include "helpers.h"

extern const char model_start[], model_end[]; /* In model.S. */

static _Alignas(THIMBLE_ARENA_ALIGNMENT) char arena[THIMBLE_ARENA_BYTES];

static void answer(thimble_session* session, char first) {
  const thimble_message question = {.role = THIMBLE_ROLE_USER,
                                    .text = {.data = &first, .bytes = 1, .read = read_line}};
  check(thimble_prompt_chat(session, &question, 1));
  thimble_sampling sampling = THIMBLE_INIT(thimble_sampling);
  sampling.max_tokens = 32;
  check(thimble_generate(session, &sampling));

  /* A step does a bounded amount of work, so this is the place to feed a watchdog. */
  thimble_event event = THIMBLE_INIT(thimble_event);
  do {
    check(thimble_step(session, &event));
    board_write(event.text, event.text_bytes);
  } while (event.state != THIMBLE_STATE_IDLE);
  board_write("\n", 1);
}

int main(void) {
  thimble_port port = THIMBLE_INIT(thimble_port);
  port.now_nanoseconds = board_nanoseconds;
  port.log = board_log;
  port.halt = board_halt;
  thimble_set_port(&port);

  const thimble_file model = {.data = model_start, .bytes = (size_t)(model_end - model_start)};
  thimble_config config = THIMBLE_INIT(thimble_config);
  config.budget_bytes = sizeof arena;
  config.in_place = true; /* These two are as CMakeLists.txt planned them. */
  config.batch_tokens = 16;
  thimble_runtime* runtime;
  check(thimble_create(&model, &config, arena, sizeof arena, &runtime));

  thimble_session* session;
  check(thimble_session_open(runtime, &session));
  /* A load that fails leaves the session empty, and the chat starts afresh. */
  const thimble_status loaded = thimble_session_load(session, &board_flash);
  board_log(loaded.code == THIMBLE_OK ? "the saved session is restored" : loaded.reason);

  for (char first; board_read(&first);) {
    if (first == '\n') continue;
    answer(session, first);
    check(thimble_session_save(session, &board_flash));
  }
  return 0;
}
