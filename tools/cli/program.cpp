#include "tools/cli/program.h"

#include <fmt/format.h>

#include <csignal>
#include <new>

#include "tools/cli/failure.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/output.h"

namespace thimble::cli {
namespace {

Exit fail(Exit exit, std::string_view message) {
  note(fmt::format("thimble: {}", message));
  return exit;
}

Exit run_and_report(const std::function<void()>& body) {
  try {
    body();
    return Exit::done;
  } catch (const Finished&) {
    return Exit::done;
  } catch (const Failure& failure) {
    return fail(failure.exit(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(Exit::over_budget, "this machine is out of memory");
  } catch (const std::exception& error) {
    return fail(Exit::bad_input, error.what());
  }
}

}  // namespace

int run_program(const std::function<void()>& body) {
  // Writes report these two themselves.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const Exit exit = run_and_report(body);
  // Dying of the signal tells a shell to stop the script or loop around us too.
  if (const int signal = interrupting_signal()) std::raise(signal);
  return static_cast<int>(exit);
}

}  // namespace thimble::cli
