/* The least RTOS that can have workers: tasks take turns, and one that is woken runs at once. */
#pragma once

#include "thimble/port.h"

/* Fills in the hooks. Starting more than this many tasks will fail. */
void lend_tasks(thimble_port* port, uint32_t most_tasks);

uint32_t task_wakings(void);
uint32_t running_tasks(void);
uint32_t deepest_task_stack_bytes(void);
