#pragma once

#include "thimble/thimble.h"

namespace thimble::cli {

// While it lives, Ctrl-C cancels the session instead of ending the process. A second Ctrl-C ends
// it.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(thimble_session* session);
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt();
};

bool interrupted();

}  // namespace thimble::cli
