#include "tools/python/native/shared_model.h"

#include <unistd.h>

#include <tuple>
#include <utility>

#include "tools/host/stopwatch.h"
#include "tools/python/native/flags.h"

namespace thimble::host::python {
namespace {

// Python looks for Ctrl-C between two of these.
constexpr double kMomentSeconds = 0.1;

// The command knows its schema before it plans. A program may bring any, at any time.
constexpr uint32_t kUsualSchemaBytes = 64 << 10;

}  // namespace

ModelFlags::ModelFlags(std::vector<std::string> words) {
  bool watching = false;
  const Flags parsed(std::move(words), [&](CommandLine& line) {
    options.declare(line);
    options.declare_drafts(line);
    options.declare_question_room(line);
    options.declare_schema_room(line);
    frames.declare(line);
    line.flag("--watch", watching, "");
  });
  if (watching || frames.any_given()) frames.apply(options);
  has_schema_bytes = parsed.line().given("--schema-bytes");
}

SharedModel::SharedModel(ModelFlags flags)
    : process_(getpid()), every_patch_(flags.frames.every_patch()) {
  ModelOptions& options = flags.options;
  const ModelFile file(options.path);
  composer_.emplace(file);
  ModelOptions unused;
  defaults_.adopt(Flags({}, [&](CommandLine& line) { defaults_.declare(line, unused); }).line(),
                  file);
  if (!flags.has_schema_bytes) {
    options.settings.schema_bytes = kUsualSchemaBytes;
    // Any budget that runs the command runs this too.
    if (!file.try_plan(options)) options.settings.schema_bytes = 0;
  }

  model_ = std::make_unique<Model>(options);
  description_ = {{"name", model_->name()},
                  {"arena_bytes", model_->arena_bytes()},
                  {"cache_tokens", model_->plan().cache_tokens}};
}

SharedModel::~SharedModel() {
  // The threads that it would wait for are not in this process.
  if (forked()) std::ignore = model_.release();
}

void SharedModel::close() {
  closed_ = true;
  if (forked()) return;
  const std::scoped_lock held(mutex_);
  model_.reset();
  running_.reset();
}

bool SharedModel::forked() const { return getpid() != process_; }

void SharedModel::require_open() const {
  if (closed_) fail(Exit::usage, "the model is closed");
}

std::unique_lock<std::mutex> SharedModel::lock() {
  if (forked())
    fail(Exit::usage, "the model was loaded before a fork; load it again in this process");
  const std::scoped_lock waiting(queue_);
  std::unique_lock held(mutex_);
  require_open();
  return held;
}

bool SharedModel::step_until(const std::function<bool()>& reached) {
  const Stopwatch stopwatch;
  while (!reached()) {
    require_open();
    if (stopwatch.seconds() > kMomentSeconds) return false;
    running_->step(*model_);
    if (running_->done()) running_.reset();
  }
  return true;
}

void SharedModel::bring_in(const std::shared_ptr<Sequence>& sequence) {
  const std::shared_ptr<Sequence> resident = resident_.lock();
  if (resident == sequence) return;
  if (resident && model_->position() > 0) resident->parked.emplace(*model_);
  resident_.reset();
  model_->restart();
  if (sequence->parked) sequence->parked->restore();
  sequence->parked.reset();
  resident_ = sequence;
}

bool SharedModel::use(const std::shared_ptr<Sequence>& sequence, const Work& work) {
  const std::unique_lock held = lock();
  if (!step_until([this] { return running_ == nullptr; })) return false;
  if (sequence) bring_in(sequence);
  work(*model_);
  return true;
}

bool SharedModel::start(const std::shared_ptr<Sequence>& sequence,
                        const std::shared_ptr<Turn>& turn) {
  return use(sequence, [&](Model& model) {
    turn->start(model, *composer_, defaults_, sequence->listings);
    running_ = turn;
  });
}

bool SharedModel::read(Turn& turn, chat::ReplyDelta& text) {
  const std::unique_lock held = lock();
  if (!step_until([&turn] { return turn.done() || turn.has_unread(); })) return false;
  text = turn.take_unread();
  return true;
}

bool SharedModel::finish(Turn& turn, Json& report) {
  const std::unique_lock held = lock();
  if (!step_until([&turn] { return turn.done(); })) return false;
  report = turn.report();
  return true;
}

}  // namespace thimble::host::python
