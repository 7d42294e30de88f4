// The body of a snapshot: a stream of bytes, cut into frames that are compressed and checksummed.
#pragma once

#include <array>
#include <cstdint>

#include "format/lz4_block.h"
#include "format/snapshot_head.h"
#include "format/transfer.h"
#include "platform/storage.h"

namespace thimble {

constexpr uint32_t kFrameRawBytes = 8192;

struct FrameHeader {
  uint64_t checksum = 0;  // Of the rest of the frame, with its padding.
  uint64_t previous_checksum = 0;
  uint32_t raw_bytes = 0;
  uint32_t stored_bytes = 0;  // The same, if LZ4 would not have shrunk them.
  uint64_t reserved = 0;
};
static_assert(sizeof(FrameHeader) == platform::kWriteAlignment);

struct FrameBuffers {
  alignas(64) std::array<uint8_t, kLz4StateBytes> lz4_state;
  std::array<uint8_t, kFrameRawBytes> raw;
  FrameHeader header;
  std::array<uint8_t, kFrameRawBytes> stored;
};

class FrameWriter final : public Transfer {
 public:
  // Counts the body into the snapshot's head as it goes.
  FrameWriter(platform::Storage& storage, StoredSnapshot& snapshot, FrameBuffers& buffers)
      : Transfer(Direction::write), storage_(storage), snapshot_(snapshot), buffers_(buffers) {}

  Status finish();

 private:
  Status move(std::span<uint8_t> bytes) override;
  Status write_frame();

  platform::Storage& storage_;
  StoredSnapshot& snapshot_;
  FrameBuffers& buffers_;
  uint32_t filled_bytes_ = 0;
};

class FrameReader final : public Transfer {
 public:
  FrameReader(platform::Storage& storage, const StoredSnapshot& snapshot, FrameBuffers& buffers)
      : Transfer(Direction::read), storage_(storage), snapshot_(snapshot), buffers_(buffers) {}

  // Reads every frame that is left, for the sake of its checksum.
  Status verify();

  bool at_end() const { return left_.empty() && read_bytes_ == snapshot_.head.body_bytes; }

 private:
  Status move(std::span<uint8_t> bytes) override;
  Status read_frame();

  platform::Storage& storage_;
  const StoredSnapshot& snapshot_;
  FrameBuffers& buffers_;
  std::span<const uint8_t> left_;
  uint64_t read_bytes_ = 0;
  uint64_t last_checksum_ = 0;
};

}  // namespace thimble
