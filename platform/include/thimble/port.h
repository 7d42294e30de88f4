/* What a board lends to Thimble where there is no operating system. Only bare-metal builds have
 * this header. Storage for sessions is a thimble_storage, in thimble.h. */
#ifndef THIMBLE_PORT_H
#define THIMBLE_PORT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Start it from THIMBLE_INIT(thimble_port). Any hook may be null. */
typedef struct thimble_port {
  uint32_t struct_size;

  /* Never goes back. It feeds statistics and parking, and bounds spinning; no result reads it. */
  uint64_t (*now_nanoseconds)(void);
  uint64_t (*unix_seconds)(void); /* The time of day, for the store's reports. */

  /* A broken invariant is logged, without a newline, and then halts. Bad input never is. */
  void (*log)(const char* line);
  void (*halt)(void); /* If it returns, the library traps. */

  /* The rest is for an RTOS. Tasks that share a runtime need `sleep`. Workers, and parking in the
   * background, need the clock and these next two as well. */

  /* Runs entry(argument) in a new task, and returns a handle for join_task; null if it cannot. */
  void* (*start_task)(void* (*entry)(void* argument), void* argument);
  void (*join_task)(void* task); /* Waits until its entry has returned. */

  /* Blocks while *word is `value`, for at most this long unless that is zero. It may return early,
   * so a delay of one tick will do, and then `wake` is not needed. */
  void (*sleep)(const volatile uint32_t* word, uint32_t value, uint32_t most_milliseconds);
  void (*wake)(const volatile uint32_t* word); /* Every task that sleeps on it. */
  void (*yield)(void);
} thimble_port;

/* Copies the hooks. Call it while no runtime exists. Null removes them. Returns false, and changes
 * nothing, if struct_size is not set. */
bool thimble_set_port(const thimble_port* port);

#ifdef __cplusplus
}
#endif

#endif /* THIMBLE_PORT_H */
