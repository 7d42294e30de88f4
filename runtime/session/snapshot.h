// Saving a session to storage, and loading it. docs/snapshots.md specifies the bytes.
#pragma once

#include <cstdint>

#include "format/frames.h"
#include "platform/file_storage.h"
#include "runtime/cache/loose_page.h"
#include "runtime/session/session.h"

namespace thimble {

// The start of the engine's workspace, while a session is saved or loaded. A loose page follows it.
struct SnapshotScratch {
  FrameBuffers frames;
  platform::FileStorage::Paths paths;

  static constexpr uint64_t workspace_bytes(uint32_t channels) {
    return sizeof(SnapshotScratch) + cache::LoosePage::scratch_bytes(channels);
  }
  static SnapshotScratch& of(const Session& session);
};

Status save_session(Session& session, platform::Storage& storage);
Status load_session(Session& session, platform::Storage& storage);

}  // namespace thimble
