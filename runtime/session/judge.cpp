#include "runtime/session/judge.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "kernels/numerics.h"
#include "runtime/layers/patch_token.h"
#include "runtime/session/driver.h"
#include "runtime/state/kv/fork.h"

namespace thimble::session {
namespace {

constexpr thimble_text text_of(std::string_view text) {
  return {text.data(), text.size(), nullptr, nullptr};
}

using Spellings = std::array<std::string_view, 6>;
using AnswerTokens = std::array<uint32_t, Spellings().size()>;

constexpr Spellings kYes = {"Yes", " Yes", "yes", " yes", "YES", " YES"};
constexpr Spellings kNo = {"No", " No", "no", " no", "NO", " NO"};

// The token that each spelling starts with, or kNoToken where an earlier one has the same.
AnswerTokens first_tokens(prompt::TokenQueue& queue, const Spellings& spellings) {
  AnswerTokens tokens{};
  tokens.fill(kNoToken);
  for (size_t i = 0; i < spellings.size(); ++i) {
    queue.reader().start_text(text_of(spellings[i]), prompt::TextPlace::continuation);
    if (const uint32_t token = queue.skip(); std::ranges::count(tokens, token) == 0)
      tokens[i] = token;
  }
  queue.drop_prompt();
  return tokens;
}

// Computes the queued prompt.
Result<float> weigh_answers(Session& session) {
  float* const logits = session.context().logits;
  THIMBLE_TRY(predict(session, logits));
  const AnswerTokens yes = first_tokens(session.stream().queue(), kYes);
  const AnswerTokens no = first_tokens(session.stream().queue(), kNo);

  // A token that both start with, such as a lone space, says nothing.
  const auto for_each_telling = [&](const auto& visit) {
    for (const bool is_yes : {true, false}) {
      for (const uint32_t token : is_yes ? yes : no) {
        if (token != kNoToken && std::ranges::count(is_yes ? no : yes, token) == 0)
          visit(is_yes, logits[token]);
      }
    }
  };
  float peak = sampling::kMaskedLogit;
  for_each_telling([&](bool /*is_yes*/, float logit) { peak = std::max(peak, logit); });
  float yes_weight = 0;
  float no_weight = 0;
  for_each_telling([&](bool is_yes, float logit) {
    (is_yes ? yes_weight : no_weight) += kernels::power_of_two((logit - peak) * kernels::kLog2E);
  });
  if (yes_weight + no_weight > 0) return yes_weight / (yes_weight + no_weight);
  return Status{Code::unsupported, "the model's tokens do not tell Yes from No"};
}

// SmolVLM2 tells Yes from No far better for a video of one frame than for a picture.
void start_question(prompt::TokenQueue& queue, const thimble_text& text) {
  queue.reader().start_frame_question(text, prompt::FrameForm::video,
                                      vision::VisionState::kFrameKey);
}

// What a question about a frame need not compute.
struct SharedStart {
  uint32_t anchor_tokens = 0;  // The words before the picture, which the stream starts with too.
  uint32_t pages = 0;          // The whole ones before the text, which another question has left.
};

SharedStart find_shared_start(Session& session) {
  prompt::TokenQueue& queue = session.stream().queue();
  start_question(queue, {});
  uint32_t picture_start = 0;
  uint32_t picture_end = 0;
  for (uint32_t token = queue.skip(), end = 1; token != kNoToken; token = queue.skip(), ++end) {
    if (is_patch(token)) picture_end = end;
    if (picture_end == 0) picture_start = end;
  }
  const uint32_t pages = std::min(picture_end / kv::kPageSlots, kv::kKeptIsolatedPages);

  // An anchor whose time has more digits is longer, and a very short one may not be in place yet.
  const schema::ImageFormat& format = *session.context().model.model().vision()->format();
  bool alike = picture_start <= pages * kv::kPageSlots &&
               session.frames().positions_of(0)->end == picture_end + format.closing()->size();
  for (uint32_t head = 0; head < session.cache().shape().heads; ++head)
    alike = alike && session.cache().head(head).pinned_slots() >= picture_start;
  return {alike ? picture_start : 0, pages};
}

// Takes the first tokens of a new fork's prompt as computed, with the anchor's keys and values.
void copy_from_anchor(Stream& stream, uint32_t tokens) {
  const kv::Cache& cache = stream.cache();
  stream.context().store->make_room(cache.most_growth(tokens));
  for (uint32_t head = 0; head < cache.shape().heads; ++head)
    kv::copy_prefix_to_fork(cache.head(head), stream.position(), tokens);
  const uint64_t end = stream.position() + tokens;
  while (stream.position() < end)
    stream.commit(stream.schedule(static_cast<uint32_t>(end - stream.position()), false));
}

Status judge_each(Session& session, std::span<const thimble_text> questions, float* probabilities) {
  Stream& stream = session.stream();
  prompt::TokenQueue& queue = stream.queue();
  stream.end_fork();
  const SharedStart shared = find_shared_start(session);
  for (size_t i = 0; i < questions.size(); ++i) {
    if (i == 0) {
      stream.begin_fork(kv::ForkView::isolated);
      start_question(queue, questions[i]);
      copy_from_anchor(stream, shared.anchor_tokens);
    } else {
      stream.rewind_fork(shared.pages);
      start_question(queue, questions[i]);
      for (uint32_t token = 0; token < shared.pages * kv::kPageSlots; ++token) queue.skip();
    }
    const Result<float> probability = weigh_answers(session);
    THIMBLE_TRY(probability.status());
    probabilities[i] = *probability;
  }
  return {};
}

}  // namespace

Result<float> predict_yes(Session& session) {
  const Result<float> probability = weigh_answers(session);
  if (!session.generation().active()) session.stream().end_fork();
  return probability;
}

Status judge_frame(Session& session, std::span<const thimble_text> questions,
                   float* probabilities) {
  THIMBLE_TRY(session.check_idle());
  THIMBLE_TRY(session.frames().require_latest());
  Stream& stream = session.stream();
  const thimble_session_stats stats = stream.stats;  // A snapshot holds them.
  const Status status = judge_each(session, questions, probabilities);
  stream.end_fork();
  if (session.frames().count() > 0) stream.stats = stats;  // A failed pass may have reset it.
  return status;
}

}  // namespace thimble::session
