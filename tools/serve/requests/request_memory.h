// The memory that requests hold outside the arena. Each asks for its bytes before it allocates.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

namespace thimble::host::serve {

// mimalloc keeps for each thread what that thread has freed, and a connection's thread may then
// idle for long. This returns it. A build with a sanitizer has that one's heap, and needs nothing.
void return_freed_memory();

// Small requests have a pool of their own. Large ones share the rest, in order of arrival.
class RequestMemory {
 public:
  // The second is what the machine has left beside the arena. Not even a lone request gets more.
  RequestMemory(uint64_t limit_bytes, uint64_t spare_bytes);

  uint64_t large_pool_bytes() const { return large_pool_bytes_; }
  void close();  // Ends all waiting.

 private:
  friend class Reservation;
  using Clock = std::chrono::steady_clock;

  struct Share {
    uint64_t bytes = 0;
    bool large = false;
    uint64_t awaited_bytes = 0;
    Clock::time_point turn_end;  // Until then a large request is taken in undisturbed.
  };

  uint64_t held_by_others(const Share& share, bool large) const;
  bool grant(Share& share, uint64_t bytes, bool may_be_large);
  bool is_turn_of(const Share& share) const;
  bool is_in_the_way(const Share& share) const;

  const uint64_t large_pool_bytes_;
  const uint64_t most_alone_bytes_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Share> shares_;  // The eldest first.
  bool open_ = true;
};

class Reservation {
 public:
  explicit Reservation(RequestMemory& memory);
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&&) = delete;
  ~Reservation();

  // Each sets the bytes that are held in all. The first waits a while for room, and throws an
  // ApiError if none comes.
  void hold(uint64_t bytes);
  bool try_hold(uint64_t bytes);
  void settle(uint64_t bytes);  // For the last time, so the next large request may start.

  void restart_wait();

  RequestMemory& memory() const { return *memory_; }
  uint64_t bytes() const { return share_->bytes; }

 private:
  RequestMemory* memory_;
  std::list<RequestMemory::Share>::iterator share_;
  RequestMemory::Clock::time_point deadline_;
};

// Adds to a reservation for a while. With one of its own, a request could wait for itself.
class ExtraReservation {
 public:
  explicit ExtraReservation(Reservation& base);
  ExtraReservation(const ExtraReservation&) = delete;
  ExtraReservation& operator=(const ExtraReservation&) = delete;
  ~ExtraReservation();

  void add(uint64_t bytes);  // As Reservation::hold.
  void settle() { base_.settle(base_bytes_ + bytes_); }

 private:
  Reservation& base_;
  const uint64_t base_bytes_;
  uint64_t bytes_ = 0;
};

}  // namespace thimble::host::serve
