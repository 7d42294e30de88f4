#include "tools/convert/write/model_builder.h"

#include <algorithm>
#include <cstring>

#include "format/checksum.h"
#include "format/header.h"
#include "format/model_file.h"
#include "format/model_tables.h"
#include "tools/convert/base/failure.h"

namespace thimble::convert {
namespace {

MatrixShape entry_shape(const schema::MatrixT& entry) {
  return {static_cast<WeightType>(entry.type), entry.rows, entry.columns, entry.group_columns};
}

}  // namespace

ModelBuilder::ModelBuilder(TensorMap map, const Recipe& recipe) : TensorMap(std::move(map)) {
  place(recipe);
}

void ModelBuilder::place(const Recipe& recipe) {
  model.matrices.clear();
  uint64_t end_byte = 0;
  const auto add = [&](const std::string& name, uint32_t rows, uint32_t columns,
                       const Encoding& encoding) {
    schema::MatrixT& entry = make_table(model.matrices.emplace_back());
    entry.name = name;
    entry.type = static_cast<schema::WeightType>(encoding.type);
    entry.rows = rows;
    entry.columns = columns;
    entry.group_columns = encoding.group_columns;
    entry.offset = end_byte;
    end_byte += round_up(entry_shape(entry).bytes(), kFileAlignment);
    return static_cast<uint32_t>(model.matrices.size() - 1);
  };
  std::vector<std::string> all_names;
  for (const LinearGroup& group : groups) {
    for (const SourceMatrix& source : group.matrices) {
      const auto& [name, rows, index, bias, never_int4] = source;
      const std::vector<std::string> names = group.names_of(source);
      all_names.insert(all_names.end(), names.begin(), names.end());
      Encoding encoding = recipe.choose(names, group.role);
      if (never_int4 && encoding.type == WeightType::int4) encoding = {WeightType::int8};
      if (group.role == Role::per_layer_embedding)
        end_byte = round_up(end_byte, uint64_t{kChecksumBlockBytes});
      *index = add(name, rows, group.columns, encoding);
      if (group.tied_index != nullptr) *group.tied_index = *index;

      const uint32_t residual_rows = encoding.residual_rows(rows);
      if (group.role != Role::vocabulary || residual_rows == 0) continue;
      schema::MatrixT& entry = *model.matrices.back();
      (encoding.residual ? entry.residual : entry.common_residual) =
          static_cast<int32_t>(add(name + ".remainder", residual_rows, group.columns, encoding));
    }
  }
  recipe.check_globs(all_names);
  if (buffer.weights().size() != end_byte) buffer = ModelBuffer(end_byte);
}

Groups ModelBuilder::select(std::initializer_list<Role> roles,
                            std::optional<uint32_t> layer) const {
  Groups found;
  for (const LinearGroup& group : groups) {
    if (std::ranges::count(roles, group.role) > 0 && group.layer == layer.value_or(group.layer))
      found.push_back(&group);
  }
  return found;
}

const LinearGroup& ModelBuilder::group_like(const LinearGroup& copied) const {
  return *std::ranges::find(groups, copied.name(), &LinearGroup::name);
}

bool ModelBuilder::has_type(const Groups& some, std::initializer_list<WeightType> types) const {
  return std::ranges::any_of(some, [&](const LinearGroup* group) {
    return std::ranges::any_of(group->matrices, [&](const SourceMatrix& source) {
      return std::ranges::count(types, matrix(*source.index).type) > 0;
    });
  });
}

Matrix ModelBuilder::matrix(uint32_t index) const {
  const schema::MatrixT& entry = *model.matrices.at(index);
  return {entry_shape(entry), &buffer.weights()[addressable(entry.offset)]};
}

void ModelBuilder::verify() {
  const uint64_t weight_bytes = buffer.weights().size();
  model.block_checksums.resize(addressable(divide_up(weight_bytes, kChecksumBlockBytes)));
  const Bytes head = write_head(model, weight_bytes);
  const Status status =
      verify_model_tables(*schema::GetModel(&head[sizeof(ModelHeader)]), weight_bytes);
  if (!status.ok()) fail("the checkpoint does not run: {}", status.reason);
}

std::span<const uint8_t> ModelBuilder::seal() {
  const std::span<const uint8_t> weights = buffer.weights();
  model.block_checksums.clear();
  for (size_t offset = 0; offset < weights.size(); offset += kChecksumBlockBytes) {
    const size_t bytes = std::min<size_t>(weights.size() - offset, kChecksumBlockBytes);
    model.block_checksums.push_back(checksum(&weights[offset], bytes));
  }
  return buffer.put_head(write_head(model, weights.size()));
}

Bytes ModelBuilder::whole_file() {
  const std::span<const uint8_t> file = seal();
  return {file.begin(), file.end()};
}

Bytes write_head(const schema::ModelT& model, uint64_t weight_bytes, uint64_t least_bytes) {
  flatbuffers::FlatBufferBuilder builder;
  schema::FinishModelBuffer(builder, schema::Model::Pack(builder, &model));

  ModelHeader header;
  header.version = least_version(*schema::GetModel(builder.GetBufferPointer()));
  Bytes head(std::max(sizeof(header) + round_up(builder.GetSize(), kFileAlignment),
                      addressable(least_bytes)));
  header.metadata_bytes = static_cast<uint32_t>(head.size() - sizeof(header));
  header.weight_bytes = weight_bytes;
  std::memcpy(&head[sizeof(header)], builder.GetBufferPointer(), builder.GetSize());
  header.metadata_checksum = checksum(&head[sizeof(header)], header.metadata_bytes);
  header.header_checksum = header.expected_checksum();
  std::memcpy(head.data(), &header, sizeof(header));
  return head;
}

}  // namespace thimble::convert
