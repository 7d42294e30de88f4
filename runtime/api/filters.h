// What the calls that set a session's schema or its tools share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "runtime/api/settings.h"
#include "runtime/sampling/json_schema/grammar.h"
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

// As much of a caller's buffer as a compiler may use.
inline Result<std::span<uint8_t>> compile_memory(void* buffer, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(buffer) % json_schema::Grammar::kAlignment != 0)
    return Status{Code::misaligned, "the buffer does not start at a multiple of 8 bytes"};
  return std::span(static_cast<uint8_t*>(buffer), std::min<size_t>(bytes, kMaxSchemaBytes));
}

}  // namespace thimble
