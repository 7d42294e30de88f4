#include <fmt/format.h>

#include "tools/cli/commands.h"
#include "tools/cli/common/cache_report.h"
#include "tools/cli/common/reply.h"
#include "tools/cli/streams/asker.h"
#include "tools/cli/streams/saved_stream.h"
#include "tools/cli/watch/eviction_overlay.h"
#include "tools/cli/watch/frame_alerts.h"
#include "tools/cli/watch/frame_log.h"
#include "tools/cli/watch/options.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/model/images.h"

namespace thimble::host::cli {
namespace {

// In the order of thimble_frame_work.
constexpr std::array kWorkNames = {"whole", "partial", "skipped", "cancelled"};

class Watcher {
 public:
  explicit Watcher(const WatchOptions& options);
  void run();

 private:
  void resume();
  void follow_source();
  void take(const Frame& frame);
  void mark_place();
  Subject subject_for(const std::string& question);
  void answer(const std::string& question);
  void close_stream();

  const WatchOptions& options_;
  Asker asker_;
  std::unique_ptr<Source> source_;
  FrameAlerts alerts_;
  std::unique_ptr<SessionFile> file_;
  Model model_;
  Questions questions_;
  std::optional<SavedStream> saved_;
  std::optional<EvictionOverlay> overlay_;
  uint64_t first_milliseconds_ = 0;
  FrameLog log_{options_};
};

Watcher::Watcher(const WatchOptions& options)
    : options_(options),
      asker_(options.questions, options.source.name,
             {.is_empty = [this] { return model_.frame_stats().frames == 0; },
              .place = [this] { return log_.frames(); },
              .answer = [this](const std::string& question) { answer(question); }}),
      source_(open_source(options.source)),
      alerts_(options),
      file_(options.saving.lock()),
      model_(sized_for_session(options.model, options.saving.path)),
      questions_(model_, options.questions, options.json) {
  model_.enable_images();
  const bool saves = file_ != nullptr;
  if (saves) resume();
  if (!options.overlay_folder.empty()) overlay_.emplace(model_, options.overlay_folder, saves);
  if (const thimble_frame_stats stream = model_.frame_stats(); stream.frames > 0) {
    first_milliseconds_ = stream.latest_milliseconds + options.source.milliseconds_of(1);
  }
  if (options.model.settings.remember_patches && !model_.plan().remembers_patches) {
    note("There is no room to remember patches, so a frame that changed is encoded whole.");
  }
  if (asker_.from_terminal()) note("Type a question at any time. Ctrl-C stops watching.");
}

void Watcher::resume() {
  const std::string& place = saved_.emplace(model_, *file_, Stream::frames).place();
  if (model_.frames_given() == 0) return;
  alerts_.reopen(saved_->open_events());
  const bool resumed = !place.empty() && source_->resume(place);
  note("Going on after the {} frames in {}{}.", model_.frames_given(), file_->name(),
       resumed ? ", past what they cover of this source" : "");
}

void Watcher::run() {
  const CatchInterrupts catch_interrupts = catch_stream_signals();
  try {
    follow_source();
  } catch (...) {
    model_.abandon_work();
    close_stream();  // What was watched is worth keeping.
    alerts_.finish();
    throw;
  }
  close_stream();
  asker_.finish();
  questions_.finish();
  alerts_.finish();
  log_.summarize({model_.session(), model_.shape(), options_.stats}, model_.arena_bytes(),
                 {{"skipped_frames", model_.frame_stats().skipped_frames},
                  {"remembers_patches", model_.plan().remembers_patches},
                  {"cache", cache_json(model_)}});
  if (questions_.any_cut_json()) throw cut_json();
}

void Watcher::follow_source() {
  Frame frame;
  while (log_.wants_more()) {
    const Arrival arrival = source_->next(frame);
    if (arrival == Arrival::end) return;
    if (arrival == Arrival::frame) {
      take(frame);
      asker_.ask_if_due(log_.frames());
    }
    asker_.answer_input();
    if (saved_) saved_->save_if_older(options_.saving.every_seconds);
  }
}

void Watcher::take(const Frame& frame) {
  const thimble_frame given = {.struct_size = sizeof(thimble_frame),
                               .image = borrow(frame.picture),
                               .milliseconds = first_milliseconds_ + frame.milliseconds,
                               .every_patch = options_.frames.every_patch()};
  thimble_frame_report work;
  const Stopwatch stopwatch;
  model_.check_pinned(model_.session().watch(given, work));
  mark_place();  // The stream has the frame, whatever fails from here on.
  const bool judged = alerts_.any() && work.frame != THIMBLE_NO_FRAME;
  const Stopwatch judging;
  if (judged) alerts_.judge(model_);
  const double judging_seconds = judged ? judging.seconds() : 0;
  const double seconds = stopwatch.seconds();

  if (overlay_ && work.frame != THIMBLE_NO_FRAME) overlay_->add(work.frame, frame.picture);
  FrameLog::Entry entry = {
      .number = model_.frames_given() - 1,
      .timestamp_seconds = static_cast<double>(model_.frame_stats().latest_milliseconds) / 1e3,
      .description = fmt::format("{}, {} patches", kWorkNames.at(work.work), work.encoded_patches),
      .seconds = seconds,
      .encoding_nanoseconds = work.encoding_nanoseconds,
      .encoded_patches = work.encoded_patches,
      .evicted_slots = work.evicted_slots,
      .slots = model_.cache_stats().slots};
  Json report = {{"stream_frame", work.frame == THIMBLE_NO_FRAME ? Json() : Json(work.frame)},
                 {"work", kWorkNames.at(work.work)},
                 {"changed_patches", work.changed_patches}};
  if (alerts_.any()) {
    report["probabilities"] = alerts_.probabilities();
    report["judging_seconds"] = judging_seconds;
    entry.description += fmt::format(", Yes {:.2f}", fmt::join(alerts_.probabilities(), " "));
  }
  log_.add(frame, entry, report);
  alerts_.report(frame, entry.number, entry.timestamp_seconds);
  mark_place();
}

void Watcher::mark_place() {
  if (saved_) saved_->advance(source_->place(), alerts_.open_events());
}

Subject Watcher::subject_for(const std::string& question) {
  const Subject subject = options_.subject.value_or(subject_of(question));
  if (subject == Subject::stream) return subject;
  const api::Status status = model_.session().judge_frame({}, nullptr);
  if (status.code != THIMBLE_ERROR_NOT_FOUND) return subject;
  note("(This is answered from the whole stream, since {}.)", status.reason);
  return Subject::stream;
}

void Watcher::answer(const std::string& question) {
  const Subject subject = subject_for(question);
  const auto pose = [&](const std::string& text) {
    api::Session& session = model_.session();
    check(subject == Subject::latest ? session.ask_of_frame(api::text(text))
                                     : session.ask(api::text(text)));
    return chat::ReplyStyle{};
  };
  questions_.answer(question, pose,
                    {{"after_frames", model_.frames_given()},
                     {"about", kSubjectNames.at(static_cast<size_t>(subject))}});
}

void Watcher::close_stream() {
  source_.reset();
  if (saved_) saved_->save();
  if (overlay_ && model_.frame_stats().frames > 0) overlay_->draw();
}

}  // namespace

void watch(CommandLine& line) {
  const WatchOptions options(line);
  options.geometry ? watch_geometry(options) : Watcher(options).run();
}

}  // namespace thimble::host::cli
