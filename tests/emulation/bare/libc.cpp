// All that the library wants of a C library. String instructions are what Bochs runs fastest.
#include <cstddef>
#include <cstdint>

extern "C" {

void* memcpy(void* to, const void* from, size_t bytes) {
  void* cursor = to;
  asm volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(bytes) : : "memory");
  return to;
}

void* memset(void* to, int value, size_t bytes) {
  void* cursor = to;
  asm volatile("rep stosb" : "+D"(cursor), "+c"(bytes) : "a"(value) : "memory");
  return to;
}

void* memmove(void* to, const void* from, size_t bytes) {
  if (to <= from) return memcpy(to, from, bytes);
  while (bytes-- > 0) static_cast<char*>(to)[bytes] = static_cast<const char*>(from)[bytes];
  return to;
}

int memcmp(const void* first, const void* second, size_t bytes) {
  const auto* a = static_cast<const uint8_t*>(first);
  const auto* b = static_cast<const uint8_t*>(second);
  size_t i = 0;
  while (i + 8 <= bytes &&
         *reinterpret_cast<const uint64_t*>(a + i) == *reinterpret_cast<const uint64_t*>(b + i)) {
    i += 8;
  }
  while (i < bytes && a[i] == b[i]) ++i;
  return i < bytes ? a[i] - b[i] : 0;
}

const void* memchr(const void* data, int value, size_t bytes) {
  for (const auto* byte = static_cast<const uint8_t*>(data); bytes-- > 0; ++byte) {
    if (*byte == static_cast<uint8_t>(value)) return byte;
  }
  return nullptr;
}

size_t strlen(const char* text) {
  return static_cast<const char*>(memchr(text, 0, PTRDIFF_MAX)) - text;
}

int strncmp(const char* a, const char* b, size_t bytes) {
  for (; bytes > 0 && *a != 0 && *a == *b; --bytes) ++a, ++b;
  return bytes > 0 ? static_cast<uint8_t>(*a) - static_cast<uint8_t>(*b) : 0;
}

}  // extern "C"
