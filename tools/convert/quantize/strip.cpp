#include "tools/convert/quantize/strip.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/numerics.h"

namespace thimble::convert {

static_assert(sizeof(Lanes) == kRowScalesBytes);

Strip gather_strip(const FloatMatrix& matrix, uint32_t strip, uint32_t columns) {
  Strip gathered(columns, Lanes::Zero());
  const uint32_t first = strip * kStripRows;
  transpose(matrix[first].data(), matrix.columns, std::min(kStripRows, matrix.rows - first),
            matrix.columns, gathered.front().data(), kStripRows);
  return gathered;
}

void hadamard(Strip& strip) {
  for (size_t half = 1; half < kUnitColumns; half *= 2) {
    for (size_t first = 0; first < strip.size(); first += 2 * half) {
      for (size_t low = first; low < first + half; ++low) {
        const Lanes difference = strip[low] - strip[low + half];
        strip[low] += strip[low + half];
        strip[low + half] = difference;
      }
    }
  }
  static_assert(kUnitColumns == 8 * 8);
  for (Lanes& column : strip) column /= 8;
}

bool pack_floats(const Strip& strip, WeightType type, uint8_t* out) {
  if (type == WeightType::fp32) {
    std::memcpy(out, strip.front().data(), strip.size() * sizeof(Lanes));
    return true;
  }
  for (const Lanes& column : strip) {
    if (column.abs().maxCoeff() > kernels::kLargestHalf) return false;
    for (const float value : column) {
      const kernels::Half half = kernels::float_to_half(value);
      std::memcpy(out, &half, sizeof(half));
      out += sizeof(half);
    }
  }
  return true;
}

void pack_integers(const QuantizedStrip& strip, const MatrixShape& shape, uint8_t* out) {
  std::memcpy(out, strip.row_scales.data(), kRowScalesBytes);
  // A row of zeros, or one past the end, stays zero bytes.
  std::array<uint32_t, kStripRows> masks{};
  for (uint32_t lane = 0; lane < kStripRows; ++lane)
    masks[lane] = strip.row_scales[lane] == 0 ? 0 : UINT8_MAX;
  const auto byte = [&](const Lanes& values, uint32_t lane) {
    return static_cast<uint32_t>(static_cast<int32_t>(values[lane])) & masks[lane];
  };
  for (uint32_t group = 0; group < shape.groups(); ++group) {
    uint8_t* entry = out + shape.group_offset(group);
    for (uint32_t lane = 0; lane < kStripRows; ++lane) {
      entry[lane] = static_cast<uint8_t>(byte(strip.sub_scales[group], lane));
      entry[kStripRows + lane] = static_cast<uint8_t>(byte(strip.zero_points[group], lane));
    }
  }
  const uint32_t tile_columns = 32 / shape.weight_bits();
  for (uint32_t first = 0; first < strip.codes.size(); first += tile_columns) {
    std::array<uint32_t, kStripRows> tile{};
    for (uint32_t at = 0; at < tile_columns; ++at) {
      const uint32_t shift = at % 4 * 8 + MatrixShape::nibble_shift(at);
      for (uint32_t lane = 0; lane < kStripRows; ++lane)
        tile[lane] |= byte(strip.codes[first + at], lane) << shift;
    }
    std::memcpy(out + shape.code_offset(0, first), tile.data(), kTileBytes);
  }
}

Strip unpack_integers(const Matrix& matrix, uint32_t strip) {
  const uint8_t* data = matrix.strip(strip);
  Lanes row_scales;
  std::memcpy(row_scales.data(), data, kRowScalesBytes);
  Strip values(matrix.padded_columns());
  for (uint32_t column = 0; column < values.size(); ++column) {
    for (uint32_t lane = 0; lane < kStripRows; ++lane) {
      const uint8_t byte = data[matrix.code_offset(lane, column)];
      if (matrix.type == WeightType::int8) {
        values[column][lane] = static_cast<int8_t>(byte);
        continue;
      }
      const uint8_t* entry = data + matrix.group_offset(column / matrix.group_columns) + lane;
      const int32_t code = (byte >> MatrixShape::nibble_shift(column)) & 15;
      values[column][lane] =
          static_cast<float>(entry[0] * (code * kZeroPointSteps - entry[kStripRows])) /
          kZeroPointSteps;
    }
    values[column] *= row_scales;
  }
  return values;
}

}  // namespace thimble::convert
