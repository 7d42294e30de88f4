// A loaded model, which any number of conversations and threads share.
//
// It has one session. Conversations take turns in that, and wait as snapshots meanwhile. Whoever
// wants the session steps the reply that is in it to its end, so nobody waits for another's code.
// Nothing here calls Python, so nothing can enter it twice.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/common/frame_options.h"
#include "tools/cli/common/memory_snapshot.h"
#include "tools/cli/common/session_file.h"
#include "tools/python/native/turn.h"

namespace thimble::host::python {

// A chat, a text or a video. Only the model's lock guards it.
struct Sequence {
  std::optional<cli::MemorySnapshot> parked;  // Empty if it is new, or is in the session.
  ToolListings listings;
  uint32_t loaded_label = 0;  // Of the file that it came from.
};

// Those of `thimble plan`. Parsing them opens no model, and throws a Failure.
struct ModelFlags {
  explicit ModelFlags(std::vector<std::string> words);

  ModelOptions options;
  cli::FrameOptions frames;
  bool has_schema_bytes = false;
};

// A call that returns a bool works for a moment at most. After false, make it again.
class SharedModel {
 public:
  using Work = std::function<void(Model& model)>;

  explicit SharedModel(ModelFlags flags);
  SharedModel(const SharedModel&) = delete;
  SharedModel& operator=(const SharedModel&) = delete;
  ~SharedModel();

  // Frees the arena, after the step in progress. Every later call throws a Failure.
  void close();

  // Does the work with the session idle, and holding the sequence unless that is null.
  bool use(const std::shared_ptr<Sequence>& sequence, const Work& work);

  bool start(const std::shared_ptr<Sequence>& sequence, const std::shared_ptr<Turn>& turn);
  // Steps until the turn has text that is unread. It gives none once the turn is over.
  bool read(Turn& turn, chat::ReplyDelta& text);
  bool finish(Turn& turn, Json& report);

  const Json& description() const { return description_; }
  bool encodes_every_patch() const { return every_patch_; }

 private:
  bool forked() const;
  void require_open() const;
  std::unique_lock<std::mutex> lock();
  bool step_until(const std::function<bool()>& reached);
  void bring_in(const std::shared_ptr<Sequence>& sequence);

  pid_t process_;
  std::mutex queue_;  // Held while waiting for the next, so that a busy thread starves no other.
  std::mutex mutex_;
  std::atomic<bool> closed_ = false;

  Json description_;
  bool every_patch_ = false;
  ReplyOptions defaults_;
  std::optional<chat::Composer> composer_;
  std::weak_ptr<Sequence> resident_;
  std::shared_ptr<Turn> running_;
  std::unique_ptr<Model> model_;  // Last, since it borrows from the others.
};

}  // namespace thimble::host::python
