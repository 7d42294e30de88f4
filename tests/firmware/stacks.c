#include "tests/firmware/stacks.h"

#define PAINT 0x5AFEC0DEU

void paint_stack(uint32_t* start, const uint32_t* end) {
  const uint32_t* in_use;
  __asm__ volatile("mov %0, sp" : "=r"(in_use));
  for (volatile uint32_t* word = start; word != end && word != in_use; ++word) *word = PAINT;
}

uint32_t used_stack_bytes(const uint32_t* start, const uint32_t* end) {
  while (start != end && *start == PAINT) ++start;
  return (uint32_t)(end - start) * sizeof *start;
}
