#include "tools/host/model/compiled_schema.h"

#include <algorithm>
#include <memory>

#include "thimble/thimble.hpp"
#include "tools/host/failure.h"

namespace thimble::host {

Compiled compile_within(uint32_t most_bytes, const std::function<uint32_t(void* buffer)>& compile) {
  const auto buffer = std::make_unique_for_overwrite<uint64_t[]>(most_bytes / sizeof(uint64_t) + 1);
  const auto* first = reinterpret_cast<const char*>(buffer.get());
  return {first, first + compile(buffer.get())};
}

void check_compiled(const thimble_status& status, std::string_view fault,
                    std::string_view located) {
  constexpr size_t kMostQuotedBytes = 80;
  if (api::ok(status)) return;
  std::string message = status.reason;
  if (!fault.empty()) message += fmt::format(": {}", fault.substr(0, kMostQuotedBytes));
  if (status.available > 0) message += fmt::format(" (the limit is {})", status.available);
  if (!located.empty() && fault.data() != nullptr)
    message += fmt::format(", on line {}", 1 + std::count(located.data(), fault.data(), '\n'));
  fail(status.code == THIMBLE_ERROR_LIMIT ? Exit::over_budget : Exit::bad_input, "{}", message);
}

Compiled compile_schema(const ReplySchema& schema, uint32_t most_bytes, bool locate) {
  return compile_within(most_bytes, [&](void* buffer) {
    auto options = api::defaults<thimble_schema_options>();
    options.lenient = !schema.strict;
    auto report = api::defaults<thimble_schema_report>();
    const api::Status status = thimble_schema_compile(schema.text.data(), schema.text.size(),
                                                      &options, buffer, most_bytes, &report);
    check_compiled(status, {report.fault, report.fault_bytes}, locate ? schema.text : "");
    return report.schema_bytes;
  });
}

}  // namespace thimble::host
