#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/host/files/descriptor.h"

namespace thimble::host {

// A program, started with no shell. It is killed and reaped with this object.
class Subprocess {
 public:
  enum class Sink : uint8_t { pipe, standard_error, nowhere };
  struct Wiring {
    Sink output;
    Sink errors;
    bool gets_interrupts = false;  // It shares our process group, and so Ctrl-C.
  };

  // Without an input it reads /dev/null. Throws std::system_error if it cannot start.
  Subprocess(std::vector<std::string> arguments, const Descriptor& input, Wiring wiring);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // All of it. While none comes, on_wait is called about ten times a second.
  std::string read_output(const std::function<void()>& on_wait = {}) const;

  // Waits for its end, and returns what waitpid says of it. That is zero where SIGCHLD is ignored.
  int reap();
  std::optional<int> reap_if_ended();

  Descriptor output;  // These two, if they are pipes.
  Descriptor errors;

 private:
  pid_t id_ = 0;
  bool has_own_group_;
};

}  // namespace thimble::host
