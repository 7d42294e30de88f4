/* QEMU's mps3-an547. Half of its DDR stands in for external flash, and half for external RAM. */
MEMORY {
  CODE (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  FAST_RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
  BIG_FLASH (r) : ORIGIN = 0x60000000, LENGTH = 512M
  BIG_RAM (rw) : ORIGIN = 0x80000000, LENGTH = 512M
}

ENTRY(board_reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text* .rodata*)
  } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE

  /* First in its memory, so that an overflow faults. */
  .stack (NOLOAD) : {
    stack_start = .;
    . += 16K;
    stack_end = .;
  } > FAST_RAM

  .data : ALIGN(8) {
    data_start = .;
    *(.data*)
    data_end = .;
  } > FAST_RAM AT > CODE
  data_image = LOADADDR(.data);

  .model : { *(.model) } > BIG_FLASH

  .bss (NOLOAD) : {
    bss_start = .;
    *(.bss* COMMON)
    bss_end = .;
  } > BIG_RAM AT > BIG_RAM
}
