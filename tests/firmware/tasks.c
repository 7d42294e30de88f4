#include "tests/firmware/tasks.h"

#include <stdbool.h>
#include <stddef.h>

#include "tests/firmware/stacks.h"

enum { MOST_TASKS = 4, STACK_WORDS = 4096 };

/* What switch_stacks pushes. */
struct frame {
  uint32_t vectors[16];
  uint32_t fpscr;
  uint32_t registers[8];
  void (*resume)(void);
};

static struct task {
  _Alignas(8) uint32_t stack[STACK_WORDS];
  struct frame* frame;
  void* (*entry)(void*);
  void* argument;
  bool done;
} tasks[MOST_TASKS]; /* The first is main, which has a stack already. */

static uint32_t started = 1, allowed, current, wakings;

__attribute__((naked, noipa)) static void switch_stacks(struct frame** from __attribute__((unused)),
                                                        struct frame* to __attribute__((unused))) {
  __asm__(
      "vmrs r3, fpscr\n push {r3-r11, lr}\n vpush {d8-d15}\n"
      "mov r2, sp\n str r2, [r0]\n mov sp, r1\n"
      "vpop {d8-d15}\n pop {r3-r11, lr}\n vmsr fpscr, r3\n bx lr");
}

static void next_task(void) {
  const uint32_t from = current;
  do {
    current = (current + 1) % started;
  } while (tasks[current].done);
  if (current != from) switch_stacks(&tasks[from].frame, tasks[current].frame);
}

static void run_task(void) {
  struct task* task = &tasks[current];
  task->entry(task->argument);
  task->done = true;
  next_task();
}

static void* start_task(void* (*entry)(void*), void* argument) {
  if (started > allowed || started == MOST_TASKS) return NULL;
  struct task* task = &tasks[started++];
  paint_stack(task->stack, task->stack + STACK_WORDS);
  task->entry = entry;
  task->argument = argument;
  task->frame = (struct frame*)(task->stack + STACK_WORDS) - 1;
  *task->frame = (struct frame){.fpscr = 4U << 16 /* As after a reset. */, .resume = run_task};
  return task;
}

static void join_task(void* task) {
  while (!((volatile struct task*)task)->done) next_task();
}

static void sleep_on(const volatile uint32_t* word, uint32_t value, uint32_t most_milliseconds) {
  (void)most_milliseconds;
  if (*word == value) next_task();
}

static void wake(const volatile uint32_t* word) {
  (void)word;
  ++wakings;
  next_task();
}

/* On one core a spin is time lost, so this clock ends each at once. */
static uint64_t racing_clock(void) {
  static uint64_t nanoseconds;
  return nanoseconds += 1000000;
}

void lend_tasks(thimble_port* port, uint32_t most_tasks) {
  allowed = most_tasks;
  port->now_nanoseconds = racing_clock;
  port->start_task = start_task;
  port->join_task = join_task;
  port->sleep = sleep_on;
  port->wake = wake;
}

uint32_t task_wakings(void) { return wakings; }

uint32_t running_tasks(void) {
  uint32_t count = 0;
  for (uint32_t i = 1; i < started; ++i) count += !tasks[i].done;
  return count;
}

uint32_t deepest_task_stack_bytes(void) {
  uint32_t deepest = 0;
  for (uint32_t i = 1; i < started; ++i) {
    const uint32_t bytes = used_stack_bytes(tasks[i].stack, tasks[i].stack + STACK_WORDS);
    if (bytes > deepest) deepest = bytes;
  }
  return deepest;
}
