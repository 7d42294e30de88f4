// What the calls that set a session's schema or its tools share.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/session/session.h"

namespace thimble {

inline Status lift_filter(session::Session& session) {
  if (session.generation().active()) return session::kBusy;
  session.generation().set_filter(nullptr);
  return {};
}

// The session's schema_bytes.
inline Result<std::span<uint8_t>> filter_memory(const session::Session& session) {
  const uint32_t bytes = session.context().settings.schema_bytes;
  if (bytes == 0) return Status{Code::wrong_state, "the runtime was planned without schema_bytes"};
  return std::span(session.schema_memory().grammar, bytes);
}

}  // namespace thimble
