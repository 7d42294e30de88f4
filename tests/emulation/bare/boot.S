// From reset to a call of bare_main, in 64-bit mode with the first gigabyte mapped as it is.
// Bochs starts with its memory cleared, so nothing here clears any.

// Where a label of this last page of the ROM lies, for real mode and before the copy.
#define IN_SEGMENT(label) (label - boot + 0xF000)
#define IN_ROM(label) (label - boot + 0xFFFFF000)

        .set ROM_ADDRESS, 0xFFE00000
        .set ROM_BYTES, 0x200000
        .set CODE_32, 8
        .set DATA, 16
        .set CODE_64, 24
        .set CR0_PROTECTED, 0x00000023  // With a floating-point unit, and caches on.
        .set CR0_PAGING, 0x80000000
        .set CR4_PAE_SSE_XSAVE, 0x00040620
        .set EFER, 0xC0000080
        .set EFER_LONG_MODE, 0x100
        .set TOP_TABLE, 0x10000
        .set MIDDLE_TABLE, 0x11000
        .set PAGE_TABLE, 0x12000
        .set WRITABLE, 0x03
        .set LARGE_PAGE, 0x80
        .set LARGE_PAGE_BYTES, 0x200000

        .section .boot, "ax"
        .code16
boot:   lgdtl %cs:IN_SEGMENT(descriptors_pointer)
        mov $CR0_PROTECTED, %eax
        mov %eax, %cr0
        ljmpl $CODE_32, $IN_ROM(protected_mode)

        .code32
protected_mode:
        mov $DATA, %eax
        mov %eax, %ds
        mov %eax, %es
        mov %eax, %ss

        mov $ROM_ADDRESS, %esi
        mov $rom_start, %edi
        mov $ROM_BYTES / 4, %ecx
        rep movsl

        movl $MIDDLE_TABLE | WRITABLE, TOP_TABLE
        movl $PAGE_TABLE | WRITABLE, MIDDLE_TABLE
        mov $LARGE_PAGE | WRITABLE, %eax
map:    mov %eax, PAGE_TABLE(, %ecx, 8)
        add $LARGE_PAGE_BYTES, %eax
        inc %ecx
        cmp $512, %ecx
        jne map

        // Paging hides the ROM, so move to the copy first.
        lgdt copied_descriptors_pointer
        mov $in_copy, %eax
        jmp *%eax
in_copy:
        mov $TOP_TABLE, %eax
        mov %eax, %cr3
        mov $CR4_PAE_SSE_XSAVE, %eax
        mov %eax, %cr4
        mov $EFER, %ecx
        rdmsr
        or $EFER_LONG_MODE, %eax
        wrmsr
        mov $CR0_PROTECTED | CR0_PAGING, %eax
        mov %eax, %cr0
        ljmp $CODE_64, $long_mode

        .code64
long_mode:
        mov $rom_start, %esp  // The stack grows down from the copy.
        call bare_main

        .balign 8
descriptors:
        .quad 0, 0x00CF9B000000FFFF, 0x00CF93000000FFFF, 0x00209B0000000000
descriptors_pointer:
        .word 4 * 8 - 1
        .long IN_ROM(descriptors)
copied_descriptors_pointer:
        .word 4 * 8 - 1
        .long descriptors

        .code16
        .org 0xFF0
        .globl reset
reset:  jmp boot
        .org 0x1000

        .section .note.GNU-stack, "", @progbits
