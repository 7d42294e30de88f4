#include "tools/convert/sources/low_rank.h"

#include <Eigen/Core>
#include <cmath>

namespace thimble::convert {

// Each value is summed in one order, so that every CPU gives the same file.
void LowRankUpdate::apply(uint64_t first_row, FloatMatrix& rows) const {
  Eigen::ArrayXf change(rows.columns);
  for (uint32_t index = 0; index < rows.rows; ++index) {
    const auto place = static_cast<size_t>(first_row + index);
    change.setZero();
    for (uint32_t part = 0; part < right.rows; ++part)
      change += left[place][part] * Eigen::ArrayXf::Map(right[part].data(), right.columns);
    auto row = Eigen::ArrayXf::Map(rows[index].data(), rows.columns);
    row += scale * change;
    if (lengths.empty()) continue;
    double squares = 0;
    for (const double value : rows[index]) squares += value * value;
    if (squares > 0) row *= static_cast<float>(lengths[place] / std::sqrt(squares));
  }
}

}  // namespace thimble::convert
