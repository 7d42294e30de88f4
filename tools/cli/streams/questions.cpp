#include "tools/cli/streams/questions.h"

#include <algorithm>

#include "tools/cli/common/ids_file.h"
#include "tools/cli/common/reply.h"
#include "tools/cli/common/scorer.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {

void QuestionOptions::declare(CommandLine& line, ModelOptions& model, const char* every_help) {
  line.section("Questions, which may also be typed while it runs");
  line.repeatable("--ask", "TEXT", "Answer this at the end; may be repeated",
                  [this](const std::string& given) {
                    refuse_empty(trimmed(given), "the text");
                    asked.push_back(given);
                  });
  line.count("--every", every, 1, every_help);
  model.declare_question_room(line);
  line.output("--dump", "FILE", dump_path,
              "Write the float32 logits that predict each token of each answer");
  line.path("--answer-ids", answer_ids_path,
            "Score these ids instead of generating: a line for each answer");
}

void make_room_for_question(ModelOptions& model, size_t tokens) {
  if (tokens > THIMBLE_MAX_QUESTION_TOKENS) {
    fail(Exit::over_budget, "a question has {} tokens, and the most is {}", tokens,
         THIMBLE_MAX_QUESTION_TOKENS);
  }
  uint32_t& room = model.settings.question_tokens;
  room = std::max(room, static_cast<uint32_t>(tokens));
}

Questions::Questions(Model& model, const QuestionOptions& options, bool json)
    : model_(model), options_(options), json_(json) {
  if (!options.answer_ids_path.empty())
    given_answers_ = read_id_lines(options.answer_ids_path, model.shape().vocabulary);
  if (!options.dump_path.empty()) dump_.emplace(options.dump_path);
}

void Questions::answer(const std::string& question, const Pose& pose, const Json& place) {
  const Stopwatch stopwatch;
  Json report = {{"question", question}};
  report.update(place);
  if (!json_) note("> " + question);

  const bool scored = dump_ || !options_.answer_ids_path.empty();
  Reply reply;
  if (options_.answer_ids_path.empty()) {
    const chat::ReplyStyle style = pose(question);
    reply = take_reply(model_, style.apply_to(options_.reply.sampling()), json_ || scored,
                       style.splitter);
    if (is_cut_json(model_, reply)) {
      note("(Cut at -n, so the JSON is incomplete.)");
      cut_json_ = true;
    }
    if (reply.prefill_evicted_slots > 0)
      note(
          "(That question is too long to be held whole, so the answer did not see its middle; "
          "raise --question-tokens.)");
    report["evicted_slots"] = reply.evicted_slots;
    report["finish"] = finish_name(reply);
    report["seed"] = reply.seed;
    if (!reply.reasoning.empty()) report["reasoning_content"] = reply.reasoning;
    reply.drafts.add_to(report);
  } else {
    reply.tokens = take_given_answer();
    for (const uint32_t token : reply.tokens) reply.text += model_.token_text(token);
  }
  if (scored) {
    if (!reply.tokens.empty()) pose(question);
    const double loss = score(reply.tokens);
    report["loss"] = loss;
    if (!json_) print("{}\nloss {:.4f}\n", printable(reply.text, "\n\t"), loss);
  }

  report["answer"] = reply.text;
  report["tokens"] = reply.tokens;
  report["answer_seconds"] = stopwatch.seconds();
  if (json_) print_json(report);
}

void Questions::finish() {
  if (dump_) dump_->commit();
}

std::vector<uint32_t> Questions::take_given_answer() {
  if (given_answers_.empty())
    fail("{} has too few lines; write one for each answer", options_.answer_ids_path);
  std::vector<uint32_t> tokens = std::move(given_answers_.front());
  given_answers_.pop_front();
  return tokens;
}

// Returns its mean loss, after the question that has been posed.
double Questions::score(std::span<const uint32_t> answer) {
  Mean loss;
  if (answer.empty()) return loss.value();
  Scorer(model_).score_answer(
      answer, [&](size_t index, const Prediction& prediction, const Prediction* /*reference*/) {
        loss.add(prediction.loss(answer[index]));
        if (dump_) dump_->write(prediction.dump_row());
      });
  return loss.value();
}

}  // namespace thimble::host::cli
