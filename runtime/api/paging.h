// Which of a model's weights are loaded, when the tables of which a token reads one row are not.
#pragma once

#include <cstdint>

#include "format/model_file.h"
#include "platform/status.h"

namespace thimble {

struct Residency {
  uint32_t first_block = 0;
  uint32_t end_block = 0;
  uint64_t paged_bytes = 0;  // Of the other blocks.
};

// `paging` is a thimble_paging, or is refused.
Result<Residency> find_residency(const ModelFile& model, int32_t paging);

}  // namespace thimble
