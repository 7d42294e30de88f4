// A checkpoint's tensors, which stay on disk until they are read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tools/convert/base/buffers.h"

namespace thimble::convert {

using Shape = std::vector<uint64_t>;  // Rows first.

struct StoredTensor {
  // Gives some rows. Each value of a vector counts as one.
  using Reader = std::function<FloatMatrix(uint32_t first_row, uint32_t rows)>;

  std::filesystem::path file;
  std::string type;
  Shape shape;
  uint64_t offset = 0;  // From the start of the file.
  uint64_t bytes = 0;
  // If it is set, it changes stored rows as they are read.
  std::function<void(uint64_t first_row, FloatMatrix& rows)> amend;
  Reader view;                    // If it is set, the rows come from here and not from the file.
  mutable bool expected = false;  // Those that never are have no place in the model.

  uint64_t values() const;
};

using Tensors = std::map<std::string, StoredTensor>;  // By the names that transformers uses.

uint64_t total_values(const Tensors& tensors);
uint64_t total_bytes(const Tensors& tensors);

// Fails unless the tensor exists, has this shape and can be read.
void expect_tensor(const Tensors& tensors, const std::string& name, const Shape& shape);

// Fails unless it is from 1 to `most`.
uint32_t tensor_extent(const Tensors& tensors, const std::string& name, size_t axis, uint32_t most);

// Of a tensor that was expected. A vector comes as one row, and any other tensor has a row for each
// step of its first index. Fails on NaN and infinity.
FloatMatrix read_tensor(const Tensors& tensors, const std::string& name);

// Some rows of a matrix that was expected.
FloatMatrix read_rows(const Tensors& tensors, const std::string& name, uint32_t first_row,
                      uint32_t rows);

// Reads it in pieces of some tens of MiB, in order. Each but the last is a multiple of 16 rows.
void for_each_piece(const Tensors& tensors, const std::string& name,
                    const std::function<void(uint32_t first_row, const FloatMatrix&)>& visit);

// Reads from the file, whatever the tensor's view. The name is for errors.
StoredTensor::Reader stored_reader(const std::string& name, const StoredTensor& tensor);

// Expects it, and reads all its values.
std::vector<float> read_vector(const Tensors& tensors, const std::string& name, const Shape& shape);

// Reads every tensor, so that a bad value is found before the long work and not during it.
void check_values(const Tensors& tensors);

[[noreturn]] void fail_header(const std::filesystem::path& file);
[[noreturn]] void fail_cut(const std::filesystem::path& file, uint64_t needed_bytes);

}  // namespace thimble::convert
