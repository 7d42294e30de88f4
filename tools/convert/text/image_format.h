#pragma once

#include <cstdint>
#include <memory>

#include "format/vision_generated.h"
#include "tools/convert/text/import_tokenizer.h"

namespace thimble::convert {

// The markup that SmolVLM's processor puts around pictures of up to `grid_tiles` tiles a side. The
// sizes are left zero. Throws std::runtime_error if the tokenizer lacks a marker.
std::unique_ptr<schema::ImageFormatT> make_image_format(uint32_t grid_tiles,
                                                        const TokenIds& control_ids);

}  // namespace thimble::convert
