#include <board.h>

#include "tests/emulation/probe.h"
#include "tests/firmware/handoff.h"
#include "thimble/port.h"
#include "thimble/thimble.hpp"

int main() {
  const thimble_port port = {.struct_size = sizeof port, .log = board_log, .halt = board_halt};
  const thimble_port unsized = {};
  if (!thimble_set_port(&port) || thimble_set_port(&unsized)) return 1;
  const thimble::api::File file(
      {reinterpret_cast<const std::byte*>(HANDOFF + 1), HANDOFF->model_bytes});
  thimble_model_info info;
  if (!thimble::api::ok(file.describe(info))) return 1;
  thimble::testing::run_probe({HANDOFF + 1, HANDOFF->model_bytes});
  return 0;
}
