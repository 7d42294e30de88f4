#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <vector>

#include "format/header.h"
#include "tools/host/memory.h"

namespace thimble::convert {

// Small pages would spend a tenth of a conversion on faults.
template <class T>
struct AlignedAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{kFileAlignment};

  AlignedAllocator() = default;
  template <class U>
  explicit AlignedAllocator(const AlignedAllocator<U>& /*other*/) {}

  T* allocate(size_t count) {
    void* data = operator new(count * sizeof(T), kAlignment);
    host::prefer_huge_pages(data, count * sizeof(T));
    return static_cast<T*>(data);
  }
  void deallocate(T* data, size_t /*count*/) { operator delete(data, kAlignment); }
  bool operator==(const AlignedAllocator&) const = default;
};

// Aligned as model files, arenas and kernels require.
template <class T>
using AlignedVector = std::vector<T, AlignedAllocator<T>>;
using Bytes = AlignedVector<uint8_t>;

// A size from a file, on a machine whose size_t may have 32 bits.
inline size_t addressable(uint64_t bytes) {
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  return static_cast<size_t>(bytes);
}

struct FloatMatrix {
  uint32_t rows = 0;
  uint32_t columns = 0;
  AlignedVector<float> values;  // Row after row.

  FloatMatrix() = default;
  FloatMatrix(uint32_t row_count, uint32_t column_count)
      : rows(row_count), columns(column_count), values(size_t{rows} * columns) {}

  std::span<float> operator[](size_t row) { return {values.data() + row * columns, columns}; }
  std::span<const float> operator[](size_t row) const {
    return {values.data() + row * columns, columns};
  }
  bool operator==(const FloatMatrix&) const = default;
};

// to[column * to_stride + row] = from[row * from_stride + column]
void transpose(const float* from, size_t from_stride, uint32_t rows, uint32_t columns, float* to,
               size_t to_stride);
FloatMatrix transposed(const FloatMatrix& matrix);

}  // namespace thimble::convert
