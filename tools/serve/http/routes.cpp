#include "tools/serve/http/routes.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <optional>

#include "tools/serve/http/relay.h"
#include "tools/serve/page/page.h"
#include "tools/serve/scheduling/metrics.h"

namespace thimble::host::serve {
namespace {

constexpr const char* kChatPath = "/v1/chat/completions";
constexpr std::string_view kModelPath = "/v1/models/";

std::optional<Endpoint> endpoint_at(const std::string& path) {
  if (path == kChatPath) return Endpoint::chat;
  if (path == "/v1/completions") return Endpoint::text;
  if (path == "/v1/responses") return Endpoint::responses;
  return std::nullopt;
}

}  // namespace

Routes::Routes(const Options& options, const Model& model, Scheduler& scheduler,
               RequestMemory& memory, const ResponseCounts& responses)
    : options_(options),
      model_(model),
      scheduler_(scheduler),
      memory_(memory),
      responses_(responses),
      access_(options),
      started_unix_seconds_(std::time(nullptr)) {}

// No body but a completion's is ever read.
void Routes::answer(Exchange& exchange) {
  access_.check_origin(exchange);
  const std::string& path = exchange.path();
  const bool public_path =
      path == "/health" || std::ranges::count(kPageAssets, path, &Asset::path) > 0;
  if (!public_path) access_.check_key(exchange);

  if (path.starts_with("/v1/responses/") || path.starts_with("/v1/conversations"))
    throw ApiError(404, fmt::format("there is nothing at {}, since no response is stored", path));
  const std::optional<Endpoint> endpoint = endpoint_at(path);
  const bool completes = endpoint.has_value();
  if (!completes && !public_path && path != "/metrics" && path != "/status" &&
      path != "/v1/models" && !path.starts_with(kModelPath))
    throw ApiError(404, fmt::format("there is nothing at {}; try {}", path, kChatPath));
  const std::string& method = exchange.method();
  if (completes ? method != "POST" : method != "GET" && method != "HEAD") {
    exchange.add_header("Allow", completes ? "POST" : "GET, HEAD");
    throw ApiError(405, fmt::format("{} takes {}", path, completes ? "POST" : "GET"));
  }
  if (!completes) return answer_get(exchange);
  complete(*endpoint, exchange);
}

void Routes::answer_get(Exchange& exchange) {
  const std::string& path = exchange.path();
  if (const auto* asset = std::ranges::find(kPageAssets, path, &Asset::path);
      asset != kPageAssets.end())
    return exchange.send(asset->type, asset->content);
  if (path == "/health") {
    scheduler_.check_open();
    return exchange.send(kJsonType, R"({"status":"ok"})");
  }
  if (path == "/status")
    return exchange.send(kJsonType,
                         status_json(model_.name(), model_.plan(), scheduler_.metrics()));
  if (path == "/metrics") {
    const Metrics metrics = scheduler_.metrics();
    return exchange.send("text/plain; version=0.0.4; charset=utf-8",
                         metrics_text(model_.plan(), metrics, responses_.get()));
  }
  // Every name stands for the one model.
  const Json model = {{"id", model_.name()},
                      {"object", "model"},
                      {"created", started_unix_seconds_},
                      {"owned_by", "thimble"}};
  const Json list = {{"object", "list"}, {"data", Json::array({model})}};
  exchange.send(kJsonType, to_text(path.starts_with(kModelPath) ? model : list));
}

void Routes::complete(Endpoint endpoint, Exchange& exchange) {
  Request request{Reservation(memory_),
                  endpoint,
                  {exchange.client_address(), exchange.header("Authorization")}};
  parse_request(exchange.read_body(request.reservation), options_, model_, request);
  Relay(request, model_, scheduler_, exchange).run();
}

}  // namespace thimble::host::serve
