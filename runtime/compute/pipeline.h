// Prefill as a pipeline. Each thread takes a run of the batch's tokens through all the layers by
// itself. Activations then never cross between cores, and a layer has one hand-over, not a dozen.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/compute/engine.h"

namespace thimble {

#ifdef THIMBLE_WITHOUT_PIPELINE
constexpr bool kHasPipeline = false;
#else
constexpr bool kHasPipeline = true;
#endif

class Pipeline {
 public:
  static constexpr uint32_t kMostLanes = 8;
  class Lane;

  // Zero if a batch of that many does not suit the threads.
  static uint32_t most_lane_tokens(const Engine& engine, uint32_t tokens);

  // Whether the next batch should take it. Each lane needs `lane_bytes` of the workspace.
  bool admits(const Engine& engine, uint64_t lane_bytes);

  // Calls body(lane) once for each of the engine's threads.
  template <class Body>
  void run(Engine& engine, uint32_t tokens, const Body& body);

  // For tests, which must not depend on the clock.
  void never_rest() { may_rest_ = false; }
  bool has_run() const { return has_run_; }

 private:
  // What the lanes of one batch share.
  struct Run {
    struct alignas(kArenaAlignment) Progress {
      std::atomic<uint32_t> stages{0};
    };

    Engine& engine;
    uint32_t tokens;
    uint64_t start_nanoseconds = platform::now_nanoseconds();
    std::array<Progress, kMostLanes> progress{};

    std::atomic<uint32_t> lock{0};  // For the lanes' sums, below.
    uint64_t busy_nanoseconds = 0;
    Profile profile{};
  };
  void finish(const Run& run);

  uint8_t resting_batches_ = 0;
  bool may_rest_ = true;
  bool has_run_ = false;
};

// One thread's tokens, with an engine that has that thread alone.
class Pipeline::Lane {
 public:
  Lane(Run& run, uint32_t index);
  ~Lane();
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  Engine& engine() { return engine_; }
  uint32_t index() const { return index_; }
  uint32_t first_token() const { return first_token_; }
  uint32_t end_token() const { return end_token_; }

  // These bracket each stage that tokens must take in order, such as a layer's attention.
  void await_turn();
  void end_turn() { run_.progress[index_].stages.store(++stages_, std::memory_order_release); }

 private:
  Run& run_;
  uint32_t index_;
  uint32_t first_token_;
  uint32_t end_token_;
  uint32_t stages_ = 0;
  uint64_t start_nanoseconds_ = platform::now_nanoseconds();
  uint64_t waiting_nanoseconds_ = 0;
  platform::Workers own_thread_;
  Engine engine_;
};

template <class Body>
void Pipeline::run(Engine& engine, uint32_t tokens, const Body& body) {
  Run run{engine, tokens};
  engine.workers->run(engine.workers->threads(), [&](uint32_t index) {
    Lane lane(run, index);
    body(lane);
  });
  finish(run);
}

}  // namespace thimble
