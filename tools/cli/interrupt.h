#pragma once

#include <csignal>

namespace thimble::cli {

// While it lives, Ctrl-C only makes interrupted() true, and a read that is waiting returns.
class CatchInterrupts {
 public:
  enum class Times {
    once,  // A second Ctrl-C ends the process.
    always,
  };

  explicit CatchInterrupts(Times times);
  CatchInterrupts(const CatchInterrupts&) = delete;
  CatchInterrupts& operator=(const CatchInterrupts&) = delete;
  ~CatchInterrupts();

 private:
  struct sigaction previous_ {};
};

bool interrupted();

// Unless this is called, the process ends by the signal once the command has returned.
void forget_interrupt();

}  // namespace thimble::cli
