// The part of the C API that keeps sessions in files.
#include "platform/file_storage.h"
#include "runtime/api/calls.h"
#include "runtime/session/snapshot.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)
using session::SnapshotScratch;

namespace {

// A mistyped name must not cost somebody a file of another kind.
Status require_replaceable(platform::Storage& file) {
  std::array<uint8_t, kSnapshotMagic.size()> magic{};
  const Status status = file.read(0, 0, magic);
  if (status.code == Code::io) return status;
  const bool empty =
      status.code == Code::not_found || (status.code == Code::truncated && status.available == 0);
  if (empty || magic == kSnapshotMagic) return {};
  return {Code::io, "the file exists, and is not a saved session"};
}

}  // namespace

thimble_status thimble_session_save_file(thimble_session* session, const char* path) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(path));
    platform::FileStorage file(path, SnapshotScratch::of(own).paths,
                               {.writes = SnapshotScratch::spare(own)});
    THIMBLE_TRY(require_replaceable(file));
    return save_session(own, file);
  });
}

thimble_status thimble_session_load_file(thimble_session* session, const char* path) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require(path));
    platform::FileStorage file(path, SnapshotScratch::of(own).paths,
                               {.reads = SnapshotScratch::spare(own)});
    return load_session(own, file);
  });
}

thimble_status thimble_snapshot_describe_file(const thimble_file* model,
                                              const thimble_config* config, const char* path,
                                              thimble_snapshot_info* info) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(path));
    platform::FileStorage::Paths paths{};
    platform::FileStorage file(path, paths);
    return describe_snapshot(model, config, file, info);
  });
}

thimble_status thimble_snapshot_label_file(const char* path, uint32_t* label) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(path, label));
    platform::FileStorage::Paths paths{};
    platform::FileStorage file(path, paths);
    const Result<StoredSnapshot> snapshot = find_snapshot(file);
    if (snapshot.ok()) *label = snapshot->head.label;
    return snapshot.status();
  });
}
