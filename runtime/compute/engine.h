#pragma once

#include <algorithm>
#include <cstdint>

#include "arena/arena.h"
#include "kernels/kernels.h"
#include "platform/workers.h"
#include "runtime/compute/profile.h"
#include "runtime/compute/rows.h"
#include "runtime/compute/tap.h"

namespace thimble {

class PagedTables;

// What every operation computes with: kernels, threads, and memory for the duration of one job.
//
// The workspace is one block that each job divides among as many lanes as fit. Its size owes
// nothing to the thread count, so a plan is the same on every machine.
struct Engine {
  const kernels::KernelSet& kernels;
  platform::Workers* workers = nullptr;
  uint8_t* workspace = nullptr;
  uint64_t workspace_bytes = 0;
  PagedTables* tables = nullptr;  // Null unless some of the model's stay on storage.
  Tap tap;
  alignas(64) Profile profile;  // Apart from what the workers read.

  uint32_t lanes_for(uint64_t lane_bytes) const {
    return static_cast<uint32_t>(std::min<uint64_t>(
        workers->threads(), workspace_bytes / round_up(lane_bytes, kArenaAlignment)));
  }

  // Lanes lie as far apart as they can. A core's prefetcher runs past the end of its own, and would
  // keep taking the next one's first lines from the core that writes them.
  size_t lane_stride_bytes(uint64_t lane_bytes) const {
    const size_t share_bytes = static_cast<size_t>(workspace_bytes) / lanes_for(lane_bytes);
    return share_bytes - share_bytes % size_t{kArenaAlignment};
  }

  uint8_t* lane_workspace(uint32_t lane, uint64_t lane_bytes) const {
    return workspace + lane * lane_stride_bytes(lane_bytes);
  }

  // Calls body(item, workspace) for every item, with `lane_bytes` of workspace to itself.
  template <class Body>
  void share(uint32_t items, uint64_t lane_bytes, const Body& body) const {
    workers->share_evenly(items, lanes_for(lane_bytes),
                          [first = workspace, stride = lane_stride_bytes(lane_bytes), body](
                              uint32_t item, uint32_t lane) { body(item, first + lane * stride); });
  }
};

// Asks for a range all at once. Left to the loads that use it, the misses would come one by one.
template <bool kToWrite = false, class T>
void fetch(const T* items, size_t count) {
  for (size_t offset = 0; offset < count * sizeof(T); offset += kArenaAlignment) {
    __builtin_prefetch(reinterpret_cast<const char*>(items) + offset, kToWrite ? 1 : 0);
    asm volatile("");  // Or g++ deletes the loop.
  }
}

// The same with loads. A CPU drops requests beyond a few dozen lines, but never a load.
template <class T>
void touch(const T* items, size_t count) {
  for (size_t offset = 0; offset < count * sizeof(T); offset += kArenaAlignment) {
    asm volatile("" : : "r"(reinterpret_cast<const uint8_t*>(items)[offset]));
  }
}

}  // namespace thimble
