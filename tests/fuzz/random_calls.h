#pragma once

#include <array>
#include <memory>
#include <vector>

#include "tests/fuzz/dirty_arena.h"
#include "tests/fuzz/inspector.h"
#include "tests/fuzz/prompts.h"
#include "tests/support/flash.h"
#include "tests/support/tiny_model.h"

namespace thimble::testing {

// What the calls got done, to show that a run was no string of refusals.
struct Achievements {
  uint64_t computed_tokens = 0;
  uint64_t evicted_slots = 0;
  uint64_t longest_stream_tokens = 0;
  uint64_t appends = 0;
  uint64_t rewinds = 0;
  uint64_t frames = 0;
  uint64_t questions = 0;
  uint64_t pins = 0;
  uint64_t cancellations = 0;
  uint64_t parking_steps = 0;
  uint64_t saves = 0;
  uint64_t twins = 0;  // Saved sessions that went on as the original did, to the bit.
};

// Drives a runtime through the C API in any order, and inspects it after every call. Past its
// constructor it never allocates.
class RandomCalls {
 public:
  // Of a forged model or snapshot, all that is asked is that memory stays safe and accounted for.
  enum class Trust : uint8_t { genuine, forged };

  // Nothing if the model or the config is refused, or needs more memory than a fuzzer has.
  static std::unique_ptr<RandomCalls> start(const TinyModel& model, const thimble_config& config,
                                            Trust trust, Achievements& done);
  ~RandomCalls();

  // Only one in `patience` of the calls that would end a stream is made, so that streams grow long.
  void call(Choices& choices, uint32_t patience = 1);

  // Closes and removes every session, after which the pool holds only shared system prompts.
  void empty();

  thimble_session* first_session() const { return sessions_[0]; }

 private:
  static constexpr uint32_t kSeats = 3;
  static constexpr uint32_t kProbeTokens = 40;

  // A prompt may be refused while the one before is still borrowed, so a seat has two chats.
  struct Seat {
    std::array<Chat, 2> chats;
    uint32_t borrowed = 0;
  };

  RandomCalls(DirtyArena arena, thimble_runtime* runtime, const thimble_model_info& model,
              Trust trust, Achievements& done);

  void open(uint32_t seat, Choices& choices);
  void close(uint32_t seat);
  void append(uint32_t seat, Choices& choices);
  void chat(uint32_t seat, Choices& choices, bool whole);
  void replace(uint32_t seat, Choices& choices);
  void undo(uint32_t seat);
  void reply(uint32_t seat, Choices& choices);
  void watch(uint32_t seat, Choices& choices);
  void ask(uint32_t seat, Choices& choices);
  void pin(uint32_t seat, Choices& choices);
  void step(uint32_t most_steps);
  void save(uint32_t seat);
  void load(uint32_t seat);
  void make_twin(uint32_t seat, uint32_t other);
  bool probe(uint32_t seat, std::vector<float>& logits);
  void use_store(Choices& choices);
  void report(uint32_t seat, Choices& choices);

  // Makes a call that may compute or be refused, and says whether it worked.
  template <class Call>
  bool attempt(uint32_t seat, const Call& call);
  thimble_session_stats statistics(uint32_t seat) const;
  void inspect();

  DirtyArena arena_;
  thimble_runtime* runtime_;
  thimble_model_info model_;
  Trust trust_;
  Achievements& done_;
  Inspector inspector_;
  std::array<thimble_session*, kSeats> sessions_{};
  std::array<Seat, kSeats> seats_;
  Flash flash_;
  std::array<std::vector<float>, 2> logits_;
  uint64_t milliseconds_ = 0;
};

}  // namespace thimble::testing
