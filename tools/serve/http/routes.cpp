#include "tools/serve/http/routes.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "tools/serve/http/response.h"
#include "tools/serve/page/page.h"
#include "tools/serve/scheduling/metrics.h"

namespace thimble::host::serve {
namespace {

constexpr const char* kChatPath = "/v1/chat/completions";
constexpr const char* kTextPath = "/v1/completions";
constexpr std::string_view kModelPath = "/v1/models/";

// How soon a client that has left is noticed.
constexpr std::chrono::milliseconds kPollInterval{50};

// Nothing if the client has left.
std::optional<Progress> await_progress(Job& job, const Exchange& exchange) {
  while (!exchange.hung_up()) {
    Progress progress = job.poll(kPollInterval);
    if (progress.started || progress.over()) return progress;
  }
  return std::nullopt;
}

void stream_events(Job& job, Response shape, std::optional<Progress> progress, Exchange& exchange) {
  exchange.add_header("X-Accel-Buffering", "no");  // Or nginx would hold the events back.
  exchange.start_stream("text/event-stream");
  for (std::string events = shape.opening_events(); progress; events.clear()) {
    events += shape.events(*progress);
    if (!exchange.write(events)) return;
    if (progress->over()) return exchange.end_stream();
    progress = await_progress(job, exchange);
  }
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

  const bool completes = path == kChatPath || path == kTextPath;
  if (!completes && !public_path && path != "/metrics" && path != "/status" &&
      path != "/v1/models" && !path.starts_with(kModelPath))
    throw ApiError(404, fmt::format("there is nothing at {}; try {}", path, kChatPath));
  const std::string& method = exchange.method();
  if (completes ? method != "POST" : method != "GET" && method != "HEAD") {
    exchange.add_header("Allow", completes ? "POST" : "GET, HEAD");
    throw ApiError(405, fmt::format("{} takes {}", path, completes ? "POST" : "GET"));
  }
  if (!completes) return answer_get(exchange);
  complete(path == kChatPath ? Endpoint::chat : Endpoint::text, exchange);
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
  const Response shape(request, model_.name());
  Job job(request, model_);
  scheduler_.submit(job.lend());

  // No status is sent until it is known that the job has started.
  const std::optional<Progress> progress = await_progress(job, exchange);
  if (!progress)
    throw ApiError(499, "the client closed its side of the connection, so the work was stopped");
  if (progress->error && !(request.stream && progress->started)) throw ApiError(*progress->error);
  if (request.stream || !progress->outcome) return stream_events(job, shape, progress, exchange);
  exchange.send(kJsonType, shape.whole(progress->text, *progress->outcome));
}

}  // namespace thimble::host::serve
