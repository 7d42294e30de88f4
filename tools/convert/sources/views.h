// Renames, cuts and reorders a checkpoint's tensors without reading them. A view computes its rows
// from the stored ones when they are asked for. Here each value of a vector counts as a row.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/convert/sources/tensors.h"

namespace thimble::convert {

// Of the parts of names, between their dots. The first that matches a part replaces it.
using Renamings = std::vector<std::pair<std::string_view, std::string_view>>;

void rename_parts(Tensors& tensors, const Renamings& renamings);

// Checks it as expect_tensor does, and removes it.
StoredTensor take_tensor(Tensors& tensors, const std::string& name, const Shape& shape);

// Fails if the name is taken.
void put_tensor(Tensors& tensors, const std::string& name, StoredTensor tensor);

// Each of these is given tensors that have been checked.
StoredTensor picked_rows(const StoredTensor& source, std::vector<uint32_t> rows);
StoredTensor picked_columns(const StoredTensor& source, std::vector<uint32_t> columns);
StoredTensor sliced_rows(const StoredTensor& source, uint32_t first_row, uint32_t rows);
StoredTensor stacked(const StoredTensor& top, const StoredTensor& bottom);
StoredTensor mapped(const StoredTensor& source, std::function<float(uint32_t row, float)> map);

// Each row of a matrix becomes `parts` shorter ones.
StoredTensor cut_rows(const StoredTensor& source, uint32_t parts);

}  // namespace thimble::convert
