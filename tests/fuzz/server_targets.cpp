// Requests to a server in this process, on a port of its own. None may earn a status of 500.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <thread>

#include "tests/fuzz/expect.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/specimens.h"
#include "tests/fuzz/target.h"
#include "tests/support/temporary_folder.h"
#include "tools/serve/http/listener.h"
#include "tools/serve/http/routes.h"
#include "tools/serve/requests/request.h"

namespace thimble::testing {
namespace {

namespace serve = host::serve;

struct ServerArguments {
  ServerArguments() {
    write_file(words[1], as_text(language_specimens().back().bytes));
    for (std::string& word : words) pointers.push_back(word.data());
  }

  TemporaryFolder folder;
  std::vector<std::string> words = {"serve",      folder.path() / "model.thm",
                                    "--port",     "0",
                                    "-n",         "3",
                                    "--threads",  "1",
                                    "--sessions", "4",
                                    "--cache",    "1MiB"};
  std::vector<char*> pointers;
};

struct Server {
  explicit Server(ServerArguments&& arguments) : line("serve", arguments.pointers, "") {
    listener.start(16, [this](serve::Exchange& exchange) { routes.answer(exchange); });
    std::thread([this] { scheduler.run(); }).detach();
  }

  // Its threads run until the process ends, so it is never destroyed.
  static Server& get() {
    static Server& server = *new Server({});
    return server;
  }

  host::CommandLine line;
  serve::Options options{line};
  serve::Listener listener{options};
  host::Model model{options.model};
  serve::Scheduler scheduler{model, options, nullptr};
  serve::RequestMemory memory{options.request_memory_bytes, UINT64_MAX};
  serve::Routes routes{options, model, scheduler, memory, listener.responses()};
};

// The first byte chooses the endpoint. It goes past HTTP, so that a long reply can be cut short.
void parse_and_answer(Input input) {
  Server& server = Server::get();
  Choices choices(input);
  serve::Request request{serve::Reservation(server.memory),
                         choices.one_in(2) ? serve::Endpoint::text : serve::Endpoint::chat};
  try {
    serve::parse_request(std::string(as_text(choices.rest())), server.options, server.model,
                         request);
  } catch (const serve::ApiError& error) {
    return expect(error.status() == 400 && nlohmann::json::accept(error.json()),
                  "a refusal is a 400, in JSON");
  }
  request.reply.settings.max_tokens = std::min(request.reply.settings.max_tokens, 3U);
  request.reply.seed = request.reply.seed.value_or(1);
  serve::Job job(request, server.model);
  server.scheduler.submit(job.lend());
  serve::Progress progress;
  while (!progress.over()) progress = job.poll(std::chrono::seconds(1));
  expect(!progress.error || progress.error->status() == 400, "only the client is ever at fault");
}

Seeds make_bodies() {
  return {
      choosing(
          0,
          R"({"messages": [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "Hi"},
              {"role": "assistant", "content": null}], "max_tokens": 2, "temperature": 0.5, "top_p": 0.9, "top_k": 5,
              "min_p": 0.1, "seed": 7, "repetition_penalty": 1.2, "stop": ["a", "b"], "n": 1, "logprobs": false,
              "stream": true, "stream_options": {"include_usage": true}, "tools": [], "tool_choice": "none"})"),
      choosing(
          0,
          R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "What?"},
              {"type": "image_url", "image_url": {"detail": "low", "url": "data:image/png;base64,)"
          "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+"
          "kcQAAAABJRU5ErkJggg=="
          R"("}}]}], "response_format": {"type": "json_schema", "json_schema": {"schema": {"enum": [1, "a"]}}}})"),
      choosing(
          0,
          R"({"messages": [{"role": "developer", "content": "a"}, {"role": "assistant", "content": "<think>",
              "reasoning": "b", "tool_calls": [{"function": {"arguments": "{\"a\": 1}"}}]}], "reasoning_effort": "none",
              "chat_template_kwargs": {"a": [1]}, "continue_final_message": true, "skip_special_tokens": false})"),
      choosing(1, R"({"prompt": "<|im_start|>a", "parse_special": true})"),
      choosing(1, R"({"prompt": "Once", "stop": "x", "max_completion_tokens": 1})"),
      choosing(
          1, fmt::format(R"({{"prompt": "a", "prompt_cache_key": "k", "user": "{:a>2040}{}"}})", "",
                         R"(\ud83d\ude00\n\\ é)")),
      choosing(1, R"({"prompt": [[5, 6, 7]], "response_format": {"type": "json_object"}})")};
}

// Outcome the input also ends any reply, since the server takes the client to have left.
void send_bytes(Input input) {
  const sockaddr_in address = {
      AF_INET, htons(Server::get().listener.port()), {htonl(INADDR_LOOPBACK)}};
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  // libFuzzer's timer interrupts a call now and then.
  while (connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
         errno != EISCONN)
    expect(errno == EINTR, "the server listens");
  send(client, input.data(), input.size(), MSG_NOSIGNAL);
  shutdown(client, SHUT_WR);
  std::string response;
  std::array<char, 4096> buffer{};
  for (;;) {
    const ssize_t bytes = recv(client, buffer.data(), buffer.size(), 0);
    if (bytes < 0 && errno == EINTR) continue;
    if (bytes <= 0) break;
    response.append(buffer.data(), bytes);
  }
  const linger at_once = {1, 0};  // Or closed connections would use up the ports.
  setsockopt(client, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close(client);
  expect(response.empty() || response.starts_with("HTTP/1.1 "), "a response is HTTP");
  expect(response.find("\r\n\r\nHTTP/1.1 500") == response.npos &&
             !response.starts_with("HTTP/1.1 500"),
         "only the client is ever at fault");
}

Seeds make_requests() {
  Seeds seeds = {
      "POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: "
      "chunked\r\n\r\n5\r\n{\"pro\r\n9\r\nmpt\":\"a\"}\r\n0\r\n\r\n",
      "POST /v1/chat/completions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Encoding: identity\r\n"
      "Content-Length: 2\r\n\r\n{}GET /health HTTP/1.0\r\n\r\n"};
  for (const char* path : {"/", "/status", "/metrics", "/v1/models/a%20b?c=d"}) {
    seeds.push_back(fmt::format(
        "GET {} HTTP/1.1\r\nHost: [::1]:80\r\nOrigin: http://[::1]:80\r\nRange: bytes=1-2\r\n"
        "Sec-Fetch-Site: same-site\r\nSec-Fetch-Dest: document\r\nConnection: close\r\n\r\n",
        path));
  }
  return seeds;
}

}  // namespace

std::vector<Target> server_targets() {
  return {{"request", parse_and_answer, make_bodies, Form::json},
          {"http", send_bytes, make_requests}};
}

}  // namespace thimble::testing
