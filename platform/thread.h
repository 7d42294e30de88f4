// The little that the worker pool needs from a scheduler.
#pragma once

#include <atomic>
#include <cstdint>

#include "platform/status.h"

namespace thimble::platform {

using ThreadHandle = uint64_t;

Result<ThreadHandle> start_thread(void* (*entry)(void*), void* argument);
void join_thread(ThreadHandle thread);

// Sleeps if `word` still holds `value`; for good, if the time is zero. It may return for no reason.
void sleep_while(std::atomic<uint32_t>& word, uint32_t value, uint32_t most_milliseconds = 0);
void wake_sleepers(std::atomic<uint32_t>& word);

}  // namespace thimble::platform
