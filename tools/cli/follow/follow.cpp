#include <algorithm>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/cli/common/cache_report.h"
#include "tools/cli/common/reply.h"
#include "tools/cli/follow/backlog.h"
#include "tools/cli/follow/bookmark.h"
#include "tools/cli/follow/line_judge.h"
#include "tools/cli/follow/line_reader.h"
#include "tools/cli/streams/asker.h"
#include "tools/host/interrupt.h"

namespace thimble::host::cli {
namespace {

// Lines wait until they fill some batches, or until no more have come.
constexpr size_t kPrefillTokens = 512;
// It holds a usual --ask or --when too, so that adding one leaves the cache the same size.
constexpr uint32_t kUsualQuestionTokens = 128;
// A restart would report an event again, so one is saved as soon as there is time.
constexpr float kEventSaveSeconds = 1;

ModelOptions with_room_for_questions(const FollowOptions& options, const LogChat& chat) {
  ModelOptions sized = options.model;
  size_t tokens = sized.settings.question_tokens > 0 ? 0 : kUsualQuestionTokens;
  {
    Model tokenizer(for_tokenizing(sized.path));
    tokens = std::max(tokens, LineJudge::room_for(options.alerts, chat, tokenizer));
    for (const std::string& question : options.questions.asked) {
      // The stream's last token is computed with it, and perhaps a newline.
      const size_t needed = chat.question(tokenizer, question).tokens.size() + 2;
      tokens = std::max(tokens, needed);
    }
  }
  make_room_for_question(sized, tokens);
  return sized_for_session(sized, options.saving.path);
}

class Follower {
 public:
  explicit Follower(const FollowOptions& options);
  void run();

 private:
  void open_stream();
  LinePlace resume(const std::string& place);
  void follow_source();
  void take(const std::string& text);
  void echo(const std::string& text, const std::vector<float>& probabilities) const;
  void settle();
  void prefill();
  void pause();
  void save_if_older(float seconds);
  void answer(const std::string& question);
  void summarize() const;

  uint64_t lines() const { return place_.lines - earlier_lines_; }  // Of this run.
  uint64_t line_number() const { return place_.lines + (place_.in_line ? 1 : 0); }
  bool is_empty() const { return line_number() == 0; }

  const FollowOptions& options_;
  Asker asker_;
  std::unique_ptr<ByteSource> source_;
  bool is_file_;
  Alerts alerts_;
  LogChat chat_;
  std::unique_ptr<SessionFile> file_;
  Model model_;
  Questions questions_;
  LineJudge judge_;
  LineReader reader_;
  Backlog backlog_{!is_file_};
  std::optional<SavedStream> saved_;

  LinePlace place_;  // After the last of the waiting tokens.
  std::vector<uint32_t> waiting_tokens_;
  bool prefill_failed_ = false;
  bool has_paused_ = false;
  uint64_t earlier_lines_ = 0;
  uint64_t saved_events_ = 0;
  uint64_t prefilled_tokens_ = 0;
  double prefill_seconds_ = 0;
};

Follower::Follower(const FollowOptions& options)
    : options_(options),
      asker_(options.questions, options.source,
             {.is_empty = [this] { return is_empty(); },
              .place = [this] { return model_.position() + waiting_tokens_.size(); },
              .answer = [this](const std::string& question) { answer(question); }}),
      source_(open_byte_source(options.source, options.once)),
      is_file_(source_->mark(0).has_value()),
      alerts_(options.alerts, options.alert_rule(), options.json),
      chat_(ModelFile(options.model.path), options.system, options.chat_template,
            !options.model.schema.empty()),
      file_(options.saving.lock()),
      model_(with_room_for_questions(options, chat_)),
      questions_(model_, options.questions, options.json),
      judge_(model_, chat_, options, alerts_),
      reader_(*source_, options.source == "-" ? "standard input" : options.source,
              /*holds_last_half=*/is_file_ && file_ != nullptr) {
  if (options.from_end && !is_file_)
    fail(Exit::usage, "--from-end is for a regular file; with a pipe, use `tail -n 0 -F`");
  if (file_) saved_.emplace(model_, *file_, Stream::lines);
  const bool is_new = model_.position() == 0;
  reader_.start(is_new ? LinePlace{} : resume(saved_->place()), options.from_end);
  place_ = reader_.place();
  earlier_lines_ = place_.lines;
  label_as_lines(model_);
  if (is_new) open_stream();
  if (asker_.from_terminal()) note("Type a question at any time. Ctrl-C stops.");
}

void Follower::open_stream() {
  waiting_tokens_ = chat_.opening(model_);
  // A question needs a computed token to fork from, and the last is always held back.
  while (waiting_tokens_.size() < 2) waiting_tokens_.push_back(model_.tokenize("\n").back());
  model_.check_pinned(model_.session().pin(0, static_cast<uint32_t>(waiting_tokens_.size())));
  prefill();
  save_if_older(0);  // So that a restart knows which file it began with, whatever happens next.
}

LinePlace Follower::resume(const std::string& place) {
  if (options_.system) note("The stream has begun, so it keeps the system prompt that it had.");
  if (place.empty()) {
    note("{} has lost its bookmark, so lines may be repeated.", file_->name());
    return {};
  }
  const LinePlace read = read_place(place, file_->name());
  note("Going on after the {} lines in {}.", read.lines, file_->name());
  alerts_.reopen(saved_->open_events());
  return read;
}

void Follower::run() {
  const CatchInterrupts catch_interrupts = catch_stream_signals();
  try {
    follow_source();
  } catch (...) {
    model_.abandon_work();
    if (saved_ && !prefill_failed_) {  // What was read is worth keeping.
      // A file's latest lines are left to be read again, since their events may not have got out.
      if (!is_file_) prefill();
      saved_->save();
    }
    throw;
  }
  if (saved_) saved_->save();
  alerts_.finish();

  if (asker_.finish() && is_empty() && !options_.questions.asked.empty())
    note("There was no line to ask about.");
  questions_.finish();
  summarize();
  if (questions_.any_cut_json()) throw cut_json();
}

void Follower::follow_source() {
  using enum LineReader::Arrival;
  std::string text;
  LineReader::Arrival arrival = line;
  while (arrival != end && !interrupted() &&
         (options_.most_lines == 0 || lines() < options_.most_lines)) {
    arrival = reader_.next(text);
    if (arrival == line) take(text);
    if (arrival == not_yet) pause();
  }
  if (arrival != line && reader_.take_last_half(text)) take(text);
  if (arrival == end && reader_.has_half_line())
    note("The last line has no newline yet, so it is left for the next run.");
  settle();
}

// Each line is tokenized alone, so the stream does not depend on how its bytes arrived.
void Follower::take(const std::string& text) {
  const bool ends_line = !reader_.place().in_line;
  for (const uint32_t token : model_.tokenize(ends_line ? text + '\n' : text))
    waiting_tokens_.push_back(token);
  place_ = reader_.place();

  judge_.add(text, ends_line);
  const LineJudge::Verdict verdict = judge_.is_due() ? judge_.judge() : LineJudge::Verdict{};
  if (options_.echo) echo(text, verdict.probabilities);
  judge_.report(verdict, line_number(), place_.in_line);

  if (waiting_tokens_.size() >= kPrefillTokens && judge_.is_empty()) {
    prefill();
    save_if_older(options_.saving.every_seconds);
  }
  if (backlog_.is_note_due()) backlog_.note_behind(lines(), reader_.unread_bytes());
  if (ends_line) asker_.ask_if_due(place_.lines);
  // Questions from a script wait for the lines that are there.
  if (asker_.from_terminal()) asker_.answer_input();
}

void Follower::echo(const std::string& text, const std::vector<float>& probabilities) const {
  if (options_.json) {
    Json report = {{"line", line_number()}, {"text", text}};
    if (!probabilities.empty()) report["probabilities"] = probabilities;
    return print_json(report);
  }
  std::string shown;
  for (const float probability : probabilities) shown += fmt::format("{:.2f} ", probability);
  print(shown + printable(text, "\t") + '\n');
}

// Brings the alerts and the stream up to the latest line.
void Follower::settle() {
  judge_.report(judge_.judge(), line_number(), place_.in_line);
  if (!waiting_tokens_.empty()) prefill();
}

void Follower::prefill() {
  const Stopwatch stopwatch;
  prefill_failed_ = true;
  if (!waiting_tokens_.empty()) check(model_.session().prompt(waiting_tokens_));
  model_.finish_work();
  prefill_failed_ = false;
  prefill_seconds_ += stopwatch.seconds();
  prefilled_tokens_ += waiting_tokens_.size();
  waiting_tokens_.clear();
  if (saved_) saved_->advance(write_place(place_), alerts_.open_events());
}

// No more has come.
void Follower::pause() {
  const bool turns_to_new_file = is_file_ && reader_.unread_bytes() > 0;
  backlog_.catch_up(lines());
  settle();
  const float every_seconds = options_.saving.every_seconds;
  save_if_older(judge_.events() > saved_events_ && alerts_.is_idle()
                    ? std::min(every_seconds, kEventSaveSeconds)
                    : every_seconds);
  if (is_file_ && !turns_to_new_file && !std::exchange(has_paused_, true)) {
    // Whoever asks about a file wants to hear of what it holds, without having to end the command.
    if (options_.questions.every == 0) asker_.ask();
    note("Waiting for more {} {}. With --once, it would stop here.",
         reader_.has_half_line() ? "of the last line of" : "lines in", options_.source);
  }
  if (!asker_.answer_input() && !interrupted()) source_->wait();
}

void Follower::save_if_older(float seconds) {
  if (saved_ && saved_->save_if_older(seconds)) saved_events_ = judge_.events();
}

void Follower::answer(const std::string& question) {
  settle();
  LogChat::Prompt prompt = chat_.question(model_, question);
  if (place_.in_line) prompt.tokens.insert(prompt.tokens.begin(), model_.tokenize("\n").back());
  const auto pose = [&](const std::string& /*question*/) {
    check(model_.session().ask(prompt.tokens, THIMBLE_QUESTION_AFTER_SEQUENCE));
    return prompt.style;
  };
  questions_.answer(question, pose, {{"after_lines", place_.lines}});
}

void Follower::summarize() const {
  const double speed = per_second(prefilled_tokens_, prefill_seconds_);
  const uint64_t evicted_slots = model_.cache_stats().evicted_slots;
  if (options_.stats && options_.json) {
    print_json({{"summary",
                 {{"lines", lines()},
                  {"stream_lines", place_.lines},
                  {"stream_tokens", model_.position()},
                  {"prefill_tokens_per_s", speed},
                  {"evicted_slots", evicted_slots},
                  {"arena_bytes", model_.arena_bytes()},
                  {"peak_resident_bytes", peak_resident_bytes()},
                  {"cache", cache_json(model_)}}}});
  } else if (options_.stats) {
    note_cache_table(model_);
  }
  note(
      "{} line{}, {} tokens at {:.0f} tokens/s | arena {}, peak resident {} | {} cache slots "
      "evicted",
      lines(), lines() == 1 ? "" : "s", prefilled_tokens_, speed, format_size(model_.arena_bytes()),
      format_size(peak_resident_bytes()), evicted_slots);
}

}  // namespace

void follow(CommandLine& line) {
  const FollowOptions options(line);
  Follower(options).run();
}

}  // namespace thimble::host::cli
