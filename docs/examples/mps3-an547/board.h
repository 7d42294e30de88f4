/* QEMU's mps3-an547. Its console and flash are the host's, through semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <thimble/thimble.h>

#ifdef __cplusplus
extern "C" {
#endif

uint64_t board_nanoseconds(void);

bool board_read(char* byte); /* False at the end of the input. */
void board_write(const char* text, size_t bytes);
void board_log(const char* line); /* To standard error. */
void board_halt(void);            /* QEMU exits with status 1. */

/* Its banks are the files bank0.bin and bank1.bin, so they outlive QEMU. */
extern const thimble_storage board_flash;

#ifdef __cplusplus
}
#endif

#endif
