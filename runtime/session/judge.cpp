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

// A question as it was given, and then what makes a model answer in one word.
class YesOrNoText {
 public:
  explicit YesOrNoText(const thimble_text& question) : question_(question) {}

  thimble_text text() { return {nullptr, 0, read, this}; }

 private:
  static size_t read(void* context, char* out, size_t capacity) {
    auto& own = *static_cast<YesOrNoText*>(context);
    const size_t bytes = prompt::PromptRenderer::read_text(own.question_, {out, capacity});
    return bytes > 0 ? bytes : prompt::PromptRenderer::read_text(own.request_, {out, capacity});
  }

  thimble_text question_;
  thimble_text request_ = text_of(" Yes or no?");
};

// SmolVLM2 tells Yes from No far better for a video of one frame than for a picture.
void start_question(prompt::TokenQueue& queue, const thimble_text& text) {
  queue.reader().start_frame_question(text, prompt::FrameForm::video,
                                      vision::VisionState::kFrameKey);
}

// The whole pages that come before the text of any question about a frame, and that a fork keeps.
uint32_t count_shared_pages(prompt::TokenQueue& queue) {
  start_question(queue, {});
  uint32_t tokens = 0;
  uint32_t picture_end = 0;
  for (uint32_t token = queue.skip(); token != kNoToken; token = queue.skip()) {
    ++tokens;
    if (is_patch(token)) picture_end = tokens;
  }
  return std::min(picture_end / kv::kPageSlots, kv::kKeptIsolatedPages);
}

// The frame goes through the decoder once: each further question starts from its pages.
Status judge_each(Session& session, std::span<const thimble_text> questions, float* probabilities) {
  Stream& stream = session.stream();
  prompt::TokenQueue& queue = stream.queue();
  const uint32_t shared_pages = count_shared_pages(queue);
  for (size_t i = 0; i < questions.size(); ++i) {
    YesOrNoText question(questions[i]);
    if (i == 0) {
      stream.begin_fork(kv::ForkView::isolated);
    } else {
      stream.rewind_fork(shared_pages);
    }
    start_question(queue, question.text());
    for (uint32_t token = 0; i > 0 && token < shared_pages * kv::kPageSlots; ++token) queue.skip();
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
