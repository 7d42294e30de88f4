#include "tools/serve/http/routes.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "tools/serve/http/connection.h"
#include "tools/serve/http/response.h"
#include "tools/serve/page/page.h"
#include "tools/serve/scheduling/metrics.h"

namespace thimble::host::serve {
namespace {

using Handling = httplib::Server::HandlerResponse;

constexpr const char* kJson = "application/json";
constexpr const char* kChatPath = "/v1/chat/completions";
constexpr const char* kTextPath = "/v1/completions";
constexpr std::string_view kModelPath = "/v1/models/";

// How soon a client that has left is noticed.
constexpr std::chrono::milliseconds kPollInterval{50};

void set_error(httplib::Response& response, const ApiError& error) {
  response.status = error.status();
  response.set_content(error.json(), kJson);
  if (error.is_temporary()) response.set_header("Retry-After", "1");
  if (error.status() == 401) response.set_header("WWW-Authenticate", "Bearer");
}

ApiError as_api_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ApiError& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {503, "the machine is out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

// Nothing if the client has left.
std::optional<Progress> await_progress(Job& job) {
  while (!Connection::current->hung_up()) {
    Progress progress = job.poll(kPollInterval);
    if (progress.started || progress.over()) return progress;
  }
  return std::nullopt;
}

bool stream_events(Job& job, Response shape, std::optional<Progress> progress,
                   httplib::DataSink& sink) {
  for (std::string events = shape.opening_events(); progress; events.clear()) {
    events += shape.events(*progress);
    if (!events.empty() && !sink.write(events.data(), events.size())) return false;
    if (progress->over()) {
      sink.done();
      return true;
    }
    progress = await_progress(job);
  }
  return false;
}

}  // namespace

Routes::Routes(httplib::Server& server, const Options& options, const Model& model,
               Scheduler& scheduler, RequestMemory& memory)
    : options_(options),
      model_(model),
      scheduler_(scheduler),
      memory_(memory),
      access_(options),
      started_unix_seconds_(std::time(nullptr)) {
  server.set_pre_routing_handler([this](const auto& request, auto& response) {
    return answer_without_body(request, response) ? Handling::Handled : Handling::Unhandled;
  });
  for (const Endpoint endpoint : {Endpoint::chat, Endpoint::text}) {
    server.Post(endpoint == Endpoint::chat ? kChatPath : kTextPath,
                [this, endpoint](const httplib::Request& request, httplib::Response& response,
                                 const httplib::ContentReader& reader) {
                  complete(endpoint, request, reader, response);
                });
  }
  server.set_exception_handler(
      [](const auto& /*request*/, auto& response, const std::exception_ptr& thrown) {
        set_error(response, as_api_error(thrown));
      });
  server.set_error_handler(httplib::Server::Handler([](const auto& /*request*/, auto& response) {
    if (!response.body.empty()) return;  // Only cpp-httplib's own refusals have none.
    set_error(response, Connection::current->fault().value_or(
                            ApiError(response.status, "the request is not well-formed HTTP/1.1")));
  }));
  server.set_post_routing_handler(
      [this](const auto& /*request*/, auto& response) { add_common_headers(response); });
}

// False for a completion, whose body is then read. No other body ever is.
bool Routes::answer_without_body(const httplib::Request& request, httplib::Response& response) {
  access_.check_origin(request);
  const std::string& path = request.path;
  const bool public_path =
      path == "/health" || std::ranges::count(kPageAssets, path, &Asset::path) > 0;
  if (!public_path) access_.check_key(request);

  const bool completes = path == kChatPath || path == kTextPath;
  if (!completes && !public_path && path != "/metrics" && path != "/status" &&
      path != "/v1/models" && !path.starts_with(kModelPath))
    throw ApiError(404, fmt::format("there is nothing at {}; try {}", path, kChatPath));
  if (completes ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", completes ? "POST" : "GET, HEAD");
    throw ApiError(405, fmt::format("{} takes {}", path, completes ? "POST" : "GET"));
  }
  if (!completes) answer_get(path, response);
  return !completes;
}

void Routes::answer_get(const std::string& path, httplib::Response& response) {
  if (const auto* asset = std::ranges::find(kPageAssets, path, &Asset::path);
      asset != kPageAssets.end())
    return response.set_content(asset->content.data(), asset->content.size(), asset->type);
  if (path == "/health") {
    scheduler_.check_open();
    return response.set_content(R"({"status":"ok"})", kJson);
  }
  if (path == "/status")
    return response.set_content(status_json(model_.name(), model_.plan(), scheduler_.metrics()),
                                kJson);
  if (path == "/metrics") {
    const Metrics metrics = scheduler_.metrics();
    const std::lock_guard lock(mutex_);
    return response.set_content(metrics_text(model_.plan(), metrics, responses_),
                                "text/plain; version=0.0.4; charset=utf-8");
  }
  // Every name stands for the one model.
  const Json model = {{"id", model_.name()},
                      {"object", "model"},
                      {"created", started_unix_seconds_},
                      {"owned_by", "thimble"}};
  const Json list = {{"object", "list"}, {"data", Json::array({model})}};
  response.set_content(to_text(path.starts_with(kModelPath) ? model : list), kJson);
}

std::string Routes::read_body(const httplib::Request& request, const httplib::ContentReader& reader,
                              Reservation& reservation) const {
  const auto check_size = [this](uint64_t bytes) {
    if (bytes > options_.body_bytes)
      throw ApiError(413, fmt::format("the body is larger than {} bytes", options_.body_bytes));
  };
  if (request.has_header("Content-Encoding") &&
      request.get_header_value("Content-Encoding") != "identity")
    throw ApiError(415, "the body must not be compressed");
  const std::string length = request.get_header_value("Content-Length");
  const bool chunked =
      strcasecmp(request.get_header_value("Transfer-Encoding").c_str(), "chunked") == 0;
  const size_t framings = request.get_header_value_count("Content-Length") +
                          request.get_header_value_count("Transfer-Encoding");
  if (framings != 1 ||
      (!chunked && (length.empty() || length.find_first_not_of("0123456789") != length.npos)))
    throw ApiError(400, "the request needs a JSON body, with one Content-Length or in chunks");

  Connection& connection = *Connection::current;
  std::string body;
  const auto make_room = [&](uint64_t bytes) {
    check_size(bytes);
    if (bytes <= body.capacity()) return;
    const uint64_t capacity = std::max(bytes, uint64_t{2} * body.capacity());
    reservation.hold(body.capacity() + capacity);
    body.reserve(static_cast<size_t>(capacity));
  };
  make_room(std::strtoull(length.c_str(), nullptr, 10));
  connection.restart_timer();  // Any wait for room was not the client's doing.
  connection.allow_more();
  connection.reusable = reader([&](const char* data, size_t bytes) {
    make_room(uint64_t{body.size()} + bytes);
    connection.allow_more();
    body.append(data, bytes);
    return true;
  });
  if (!connection.reusable)
    throw connection.fault().value_or(ApiError(400, "the body is cut short"));
  connection.set_working();
  return body;
}

void Routes::complete(Endpoint endpoint, const httplib::Request& request,
                      const httplib::ContentReader& reader, httplib::Response& response) {
  Request parsed{
      Reservation(memory_),
      endpoint,
      {Connection::current->client_address(), request.get_header_value("Authorization")}};
  parse_request(read_body(request, reader, parsed.reservation), options_, model_, parsed);
  const Response shape(parsed, model_.name());
  const bool streamed = parsed.stream;
  const auto job = std::make_shared<Job>(std::move(parsed));
  scheduler_.submit(job->lend());

  // No status is sent until it is known that the job has started.
  const std::optional<Progress> progress = await_progress(*job);
  if (!progress)
    throw ApiError(499, "the client closed its side of the connection, so the work was stopped");
  if (progress->error && !(streamed && progress->started)) throw ApiError(*progress->error);
  if (!streamed && progress->outcome) {
    // The job's reservation covers the reply, so it must last as long as the client takes to read.
    std::string whole = shape.whole(progress->text, *progress->outcome);
    const size_t bytes = whole.size();
    return response.set_content_provider(
        bytes, kJson, [job, text = std::move(whole)](size_t first, size_t count, auto& sink) {
          return sink.write(text.data() + first, count);
        });
  }

  const auto provide = [job, shape, progress](size_t /*offset*/, httplib::DataSink& sink) {
    return stream_events(*job, shape, progress, sink);
  };
  response.set_header("X-Accel-Buffering", "no");  // Or nginx would hold the events back.
  if (request.version != "HTTP/1.0")
    return response.set_chunked_content_provider("text/event-stream", provide);
  Connection::current->reusable = false;
  response.set_content_provider("text/event-stream", provide);
}

// Every response passes here.
void Routes::add_common_headers(httplib::Response& response) {
  if (!Connection::current->reusable && !response.has_header("Connection")) {
    response.headers.erase("Keep-Alive");
    response.set_header("Connection", "close");
  }
  if (!response.body.empty() && !response.has_header("Content-Length"))
    response.set_header("Content-Length", std::to_string(response.body.size()));
  response.set_header("Cache-Control", "no-store");
  response.set_header("X-Content-Type-Options", "nosniff");
  response.set_header("Cross-Origin-Resource-Policy", "same-origin");
  response.set_header("Content-Security-Policy",
                      "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                      "frame-ancestors 'none'");
  const std::lock_guard lock(mutex_);
  ++responses_[response.status];
}

}  // namespace thimble::host::serve
