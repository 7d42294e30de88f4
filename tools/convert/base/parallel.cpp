#include "tools/convert/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "platform/cpu.h"

namespace thimble::convert {

void parallel_for(uint32_t threads, uint32_t count, const std::function<void(uint32_t)>& task) {
  std::atomic<uint32_t> next = 0;
  const auto work = [&] {
    const platform::FloatMode float_mode;
    for (uint32_t index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::future<void>> helpers;
  for (uint32_t thread = 1; thread < std::min(threads, count); ++thread) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace thimble::convert
