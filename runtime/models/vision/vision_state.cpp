#include "runtime/models/vision/vision_state.h"

#include <algorithm>
#include <numeric>

#include "runtime/models/vision/motion.h"

namespace thimble::vision {
namespace {

uint32_t row_floats_of(const ModelFile& model) {
  return TileShape(model.encoder()).tokens() * model.decoder().hidden_size();
}

}  // namespace

VisionState::VisionState(Arena& arena, const ModelFile& model, bool remembers) {
  if (!model.has_encoder()) return;
  row_floats_ = row_floats_of(model);
  rows_ = arena.take<float>(Purpose::sessions, row_floats_);
  log_ = arena.take<FrameLog>(Purpose::sessions, 1);
  reference_ = arena.take<uint8_t>(Purpose::frames, TileShape(model.encoder()).bytes());
  if (remembers) patch_cache_ = PatchCache(arena, model);
  forget();
}

void VisionState::forget() {
  key_ = kNoKey;
  has_reference_ = false;
  if (log_ != nullptr) new (log_) FrameLog;
}

void VisionState::encode_tile(const EncoderContext& context, const thimble_image& image,
                              uint32_t tile, uint64_t key, const std::atomic<uint32_t>& cancelled) {
  Arena scratch(context.scratch);
  Encoder encoder(scratch, context);
  const auto patches =
      encoder.cut(image, picture_tile(*context.model.model().vision(), image, tile));
  if (encoder.encode(patches, patch_cache_, cancelled, rows_)) key_ = key;
}

thimble_frame_report VisionState::encode_frame(const EncoderContext& context,
                                               const thimble_frame& frame,
                                               const std::atomic<uint32_t>& cancelled) {
  const TileShape shape(context.model.encoder());
  Arena scratch(context.scratch);
  Encoder encoder(scratch, context);
  std::span patches =
      encoder.cut(frame.image, frame_tile(*context.model.model().vision(), frame.image));

  Motion motion{shape.patches(), shape.patches()};
  if (has_reference_)
    motion = find_motion(shape, encoder.pixels(), reference_, frames(), patches.data());
  thimble_frame_report report{.frame = THIMBLE_NO_FRAME, .changed_patches = motion.changed};
  if (motion.changed == 0 && !frame.every_patch) {
    report.work = THIMBLE_FRAME_SKIPPED;
    return report;
  }

  // After a cut or a pan, the patches that look the same no longer mean the same.
  const bool partial =
      context.remembers && !frame.every_patch && motion.changed <= shape.patches() / 2;
  if (partial) {
    patches = patches.first(motion.chosen);
  } else {
    std::iota(patches.begin(), patches.end(), 0U);
  }
  has_reference_ = encoder.encode(patches, patch_cache_, cancelled, rows_);
  if (!has_reference_) {
    report.work = THIMBLE_FRAME_CANCELLED;
    return report;
  }
  for (const size_t patch : patches) {
    const size_t offset = patch * shape.patch_bytes();
    std::copy_n(encoder.pixels() + offset, shape.patch_bytes(), reference_ + offset);
  }
  key_ = kFrameKey;
  report.work = partial ? THIMBLE_FRAME_PARTIAL : THIMBLE_FRAME_WHOLE;
  report.frame = frames();
  report.encoded_patches = static_cast<uint32_t>(patches.size());
  return report;
}

// The latest tile is kept, since an edit just after a picture has to compute its last tokens again.
// A frame's serves the questions about that frame alone.
void VisionState::transfer(Transfer& transfer) {
  if (log_ == nullptr) return;
  uint32_t tile_follows = has_frame() ? 1 : 0;
  log_->transfer(transfer, tile_follows);
  if (frames() > 0 && tile_follows == 0) return;
  transfer(key_);
  if (key_ != kNoKey) transfer.array(rows_, row_floats_);
}

uint64_t VisionState::most_transfer_bytes(const ModelFile& model) {
  if (!model.has_encoder()) return 0;
  return sizeof(FrameLog) + sizeof(uint64_t) + uint64_t{row_floats_of(model)} * sizeof(float);
}

}  // namespace thimble::vision
