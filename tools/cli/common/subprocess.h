#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/host/files/descriptor.h"

namespace thimble::host::cli {

// A program from the PATH, started with no shell. It is killed and reaped with this object.
class Subprocess {
 public:
  enum class Output : uint8_t { piped, to_standard_error };

  // Without an input it reads /dev/null. Throws std::system_error if it cannot start.
  Subprocess(std::vector<std::string> arguments, const Descriptor& input,
             Output where = Output::piped);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Waits for its end, and returns what waitpid says of it.
  int reap();
  std::optional<int> reap_if_ended();

  Descriptor output;  // These two, if it is piped.
  Descriptor errors;

 private:
  pid_t id_ = 0;
};

}  // namespace thimble::host::cli
