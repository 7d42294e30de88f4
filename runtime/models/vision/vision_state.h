#pragma once

#include <atomic>
#include <cstdint>

#include "format/transfer.h"
#include "runtime/models/vision/encoder.h"
#include "runtime/models/vision/frame_log.h"

namespace thimble::vision {

// One session's side of vision: the tokens of its latest tile, and what it keeps of its frames. For
// a model that takes only text it is empty.
class VisionState {
 public:
  VisionState(Arena& arena, const ModelFile& model, bool remembers);

  void forget();

  // The decoder's vectors for the tile with this key, or null if another has taken its place.
  const float* rows_of(uint64_t key) const { return key == key_ ? rows_ : nullptr; }

  // Both give up if `cancelled` is set.
  void encode_tile(const EncoderContext& context, const thimble_image& image, uint32_t tile,
                   uint64_t key, const std::atomic<uint32_t>& cancelled);
  thimble_frame_report encode_frame(const EncoderContext& context, const thimble_frame& frame,
                                    const std::atomic<uint32_t>& cancelled);
  static constexpr uint64_t kFrameKey = 1;

  uint64_t frames() const { return log_ != nullptr ? log_->frames() : 0; }
  bool has_frame() const { return frames() > 0 && key_ == kFrameKey; }  // The latest one's vectors.
  FrameLog& log() const { return *log_; }

  // What it keeps of patches is left behind, so the next frame is computed whole.
  void transfer(Transfer& transfer);
  static uint64_t most_transfer_bytes(const ModelFile& model);

 private:
  static constexpr uint64_t kNoKey = 0;

  uint32_t row_floats_ = 0;
  float* rows_ = nullptr;
  uint64_t key_ = kNoKey;
  FrameLog* log_ = nullptr;
  uint8_t* reference_ = nullptr;  // The pixels that each patch was last computed from.
  PatchCache patch_cache_;
  bool has_reference_ = false;  // And so has the patch cache, if there is one.
};

}  // namespace thimble::vision
