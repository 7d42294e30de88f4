/* The port's header of release 1, without its comments. It never changes. */
#ifndef THIMBLE_PORT_H
#define THIMBLE_PORT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct thimble_port {
  uint32_t struct_size;

  uint64_t (*now_nanoseconds)(void);
  uint64_t (*unix_seconds)(void);

  void (*log)(const char* line);
  void (*halt)(void);

  void* (*start_task)(void* (*entry)(void* argument), void* argument);
  void (*join_task)(void* task);

  void (*sleep)(const volatile uint32_t* word, uint32_t value, uint32_t most_milliseconds);
  void (*wake)(const volatile uint32_t* word);
  void (*yield)(void);
} thimble_port;

bool thimble_set_port(const thimble_port* port);

#ifdef __cplusplus
}
#endif

#endif
