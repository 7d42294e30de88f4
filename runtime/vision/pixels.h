// Reading the caller's pictures, in any of their formats.
#pragma once

#include <cstdint>

#include "platform/status.h"
#include "thimble/thimble.h"

namespace thimble::vision {

// Some consecutive columns, or rows.
struct Extent {
  uint32_t first = 0;
  uint32_t end = 0;

  uint32_t count() const { return end - first; }
};

// The other two need an image that has passed this.
Status check_image(const thimble_image& image);

// Of its size, format and pixels, but not of any padding.
uint64_t hash_image(const thimble_image& image);

void read_rgb(const thimble_image& image, uint32_t row, Extent columns, uint8_t* rgb);

}  // namespace thimble::vision
