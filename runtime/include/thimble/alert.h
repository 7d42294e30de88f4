// Alerts: the probability that the answer to a question is Yes, and the events that it makes.
#ifndef THIMBLE_ALERT_H
#define THIMBLE_ALERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "thimble/prompt.h"
#include "thimble/session.h"
#include "thimble/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Writes the probability of Yes, against No, for each of `count` questions about the latest frame.
// The model sees a video of that frame alone, and then the question as it is. The frame is not
// encoded again, and the questions share most of its pass through the decoder.
//
// The session is left as it was, to the bit, but that an unanswered question is forgotten. After a
// frame that was skipped the probabilities are as before, so there is no need to call it.
//
// Errors: those of thimble_prompt_frame_question and thimble_predict_yes.
thimble_status thimble_judge_frame(thimble_session* session, const thimble_text* questions,
                                   size_t count, float* probabilities);

// Computes any queued prompt or question, as thimble_predict does, and writes the probability that
// the reply would start with Yes, against No. Capitals and a leading space make no difference. A
// question is then forgotten, as after a reply.
//
// Errors: those of thimble_predict, and UNSUPPORTED if no token tells the two words apart.
thimble_status thimble_predict_yes(thimble_session* session, float* probability);

// Turns one question's probabilities into events. They start at one level and end at a lower one,
// so a probability that hovers near either makes no flicker.
typedef struct thimble_alert {
  uint32_t struct_size;
  float threshold;       // An event starts at this probability or more. Default: 0.65.
  float end_threshold;   // It ends below this, which is no higher. Default: at 0.8 of those odds.
  uint32_t start_count;  // So many probabilities in a row start it. Default: 1.
  uint32_t end_count;    // And so many end it. Default: 2.

  // Its state, which starts at zero.
  bool active;      // An event has started, and has not ended.
  uint32_t streak;  // The latest probabilities in a row that speak for a change.
} thimble_alert;

typedef enum thimble_alert_change {
  THIMBLE_ALERT_NONE = 0,
  THIMBLE_ALERT_START = 1,
  THIMBLE_ALERT_END = 2
} thimble_alert_change;

// Takes the next probability, and writes a thimble_alert_change. Call it for every frame, and give
// it the last probability again for one that was skipped.
//
// Errors: INVALID_ARGUMENT for a probability or a threshold that is not from 0 to 1, or an
// end_threshold above the threshold.
thimble_status thimble_alert_update(thimble_alert* alert, float probability, int32_t* change);

#ifdef __cplusplus
}
#endif

#endif  // THIMBLE_ALERT_H
