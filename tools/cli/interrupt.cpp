#include "tools/cli/interrupt.h"

#include <atomic>

namespace thimble::cli {
namespace {

std::atomic<bool> was_interrupted;

}  // namespace

CatchInterrupts::CatchInterrupts(Times times) {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { was_interrupted = true; };
  if (times == Times::once) action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, &previous_);
}

CatchInterrupts::~CatchInterrupts() { sigaction(SIGINT, &previous_, nullptr); }

bool interrupted() { return was_interrupted; }

void forget_interrupt() { was_interrupted = false; }

}  // namespace thimble::cli
