#include "board.h"

#include <string.h>

/* ---- Semihosting ----------------------------------------------------------------------------- */

enum { SYS_OPEN = 1, SYS_CLOSE = 2, SYS_WRITE = 5, SYS_READ = 6, SYS_SEEK = 10, SYS_EXIT = 32 };
enum { READ = 1, UPDATE = 3, REPLACE = 5, APPEND = 9 }; /* fopen's rb, r+b, wb and ab. */

static int32_t host(uint32_t operation, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t block[] = {first, second, third};
  register uint32_t r0 __asm__("r0") = operation;
  register const uintptr_t* r1 __asm__("r1") = block;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return (int32_t)r0;
}

static int32_t open_file(const char* name, uint32_t mode) {
  return host(SYS_OPEN, (uintptr_t)name, mode, strlen(name));
}

static void stop(int status) { host(SYS_EXIT, 0x20026 /* An orderly exit. */, status, 0); }

/* ---- Console --------------------------------------------------------------------------------- */

static int32_t input, output, errors;

/* Reads and writes return how many bytes are left over. */
bool board_read(char* byte) { return host(SYS_READ, input, (uintptr_t)byte, 1) == 0; }

void board_write(const char* text, size_t bytes) {
  if (bytes > 0) host(SYS_WRITE, output, (uintptr_t)text, bytes);
}

void board_log(const char* line) {
  host(SYS_WRITE, errors, (uintptr_t)line, strlen(line));
  host(SYS_WRITE, errors, (uintptr_t) "\n", 1);
}

void board_halt(void) { stop(1); }

/* ---- Flash ----------------------------------------------------------------------------------- */

static const char* const bank_files[] = {"bank0.bin", "bank1.bin"};

static bool transfer(uint32_t operation, uint32_t bank, uint64_t offset, const void* data,
                     size_t bytes) {
  const int32_t file = open_file(bank_files[bank], operation == SYS_READ ? READ : UPDATE);
  if (file < 0) return false;
  const bool done = host(SYS_SEEK, file, (uintptr_t)offset, 0) == 0 &&
                    host(operation, file, (uintptr_t)data, bytes) == 0;
  return host(SYS_CLOSE, file, 0, 0) == 0 && done;
}

static bool erase_bank(void* context, uint32_t bank) {
  (void)context;
  const int32_t file = open_file(bank_files[bank], REPLACE);
  return file >= 0 && host(SYS_CLOSE, file, 0, 0) == 0;
}

static bool write_bank(void* context, uint32_t bank, uint64_t offset, const void* data,
                       size_t bytes) {
  (void)context;
  return transfer(SYS_WRITE, bank, offset, data, bytes);
}

/* What the file lacks reads as erased flash. */
static bool read_bank(void* context, uint32_t bank, uint64_t offset, void* out, size_t bytes) {
  (void)context;
  memset(out, 0xFF, bytes);
  transfer(SYS_READ, bank, offset, out, bytes);
  return true;
}

const thimble_storage board_flash = {.struct_size = sizeof(thimble_storage),
                                     .bank_bytes = 64 << 20,
                                     .erase = erase_bank,
                                     .write = write_bank,
                                     .read = read_bank};

/* ---- Clock ----------------------------------------------------------------------------------- */

#define CPU_HERTZ 32000000
#define SYST_CSR (*(volatile uint32_t*)0xE000E010)
#define SYST_RVR (*(volatile uint32_t*)0xE000E014)

static volatile uint64_t milliseconds;

static void tick(void) { ++milliseconds; }

uint64_t board_nanoseconds(void) {
  uint64_t seen;
  do {
    seen = milliseconds;
  } while (seen != milliseconds); /* A tick may fall between its two words. */
  return seen * 1000000;
}

/* ---- Start-up -------------------------------------------------------------------------------- */

#define CPACR (*(volatile uint32_t*)0xE000ED88)

extern char stack_end[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

void board_reset(void) {
  CPACR |= 0xFU << 20; /* Floating point and Helium. */
  __asm__ volatile("dsb\n\tisb" : : : "memory");
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));

  input = open_file(":tt", READ);
  output = open_file(":tt", REPLACE);
  errors = open_file(":tt", APPEND);
  SYST_RVR = CPU_HERTZ / 1000 - 1;
  SYST_CSR = 7; /* On, interrupting, and counting the CPU's clock. */
  stop(main());
}

static void fault(void) {
  board_log("hard fault");
  board_halt();
}

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*handlers[15])(void);
} vectors = {stack_end, {board_reset, fault, fault, [14] = tick}};
