// Yes-or-no questions, which are answered by a probability and not by a reply.
#pragma once

#include <span>

#include "runtime/session/session.h"

namespace thimble::session {

// Computes the queued prompt, and ends any fork. Returns how likely Yes is to follow, against No.
Result<float> predict_yes(Session& session);

// The same for each question about the latest frame alone. The session is left as it was.
Status judge_frame(Session& session, std::span<const thimble_text> questions, float* probabilities);

}  // namespace thimble::session
