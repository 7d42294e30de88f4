#include "tools/cli/interrupt.h"

#include <atomic>
#include <csignal>

namespace thimble::cli {
namespace {

std::atomic<thimble_session*> session_to_cancel;
std::atomic<bool> was_interrupted;
struct sigaction previous_action;

void on_interrupt(int /*signal*/) {
  was_interrupted = true;
  thimble_cancel(session_to_cancel);
}

}  // namespace

CancelOnInterrupt::CancelOnInterrupt(thimble_session* session) {
  session_to_cancel = session;
  // Without SA_RESTART, a read that is waiting for the rest of a prompt returns.
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, &previous_action);
}

CancelOnInterrupt::~CancelOnInterrupt() { sigaction(SIGINT, &previous_action, nullptr); }

bool interrupted() { return was_interrupted; }

}  // namespace thimble::cli
