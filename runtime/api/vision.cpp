// The part of the C API that takes images. A program that calls none of it links no encoder.
#include "runtime/api/calls.h"
#include "runtime/models/vision/pixels.h"
#include "runtime/session/driver.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

thimble_status thimble_enable_images(thimble_runtime* runtime) {
  return call_on(runtime, [](Runtime& own) -> Status {
    THIMBLE_TRY(own.context().require_encoder());
    own.context().encode_tile = &vision::VisionState::encode_tile;
    static constexpr prompt::ImageCalls kImageCalls{vision::check_message_image, vision::hash_image,
                                                    vision::grid_of};
    own.context().image_calls = &kImageCalls;
    return {};
  });
}

thimble_status thimble_watch(thimble_session* session, const thimble_frame* frame,
                             thimble_frame_report* report) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(frame));
    if (report != nullptr) THIMBLE_TRY(require_sized(report));
    const Result<thimble_frame> whole = read_struct(frame);
    THIMBLE_TRY(whole.status());
    const Result<thimble_frame_report> watched = session::watch(own, *whole);
    THIMBLE_TRY(watched.status());
    return report != nullptr ? write_struct(*watched, report) : Status{};
  });
}

thimble_status thimble_prompt_question(thimble_session* session, const thimble_text* question) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_text(question));
    THIMBLE_TRY(own.check_idle());
    if (own.frames().count() == 0) return {Code::wrong_state, "there is no frame to ask about yet"};
    own.prompt().ask(*question);
    return {};
  });
}

thimble_status thimble_prompt_frame_question(thimble_session* session,
                                             const thimble_text* question) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_text(question));
    THIMBLE_TRY(own.check_idle());
    THIMBLE_TRY(own.frames().require_latest());
    own.prompt().ask_of_frame(*question);
    return {};
  });
}

thimble_status thimble_frame_statistics(const thimble_session* session,
                                        thimble_frame_stats* stats) {
  return call_on(
      session, [&](const Session& own) { return write_struct(own.frames().statistics(), stats); });
}
