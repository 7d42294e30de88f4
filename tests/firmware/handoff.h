/* What a test has had QEMU load at the start of the board's big flash. */
#pragma once

#include <stdint.h>

struct handoff {
  uint32_t model_bytes;
  uint32_t budget_bytes;
  uint32_t threads;
  uint32_t tasks; /* That the board can start. With none it has no RTOS at all. */
  uint32_t reply_tokens;
  char kernels[44];
  char schema[256]; /* Or empty. The model follows, at a multiple of 64 bytes. */
};

#define HANDOFF ((const struct handoff*)0x60000000)
