// The 64 bytes that open a .thm file. docs/reference/format.md specifies them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "format/checksum.h"

namespace thimble {

static_assert(std::endian::native == std::endian::little, "files are used in place");

// The metadata, the weights and every matrix start at a multiple of this.
constexpr uint32_t kFileAlignment = 64;

// The high bit and the line endings show up a transfer that took the file for text.
constexpr std::array<uint8_t, 8> kModelMagic = {0x89, 'T', 'H', 'M', '\r', '\n', 0x1A, '\n'};
// The newest format. A file states the oldest that describes it, so older readers run what they
// can.
constexpr uint32_t kModelVersion = 2;

struct ModelHeader {
  std::array<uint8_t, 8> magic = kModelMagic;
  uint32_t version = kModelVersion;
  uint32_t metadata_bytes = 0;  // With its padding.
  uint64_t weight_bytes = 0;
  uint64_t metadata_checksum = 0;
  std::array<uint64_t, 3> reserved = {};
  // Of all that precedes it, so that a damaged size is not mistaken for a cut file.
  uint64_t header_checksum = 0;

  uint64_t expected_checksum() const {
    return checksum(this, offsetof(ModelHeader, header_checksum));
  }
};
static_assert(sizeof(ModelHeader) == kFileAlignment);

}  // namespace thimble
