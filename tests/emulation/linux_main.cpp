#include "platform/port.h"
#include "tests/emulation/probe.h"

int main(int count, char** arguments) {
  thimble_file model{};
  if (count < 2 || count > 3 || thimble_file_open(arguments[1], &model).code != THIMBLE_OK) {
    thimble::platform::log_line("usage: probe MODEL [KERNELS]");
    return 2;
  }
  thimble::testing::run_probe(model, count == 3 ? arguments[2] : nullptr);
  thimble_file_close(&model);
  return 0;
}
