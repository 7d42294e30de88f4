// What Linux says about this process's share of the machine. `root` is the folder that holds proc/
// and sys/: empty, except in tests.
#pragma once

#include <cstdint>
#include <span>

namespace thimble::platform {

// `cpus` are the numbers of those that the process may run on.
uint32_t threads_worth_running(const char* root, std::span<const uint16_t> cpus);

uint64_t spare_memory_bytes_under(const char* root);

}  // namespace thimble::platform
