#include "tools/serve/requests/request_memory.h"

#include <fmt/format.h>

#ifdef THIMBLE_MIMALLOC
#include <mimalloc.h>
#endif

#include <algorithm>
#include <utility>

#include "tools/host/size.h"
#include "tools/serve/requests/api_error.h"
#include "tools/serve/requests/limits.h"

namespace thimble::host::serve {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWait = 5s;
// If many bodies arrived together, they would fill the pool and none could be parsed. But a slow
// one must not keep out the rest.
constexpr auto kTurnTime = 1s;
constexpr auto kRetryInterval = 100ms;
constexpr uint64_t kWorthReturningBytes = 16 << 10;

uint64_t left_after(uint64_t bytes, uint64_t taken_bytes) {
  return bytes - std::min(bytes, taken_bytes);
}

}  // namespace

void return_freed_memory() {
#ifdef THIMBLE_MIMALLOC
  mi_collect(/*force=*/true);
#endif
}

RequestMemory::RequestMemory(uint64_t limit_bytes, uint64_t spare_bytes)
    : large_pool_bytes_(left_after(std::min(limit_bytes, spare_bytes), kSetAsideBytes)),
      most_alone_bytes_(std::max(large_pool_bytes_, left_after(spare_bytes, 2 * kSetAsideBytes))) {
#if defined(THIMBLE_MIMALLOC) && MI_MALLOC_VERSION >= 212  // Free pages go back at once.
  mi_option_set(mi_option_purge_delay, 0);
#elif defined(THIMBLE_MIMALLOC)
  mi_option_set(mi_option_decommit_delay, 0);
#endif
}

void RequestMemory::close() {
  const std::lock_guard lock(mutex_);
  open_ = false;
  changed_.notify_all();
}

uint64_t RequestMemory::held_by_others(const Share& share, bool large) const {
  uint64_t bytes = 0;
  for (const Share& other : shares_) {
    if (&other != &share && other.large == large) bytes += other.bytes;
  }
  return bytes;
}

bool RequestMemory::grant(Share& share, uint64_t bytes, bool may_be_large) {
  // Each leaves three times its size free, so there is always room for a smaller one.
  if (held_by_others(share, false) + 4 * bytes <= kSmallRequestsBytes) {
    share.large = false;
    share.turn_end = {};  // Or it would wait for its own turn to end, if it grew again.
  } else if (bytes > share.bytes) {
    const uint64_t others = held_by_others(share, true);
    if (!may_be_large || (others > 0 && others + bytes > large_pool_bytes_)) return false;
    share.large = true;
  }
  share.bytes = bytes;
  return true;
}

bool RequestMemory::is_turn_of(const Share& share) const {
  const Clock::time_point now = Clock::now();
  bool elder = true;
  return std::ranges::none_of(shares_, [&](const Share& other) {
    elder = elder && &other != &share;
    return (elder && other.awaited_bytes > 0) || (!share.large && other.turn_end > now);
  });
}

// Whether the first in line waits for what others hold while they wait too, and this is their last.
bool RequestMemory::is_in_the_way(const Share& share) const {
  const Share* first = nullptr;
  const Share* last = nullptr;
  uint64_t bytes = 0;
  for (const Share& other : shares_) {
    if (other.awaited_bytes == 0) continue;
    if (first == nullptr) {
      first = &other;
      bytes = other.awaited_bytes;
    } else if (other.large) {
      last = &other;
      bytes += other.bytes;
    }
  }
  return last == &share && bytes > large_pool_bytes_;
}

Reservation::Reservation(RequestMemory& memory) : memory_(&memory) {
  restart_wait();
  const std::lock_guard lock(memory.mutex_);
  share_ = memory.shares_.emplace(memory.shares_.end());
}

Reservation::Reservation(Reservation&& other) noexcept
    : memory_(std::exchange(other.memory_, nullptr)),
      share_(other.share_),
      deadline_(other.deadline_) {}

Reservation::~Reservation() {
  if (memory_ == nullptr) return;
  if (share_->bytes >= kWorthReturningBytes) return_freed_memory();
  const std::lock_guard lock(memory_->mutex_);
  memory_->shares_.erase(share_);
  memory_->changed_.notify_all();
}

void Reservation::hold(uint64_t bytes) {
  RequestMemory& memory = *memory_;
  if (bytes > std::max(memory.most_alone_bytes_, kSmallRequestsBytes / 4)) {
    throw ApiError(413, fmt::format("the request would take {} of memory, and the server can spare "
                                    "{}; send less, or smaller pictures",
                                    format_size(bytes), format_size(memory.most_alone_bytes_)));
  }
  if (share_->bytes >= kWorthReturningBytes) return_freed_memory();
  std::unique_lock lock(memory.mutex_);
  bool granted = memory.grant(*share_, bytes, memory.is_turn_of(*share_));
  if (!granted) share_->awaited_bytes = bytes;
  memory.changed_.notify_all();
  while (!granted && memory.open_ && RequestMemory::Clock::now() < deadline_ &&
         !memory.is_in_the_way(*share_)) {
    memory.changed_.wait_for(lock, kRetryInterval);
    granted = memory.grant(*share_, bytes, memory.is_turn_of(*share_));
  }
  if (std::exchange(share_->awaited_bytes, 0) > 0) memory.changed_.notify_all();
  if (!granted) throw ApiError(503, "too many large requests are under way; try again shortly");
  if (share_->large) share_->turn_end = RequestMemory::Clock::now() + kTurnTime;
}

bool Reservation::try_hold(uint64_t bytes) {
  const std::lock_guard lock(memory_->mutex_);
  return memory_->grant(*share_, bytes, bytes <= memory_->large_pool_bytes_);
}

void Reservation::settle(uint64_t bytes) {
  hold(bytes);
  const std::lock_guard lock(memory_->mutex_);
  share_->turn_end = {};
  memory_->changed_.notify_all();
}

void Reservation::restart_wait() { deadline_ = RequestMemory::Clock::now() + kLongestWait; }

ExtraReservation::ExtraReservation(Reservation& base) : base_(base), base_bytes_(base.bytes()) {
  base.restart_wait();  // A later choice may come long after its request did.
}

ExtraReservation::~ExtraReservation() {
  if (bytes_ >= kWorthReturningBytes) return_freed_memory();
  base_.try_hold(base_bytes_);
}

// In steps, since each hold gives the heap's free pages back.
void ExtraReservation::add(uint64_t bytes) {
  constexpr uint64_t kStepBytes = 64 << 10;
  bytes_ += bytes;
  if (base_bytes_ + bytes_ > base_.bytes()) base_.hold(base_bytes_ + bytes_ + kStepBytes);
}

}  // namespace thimble::host::serve
