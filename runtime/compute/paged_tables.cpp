#include "runtime/compute/paged_tables.h"

#include <algorithm>
#include <utility>

#include "format/model_tables.h"
#include "runtime/compute/loader.h"

namespace thimble {
namespace {

uint32_t paging_buffer_bytes(const ModelFile& model) {
  uint32_t bytes = kChecksumBlockBytes;
  for (uint32_t index = 0; index < model.model().matrices()->size(); ++index) {
    if (!model.has_at_hand(index))
      bytes = std::max(bytes, shape_of(*model.model().matrices()->Get(index)).strip_bytes());
  }
  return bytes;
}

}  // namespace

PagedTables::PagedTables(Arena& arena, const ModelFile& resident)
    : model_(resident),
      buffer_(arena.take<uint8_t>(Purpose::workspace, paging_buffer_bytes(resident))),
      verified_(arena.take<bool>(Purpose::runtime, resident.model().block_checksums()->size())) {
  if (arena.placing()) std::fill_n(verified_, resident.model().block_checksums()->size(), false);
}

Status PagedTables::take_failure() { return std::exchange(failure_, {}); }

Matrix PagedTables::read_strip(uint32_t matrix_index, uint32_t row) {
  const schema::Matrix& entry = *model_.model().matrices()->Get(matrix_index);
  const MatrixShape shape = shape_of(entry);
  const uint32_t bytes = shape.strip_bytes();
  if (failure_.ok()) failure_ = fetch(entry.offset() + uint64_t{row / kStripRows} * bytes, bytes);
  return {shape, failure_.ok() ? buffer_ : nullptr};
}

Status PagedTables::fetch(uint64_t offset, uint32_t bytes) {
  if (offset == buffered_offset_ && bytes == buffered_bytes_) return {};
  buffered_offset_ = kNothing;
  const auto end_block = static_cast<uint32_t>(divide_up(offset + bytes, kChecksumBlockBytes));
  for (auto block = static_cast<uint32_t>(offset / kChecksumBlockBytes); block < end_block;
       ++block) {
    if (verified_[block]) continue;
    THIMBLE_TRY(copy_bytes(file_, model_.block_offset(block), model_.block_bytes(block), buffer_));
    THIMBLE_TRY(model_.part(block, block + 1, buffer_).verify_block(block));
    verified_[block] = true;
  }
  THIMBLE_TRY(copy_bytes(file_, model_.head_bytes() + offset, bytes, buffer_));
  buffered_offset_ = offset;
  buffered_bytes_ = bytes;
  return {};
}

}  // namespace thimble
