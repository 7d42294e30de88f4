#include "tools/serve/requests/echoed_fields.h"

#include <iterator>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

struct EchoedField {
  const char* name;
  const char* if_absent;  // In JSON.
};

constexpr EchoedField kEchoedFields[] = {
    {"instructions", "null"},        {"metadata", "{}"},
    {"parallel_tool_calls", "true"}, {"text", R"({"format":{"type":"text"}})"},
    {"tool_choice", R"("auto")"},    {"tools", "[]"},
    {"truncation", R"("auto")"},
};

}  // namespace

std::string echo_fields(const Json& body, const std::string& effort, Request& request,
                        uint64_t held_bytes) {
  const thimble_sampling& settings = request.reply.settings;
  std::string text =
      fmt::format(R"("background":false,"store":false,"previous_response_id":null,)"
                  R"("temperature":{},"top_p":{},"top_logprobs":{},"max_output_tokens":{},)"
                  R"("reasoning":{{"effort":{},"summary":{}}})",
                  settings.temperature, settings.top_p, request.reply.top_logprobs.value_or(0),
                  settings.max_tokens == UINT32_MAX ? "null" : std::to_string(settings.max_tokens),
                  effort.empty() ? "null" : to_ascii(effort),
                  request.summarizes_reasoning ? R"("detailed")" : "null");
  for (const EchoedField& field : kEchoedFields) {
    const Json& given = member(body, field.name);
    request.reservation.hold(held_bytes +
                             kCopiesOfWrittenJson * (text.size() + most_text_bytes(given)));
    fmt::format_to(std::back_inserter(text), R"(,"{}":{})", field.name,
                   given.is_null() ? field.if_absent : to_ascii(given));
  }
  return text;
}

}  // namespace thimble::host::serve
