/* Measures a stack by painting it, and seeing later how much of the paint is gone. */
#pragma once

#include <stdint.h>

/* Leaves alone what is in use, if this is the caller's own stack. */
void paint_stack(uint32_t* start, const uint32_t* end);
uint32_t used_stack_bytes(const uint32_t* start, const uint32_t* end);
