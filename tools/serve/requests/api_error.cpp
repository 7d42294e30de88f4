#include "tools/serve/requests/api_error.h"

#include <fmt/format.h>

#include "tools/host/json.h"

namespace thimble::host::serve {
namespace {

const char* code_of(int status) {
  switch (status) {
    case 401: return "invalid_api_key";
    case 403: return "forbidden";
    case 404: return "unknown_url";
    case 408: return "request_timeout";
    case 413: return "request_too_large";
    case 429: return "queue_full";
    case 503: return "unavailable";
    default: return nullptr;
  }
}

}  // namespace

ApiError::ApiError(const thimble_status& status) : status_(500), message_(status.reason) {
  for (const thimble_code clients : {THIMBLE_ERROR_INVALID_ARGUMENT, THIMBLE_ERROR_UNSUPPORTED,
                                     THIMBLE_ERROR_BUDGET, THIMBLE_ERROR_LIMIT}) {
    if (status.code == clients) status_ = 400;
  }
  // Pins outgrow the cache or the model's context, and nothing else in a request is pinned.
  if (status.code == THIMBLE_ERROR_BUDGET || message_.ends_with("pinned")) {
    message_ =
        "the system prompt and any tools are too long to keep in a session's cache; send less";
    if (status.code == THIMBLE_ERROR_BUDGET)
      message_ += ", or give the server a larger --budget or a smaller --active";
    parameter_ = "messages";
    code_ = kTooLongCode;
  } else if (status.needed > 0) {
    message_ += fmt::format(" (needed {}, available {})", status.needed, status.available);
  }
}

std::string ApiError::json() const {
  const char* type = status_ >= 500   ? "server_error"
                     : status_ == 429 ? "rate_limit_error"
                                      : "invalid_request_error";
  return to_text({{"error",
                   {{"message", message_},
                    {"type", type},
                    {"param", or_null(parameter_)},
                    {"code", or_null(code_ != nullptr ? code_ : code_of(status_))}}}});
}

}  // namespace thimble::host::serve
