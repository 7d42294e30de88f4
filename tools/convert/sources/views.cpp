#include "tools/convert/sources/views.h"

#include <algorithm>

#include "tools/convert/base/failure.h"

namespace thimble::convert {
namespace {

StoredTensor view_of(const StoredTensor& source, uint64_t rows, StoredTensor::Reader reader) {
  StoredTensor view = {source.file, source.type, source.shape};
  view.shape.front() = rows;
  view.bytes = source.bytes / source.shape.front() * rows;
  view.view = std::move(reader);
  return view;
}

}  // namespace

void rename_parts(Tensors& tensors, const Renamings& renamings) {
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    std::string renamed;
    for (size_t start = 0; start <= name.size();) {
      const size_t end = std::min(name.find('.', start), name.size());
      const std::string_view part = std::string_view(name).substr(start, end - start);
      const auto found = std::ranges::find(renamings, part, &Renamings::value_type::first);
      renamed.append(start > 0 ? "." : "").append(found != renamings.end() ? found->second : part);
      start = end + 1;
    }
    put_tensor(tensors, renamed, std::move(tensor));
  }
}

StoredTensor take_tensor(Tensors& tensors, const std::string& name, const Shape& shape) {
  expect_tensor(tensors, name, shape);
  StoredTensor tensor = std::move(tensors.extract(name).mapped());
  tensor.expected = false;
  if (!tensor.view) tensor.view = stored_reader(name, tensor);
  return tensor;
}

void put_tensor(Tensors& tensors, const std::string& name, StoredTensor tensor) {
  if (!tensors.emplace(name, std::move(tensor)).second)
    fail("the checkpoint holds {} twice, under different names; keep one", name);
}

StoredTensor picked_rows(const StoredTensor& source, std::vector<uint32_t> rows) {
  const size_t count = rows.size();
  return view_of(source, count,
                 [read = source.view, rows = std::move(rows)](uint32_t first, uint32_t wanted) {
                   const std::span some = std::span(rows).subspan(first, wanted);
                   const auto [least, most] = std::ranges::minmax(some);
                   const FloatMatrix all = read(least, most - least + 1);
                   FloatMatrix out(wanted, all.columns);
                   for (uint32_t row = 0; row < wanted; ++row)
                     std::ranges::copy(all[some[row] - least], out[row].begin());
                   return out;
                 });
}

StoredTensor picked_columns(const StoredTensor& source, std::vector<uint32_t> columns) {
  return view_of(source, source.shape.front(),
                 [read = source.view, columns = std::move(columns)](uint32_t first, uint32_t rows) {
                   const FloatMatrix all = read(first, rows);
                   FloatMatrix out(rows, all.columns);
                   for (uint32_t row = 0; row < rows; ++row) {
                     for (uint32_t column = 0; column < all.columns; ++column)
                       out[row][column] = all[row][columns[column]];
                   }
                   return out;
                 });
}

StoredTensor sliced_rows(const StoredTensor& source, uint32_t first_row, uint32_t rows) {
  return view_of(source, rows, [read = source.view, first_row](uint32_t first, uint32_t wanted) {
    return read(first_row + first, wanted);
  });
}

StoredTensor stacked(const StoredTensor& top, const StoredTensor& bottom) {
  const auto top_rows = static_cast<uint32_t>(top.shape.front());
  const auto bottom_rows = static_cast<uint32_t>(bottom.shape.front());
  const auto read_both = [=, upper = top.view, lower = bottom.view](uint32_t first, uint32_t rows) {
    if (first >= top_rows) return lower(first - top_rows, rows);
    FloatMatrix out = upper(first, std::min(rows, top_rows - first));
    if (out.rows == rows) return out;
    const FloatMatrix rest = lower(0, rows - out.rows);
    out.values.insert(out.values.end(), rest.values.begin(), rest.values.end());
    out.rows = rows;
    return out;
  };
  return view_of(top, top_rows + bottom_rows, read_both);
}

StoredTensor mapped(const StoredTensor& source, std::function<float(uint32_t, float)> map) {
  return view_of(source, source.shape.front(),
                 [read = source.view, map = std::move(map)](uint32_t first, uint32_t rows) {
                   FloatMatrix out = read(first, rows);
                   for (uint32_t row = 0; row < rows; ++row) {
                     for (float& value : out[row]) value = map(first + row, value);
                   }
                   return out;
                 });
}

StoredTensor cut_rows(const StoredTensor& source, uint32_t parts) {
  StoredTensor view = source;
  view.shape = {source.shape.front() * parts, source.shape.back() / parts};
  view.view = [read = source.view, parts](uint32_t first, uint32_t rows) {
    const FloatMatrix whole = read(first / parts, (first + rows - 1) / parts - first / parts + 1);
    FloatMatrix out(rows, whole.columns / parts);
    std::copy_n(&whole.values[size_t{first % parts} * out.columns], out.values.size(),
                out.values.begin());
    return out;
  };
  return view;
}

}  // namespace thimble::convert
