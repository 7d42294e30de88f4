#pragma once

#include "tools/serve/http/access_control.h"
#include "tools/serve/http/exchange.h"
#include "tools/serve/scheduling/scheduler.h"

namespace thimble::host::serve {

// What each path answers, on the connections' threads.
class Routes {
 public:
  Routes(const Options& options, const Model& model, Scheduler& scheduler, RequestMemory& memory,
         const ResponseCounts& responses);

  void answer(Exchange& exchange);

 private:
  void answer_get(Exchange& exchange);
  void complete(Endpoint endpoint, Exchange& exchange);

  const Options& options_;
  const Model& model_;
  Scheduler& scheduler_;
  RequestMemory& memory_;
  const ResponseCounts& responses_;
  AccessControl access_;
  int64_t started_unix_seconds_;
};

}  // namespace thimble::host::serve
