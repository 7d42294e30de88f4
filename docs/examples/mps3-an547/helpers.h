/* What both programs need, on any board. */
#ifndef HELPERS_H
#define HELPERS_H

#include <thimble/thimble.h>

#include "board.h"

static inline void check(thimble_status status) {
  if (status.code == THIMBLE_OK) return;
  board_log(status.reason);
  board_halt();
}

/* The library pulls in the rest of a line as it needs it, so a line may have any length. */
static inline size_t read_line(void* context, char* out, size_t capacity) {
  (void)context, (void)capacity;
  return board_read(out) && *out != '\n' ? 1 : 0;
}

#endif
