#include <board.h>

#include "tests/emulation/probe.h"
#include "tests/firmware/handoff.h"
#include "thimble/port.h"

int main() {
  const thimble_port port = {.struct_size = sizeof port, .log = board_log, .halt = board_halt};
  thimble_set_port(&port);
  thimble::testing::run_probe({HANDOFF + 1, HANDOFF->model_bytes});
  return 0;
}
