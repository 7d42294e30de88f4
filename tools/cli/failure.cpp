#include "tools/cli/failure.h"

#include <fmt/format.h>

#include <system_error>

#include "tools/cli/values.h"

namespace thimble::cli {
namespace {

std::string figures(const thimble_status& status) {
  if (status.needed == 0 && status.available == 0) return "";
  if (status.code != THIMBLE_ERROR_BUDGET) {
    return fmt::format(" (needed {}, available {})", status.needed, status.available);
  }
  return fmt::format(": needs {} bytes ({}), has {}", status.needed, format_size(status.needed),
                     status.available);
}

const char* advice(const thimble_status& status) {
  switch (status.code) {
    case THIMBLE_ERROR_NOT_A_MODEL: return "; `thimble convert` makes one from a checkpoint";
    case THIMBLE_ERROR_TRUNCATED:
    case THIMBLE_ERROR_CORRUPT: return "; copy or convert it again";
    case THIMBLE_ERROR_BUDGET: return "; raise --budget or --cache";
    default: return "";
  }
}

}  // namespace

Failure system_failure(std::string_view action, std::string_view path, int error_number) {
  return {Exit::bad_input, fmt::format("cannot {} {}: {}", action, path,
                                       std::generic_category().message(error_number))};
}

void check(const thimble_status& status, std::string_view subject) {
  if (status.code == THIMBLE_OK) return;
  const bool over = status.code == THIMBLE_ERROR_BUDGET || status.code == THIMBLE_ERROR_LIMIT;
  throw Failure(over ? Exit::over_budget : Exit::bad_input,
                fmt::format("{}{}{}{}{}", subject, subject.empty() ? "" : ": ", status.reason,
                            figures(status), advice(status)));
}

}  // namespace thimble::cli
