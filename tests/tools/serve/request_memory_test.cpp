#include "tools/serve/requests/request_memory.h"

#include <doctest/doctest.h>

#include "tools/serve/requests/api_error.h"
#include "tools/serve/requests/limits.h"

namespace thimble::host::serve {
namespace {

TEST_CASE("a large request waits for another's turn, and never for its own") {
  RequestMemory memory(kDefaultRequestMemoryBytes, UINT64_MAX);
  memory.close();  // So that any wait is a refusal.
  Reservation request(memory);
  request.hold(kSmallRequestsBytes);
  request.hold(1000);
  CHECK_NOTHROW(request.hold(kSmallRequestsBytes));

  Reservation other(memory);
  CHECK_THROWS_AS(other.hold(kSmallRequestsBytes), ApiError);
  request.settle(kSmallRequestsBytes);
  CHECK_NOTHROW(other.hold(kSmallRequestsBytes));
}

TEST_CASE("what is added to a reservation for a while is given back") {
  RequestMemory memory(kDefaultRequestMemoryBytes, UINT64_MAX);
  Reservation request(memory);
  request.settle(1000);
  {
    ExtraReservation extra(request);
    extra.add(kSmallRequestsBytes);
    extra.settle();
    CHECK(request.bytes() == 1000 + kSmallRequestsBytes);
  }
  CHECK(request.bytes() == 1000);
}

}  // namespace
}  // namespace thimble::host::serve
