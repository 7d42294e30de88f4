// The part of the C API that measures the machine.
#include "platform/port.h"
#include "runtime/api/boundary.h"
#include "runtime/runtime.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

// Each takes some tens of milliseconds, which dwarfs the time that a worker takes to wake.
constexpr uint32_t kReadPasses = 8;
constexpr uint32_t kSpinRounds = 1U << 20U;

// Runs work(lane, lanes), which returns how much it did, on every thread.
template <class Work>
double amount_per_second(platform::Workers& workers, const Work& work) {
  std::array<uint64_t, platform::kMaxThreads> amounts{};
  const uint64_t start = platform::now_nanoseconds();
  workers.run(workers.threads(),
              [&](uint32_t lane) { amounts[lane] = work(lane, workers.threads()); });
  const uint64_t nanoseconds = std::max<uint64_t>(1, platform::now_nanoseconds() - start);
  uint64_t total = 0;
  for (const uint64_t amount : amounts) total += amount;
  return static_cast<double>(total) * 1e9 / static_cast<double>(nanoseconds);
}

}  // namespace

thimble_status thimble_measure_roofs(thimble_runtime* runtime, const void* memory, size_t bytes,
                                     thimble_roofs* roofs) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(runtime));
    THIMBLE_TRY(require_sized(roofs));
    const Engine& engine = unwrap(runtime).engine();
    const ModelFile& model = unwrap(runtime).model();
    const std::span data = memory != nullptr ? std::span(static_cast<const uint8_t*>(memory), bytes)
                                             : std::span(model.data() + model.head_bytes(),
                                                         static_cast<size_t>(model.weight_bytes()));

    const auto read = [&](uint32_t lane, uint32_t lanes) {
      const size_t tiles = data.size() / kTileBytes / lanes;
      for (uint32_t pass = 0; pass < kReadPasses; ++pass) {
        engine.kernels.sweep_tiles(data.data() + lane * tiles * kTileBytes, tiles);
      }
      return uint64_t{kReadPasses} * tiles * kTileBytes;
    };
    const auto spin = [&](uint32_t /*lane*/, uint32_t /*lanes*/) {
      return engine.kernels.spin_multiply_adds(kSpinRounds);
    };
    return write_struct<thimble_roofs>(
        {.read_bytes_per_second = amount_per_second(*engine.workers, read),
         .multiply_adds_per_second = amount_per_second(*engine.workers, spin)},
        roofs);
  });
}
