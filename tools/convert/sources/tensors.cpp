#include "tools/convert/sources/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "arena/checked.h"
#include "format/tiles.h"
#include "kernels/kernels.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/sources/stored_types.h"

namespace thimble::convert {
namespace {

constexpr uint64_t kPieceValues = 1U << 23U;

FloatMatrix read_stored(const std::string& name, const StoredTensor& tensor, uint32_t first_row,
                        uint32_t rows, uint32_t columns) {
  const StoredType& type = *find_stored_type(tensor.type);
  FloatMatrix matrix(rows, columns);
  std::vector<uint8_t> blocks(addressable(type.bytes_of(columns)));
  std::ifstream file(tensor.file, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(tensor.offset + uint64_t{first_row} * blocks.size()));
  for (uint32_t row = 0; row < rows; ++row) {
    if (!file.read(reinterpret_cast<char*>(blocks.data()), std::ssize(blocks))) {
      fail("cannot read {}: {}", tensor.file.string(), std::generic_category().message(errno));
    }
    type.decode(blocks.data(), matrix[row]);
  }
  if (tensor.amend) tensor.amend(first_row, matrix);
  const kernels::KernelSet& kernels = *kernels::supported_set(0);
  for (uint32_t row = 0; row < rows; ++row) {
    if (kernels.all_finite(matrix[row].data(), columns)) continue;
    fail(
        "{} holds NaN or infinity; download the checkpoint again, or use one from before its "
        "training diverged",
        name);
  }
  return matrix;
}

const StoredTensor& find_tensor(const Tensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) fail("the checkpoint lacks the tensor {}; download it again", name);
  return found->second;
}

}  // namespace

uint64_t StoredTensor::values() const {
  uint64_t count = 1;
  for (const uint64_t extent : shape) count = saturating_multiply(count, extent);
  return count;
}

uint64_t total_values(const Tensors& tensors) {
  uint64_t values = 0;
  for (const auto& [name, tensor] : tensors) values += tensor.values();
  return values;
}

uint64_t total_bytes(const Tensors& tensors) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes;
  return bytes;
}

uint32_t tensor_extent(const Tensors& tensors, const std::string& name, size_t axis,
                       uint32_t most) {
  const Shape& shape = find_tensor(tensors, name).shape;
  if (axis >= shape.size() || shape[axis] == 0 || shape[axis] > most) {
    fail("{} has the shape [{}], where axis {} must be from 1 to {}", name, fmt::join(shape, ", "),
         axis, most);
  }
  return static_cast<uint32_t>(shape[axis]);
}

void expect_tensor(const Tensors& tensors, const std::string& name, const Shape& shape) {
  const StoredTensor& tensor = find_tensor(tensors, name);
  tensor.expected = true;
  const StoredType* type = find_stored_type(tensor.type);
  if (type == nullptr) {
    fail("{} has the type {}; convert a checkpoint in BF16, F16 or F32", name, tensor.type);
  }
  if (tensor.shape != shape) {
    fail(
        "{} has the shape [{}], but the configuration implies [{}]; use the config.json that was "
        "saved with these weights",
        name, fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
  }
  if (tensor.view) return;  // Its source was checked.
  const uint64_t bytes = type->bytes_of(tensor.values());
  if (tensor.bytes != bytes || shape.back() % type->block_values != 0) {
    fail("{} has {} bytes where its shape needs {}; download {} again", name, tensor.bytes, bytes,
         tensor.file.string());
  }
}

StoredTensor::Reader stored_reader(const std::string& name, const StoredTensor& tensor) {
  return [name, tensor](uint32_t first_row, uint32_t rows) {
    const auto all_rows = static_cast<uint32_t>(tensor.shape.front());
    if (tensor.shape.size() > 1) {
      return read_stored(name, tensor, first_row, rows,
                         static_cast<uint32_t>(tensor.values() / all_rows));
    }
    FloatMatrix some(rows, 1);
    std::copy_n(&read_stored(name, tensor, 0, 1, all_rows).values[first_row], rows,
                some.values.begin());
    return some;
  };
}

FloatMatrix read_rows(const Tensors& tensors, const std::string& name, uint32_t first_row,
                      uint32_t rows) {
  const StoredTensor& tensor = tensors.at(name);
  return tensor.view ? tensor.view(first_row, rows) : stored_reader(name, tensor)(first_row, rows);
}

FloatMatrix read_tensor(const Tensors& tensors, const std::string& name) {
  const Shape& shape = tensors.at(name).shape;
  FloatMatrix matrix = read_rows(tensors, name, 0, static_cast<uint32_t>(shape.front()));
  if (shape.size() == 1) std::swap(matrix.rows, matrix.columns);
  return matrix;
}

void for_each_piece(const Tensors& tensors, const std::string& name,
                    const std::function<void(uint32_t, const FloatMatrix&)>& visit) {
  const StoredTensor& tensor = tensors.at(name);
  const auto rows = static_cast<uint32_t>(tensor.shape.front());
  const auto step = static_cast<uint32_t>(
      round_up(divide_up(kPieceValues, tensor.values() / rows), uint64_t{kStripRows}));
  for (uint32_t first = 0; first < rows; first += step)
    visit(first, read_rows(tensors, name, first, std::min(step, rows - first)));
}

std::vector<float> read_vector(const Tensors& tensors, const std::string& name,
                               const Shape& shape) {
  expect_tensor(tensors, name, shape);
  const FloatMatrix tensor = read_tensor(tensors, name);
  return {tensor.values.begin(), tensor.values.end()};
}

void check_values(const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors)
    for_each_piece(tensors, name, [](uint32_t /*first_row*/, const FloatMatrix& /*rows*/) {});
}

void fail_header(const std::filesystem::path& file) {
  fail("{} has a damaged header; download it again", file.string());
}

void fail_cut(const std::filesystem::path& file, uint64_t needed_bytes) {
  fail("{} is cut short: it has {} bytes and needs at least {}; download it again", file.string(),
       std::filesystem::file_size(file), needed_bytes);
}

}  // namespace thimble::convert
