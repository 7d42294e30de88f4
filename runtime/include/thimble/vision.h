// Vision-language models: images in a chat, and video frames with questions about them.
#ifndef THIMBLE_VISION_H
#define THIMBLE_VISION_H

#include <stdbool.h>
#include <stdint.h>

#include "thimble/image.h"
#include "thimble/kv_cache.h"
#include "thimble/prompt.h"
#include "thimble/runtime.h"
#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Lets messages have images. Call it once, before the first such prompt. It is a call of its own so
// that a program without images does not link the vision encoder. thimble_watch does not need it.
//
// Errors: UNSUPPORTED if the model has no vision encoder.
thimble_status thimble_enable_images(thimble_runtime* runtime);

// One frame of a video.
typedef struct thimble_frame {
  uint32_t struct_size;
  thimble_image image;    // It is resized to one tile. Frames may differ in size.
  uint64_t milliseconds;  // Since the video began. The model is told the minutes and seconds.
  // Encodes the whole frame, which is exact but slower. With false, a frame that has barely changed
  // is skipped, and under remember_patches only the patches that changed are encoded.
  bool every_patch;
} thimble_frame;

// How much of a frame was encoded.
typedef enum thimble_frame_work {
  THIMBLE_FRAME_WHOLE = 0,
  THIMBLE_FRAME_PARTIAL = 1,   // The patches that changed, and a sixteenth of the rest, in turn.
  THIMBLE_FRAME_SKIPPED = 2,   // No patch changed. The frame is not in the sequence.
  THIMBLE_FRAME_CANCELLED = 3  // thimble_cancel stopped the encoder. It is not in the sequence.
} thimble_frame_work;

// What thimble_watch did.
typedef struct thimble_frame_report {
  uint32_t struct_size;
  int32_t work;    // A thimble_frame_work.
  uint64_t frame;  // Its number among the frames in the sequence, from 0, or THIMBLE_NO_FRAME.
  uint32_t changed_patches;       // Those that differ from when they were last encoded.
  uint32_t encoded_patches;       // Those that went through the encoder.
  uint64_t evicted_slots;         // By this frame.
  uint64_t encoding_nanoseconds;  // Resizing and the vision encoder, without the decoder.
} thimble_frame_report;

// Encodes a frame and prefills its tokens before it returns. The session must be empty or hold only
// frames, and from then on takes only frames and questions. The first frame, the anchor, is pinned.
// The report may be null.
//
// Errors: the image errors of image.h, and:
//   UNSUPPORTED    the model has no vision encoder
//   WRONG_STATE    the session is not idle, or holds a chat or a text
//   BUDGET, LIMIT  the first frame cannot be pinned; see thimble_pin
thimble_status thimble_watch(thimble_session* session, const thimble_frame* frame,
                             thimble_frame_report* report);

// Queues a question about the frames so far, for thimble_generate or thimble_predict. The text is
// borrowed as prompt.h describes.
//
// The question and its reply run in a temporary fork: they attend to the frames' KV cache, but do
// not change it. They are forgotten when the reply ends, or at the next question, frame or save. Of
// their own tokens they see at least the config's first question_tokens, and the latest 96.
//
// Errors: WRONG_STATE if the session is not idle, or has no frame yet.
thimble_status thimble_prompt_question(thimble_session* session, const thimble_text* question);

// The same for a question about the present. The model sees only the latest frame, as the one
// picture of a new chat, so no earlier frame can answer for it. The frame is not encoded again. Of
// those tokens, the fork keeps at least 64 more than question_tokens, and the latest 32.
//
// Errors: as above, and NOT_FOUND if a snapshot of release 1.0 has had no frame since it was
// loaded.
thimble_status thimble_prompt_frame_question(thimble_session* session,
                                             const thimble_text* question);

// The counters of a sequence of frames. All are zero before its first frame.
typedef struct thimble_frame_stats {
  uint32_t struct_size;
  uint64_t frames;  // In the sequence, however much of them has been evicted.
  uint64_t skipped_frames;
  uint64_t latest_milliseconds;  // Of the last frame, skipped or not.
  uint64_t protected_specials;   // Control tokens after the first frame's that cannot be evicted.
  uint64_t retired_specials;     // Older ones, past the special_tokens cap, that now can be.
} thimble_frame_stats;

// Reads the session's frame counters. The session need not be idle.
thimble_status thimble_frame_statistics(const thimble_session* session, thimble_frame_stats* stats);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_VISION_H
