// Models that are valid, and that no usual checkpoint gives.
#include <doctest/doctest.h>

#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

TEST_CASE("a model with no stop token replies to its length") {
  const TinyModel model =
      edited(usual_model(), [](schema::ModelT& tables) { tables.stop_tokens.clear(); });
  const Reply reply = Runner(model).reply_to(random_tokens(5), sized_sampling({.max_tokens = 9}));
  CHECK(reply.tokens.size() == 9);
  CHECK(reply.finish == THIMBLE_FINISH_LENGTH);
}

}  // namespace
}  // namespace thimble::testing
