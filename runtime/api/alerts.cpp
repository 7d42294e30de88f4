// The part of the C API that judges questions, and turns their probabilities into events.
#include "runtime/api/calls.h"
#include "runtime/session/judge.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

// Chosen by tools/scripts/measure_alerts.py, on its tuning cases.
constexpr float kDefaultThreshold = 0.65F;
constexpr float kEndOddsRatio = 0.8F;
constexpr uint32_t kDefaultStartCount = 1;
constexpr uint32_t kDefaultEndCount = 2;

bool is_probability(float value) { return value >= 0 && value <= 1; }

thimble_alert with_defaults(thimble_alert alert) {
  if (alert.threshold == 0) alert.threshold = kDefaultThreshold;
  // By odds, so that the gap suits a threshold near either end.
  const float yes = alert.threshold * kEndOddsRatio;
  if (alert.end_threshold == 0) alert.end_threshold = yes / (yes + (1 - alert.threshold));
  if (alert.start_count == 0) alert.start_count = kDefaultStartCount;
  if (alert.end_count == 0) alert.end_count = kDefaultEndCount;
  return alert;
}

}  // namespace

thimble_status thimble_judge_frame(thimble_session* session, const thimble_text* questions,
                                   size_t count, float* probabilities) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_array(questions, count));
    THIMBLE_TRY(require_array(probabilities, count));
    for (size_t i = 0; i < count; ++i) THIMBLE_TRY(require_text(&questions[i]));
    return session::judge_frame(own, {questions, count}, probabilities);
  });
}

thimble_status thimble_predict_yes(thimble_session* session, float* probability) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(probability));
    const Result<float> found = session::predict_yes(own);
    if (found.ok()) *probability = *found;
    return found.status();
  });
}

thimble_status thimble_alert_update(thimble_alert* alert, float probability, int32_t* change) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(change));
    THIMBLE_TRY(require_sized(alert));
    thimble_alert given = *read_struct(alert);
    const thimble_alert rule = with_defaults(given);
    if (!is_probability(probability) || !is_probability(rule.threshold) ||
        !is_probability(rule.end_threshold))
      return {Code::invalid_argument, "a probability or a threshold is not from 0 to 1"};
    if (given.end_threshold > rule.threshold)
      return {Code::invalid_argument, "an alert's end_threshold is above its threshold"};

    const bool differs =
        given.active ? probability < rule.end_threshold : probability >= rule.threshold;
    given.streak = differs ? given.streak + 1 : 0;
    *change = THIMBLE_ALERT_NONE;
    if (given.streak >= (given.active ? rule.end_count : rule.start_count)) {
      *change = given.active ? THIMBLE_ALERT_END : THIMBLE_ALERT_START;
      given.active = !given.active;
      given.streak = 0;
    }
    return write_struct(given, alert);
  });
}
