// Requests to a server in this process, on a port of its own. None may earn a status of 500.
#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "tests/fuzz/expect.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/specimens.h"
#include "tests/fuzz/target.h"
#include "tests/support/temporary_folder.h"
#include "tools/serve/http/listener.h"
#include "tools/serve/http/routes.h"
#include "tools/serve/replies/writer.h"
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

// False if it failed.
bool answer_choice(serve::Request& request, serve::Writer& writer) {
  Server& server = Server::get();
  serve::Job job(request, server.model);
  server.scheduler.submit(job.lend());
  host::chat::ReplyAssembler assembler(request.composed.reply.splitter);
  writer.begin_choice();
  serve::Progress progress;
  while (!progress.over()) {
    progress = job.poll(std::chrono::seconds(1));
    if (!request.stream && !progress.over()) continue;
    writer.add({assembler.push(progress.text, progress.calls, progress.over()), assembler.calls(),
                progress.logprobs});
  }
  if (progress.error) {
    expect(progress.error->status() == 400, "only the client is ever at fault");
    return false;
  }
  for (const host::chat::ToolCall& call : assembler.calls())
    expect(!call.whole || nlohmann::json::accept(call.arguments), "a whole call parses");
  writer.end_choice(assembler.calls(), progress.outcome->cut, {});
  return true;
}

void expect_json_events(const std::string& output) {
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    expect(line.empty() || line.starts_with("event: ") || line == "data: [DONE]" ||
               (line.starts_with("data: ") && nlohmann::json::accept(line.substr(6))),
           "each event is one line of JSON");
  }
}

// The first byte chooses the endpoint. It goes past HTTP, so that a long reply can be cut short.
void parse_and_answer(Input input) {
  using enum serve::Endpoint;
  constexpr uint32_t kMostChoices = 3;
  Server& server = Server::get();
  Choices choices(input);
  serve::Request request{serve::Reservation(server.memory), choices.among({chat, text, responses})};
  try {
    serve::parse_request(std::string(as_text(choices.rest())), server.options, server.model,
                         request);
    uint32_t& most_tokens = request.reply.settings.max_tokens;
    most_tokens = std::min(most_tokens, request.reply.may_call ? 48U : 3U);
    request.reply.seed = request.reply.seed.value_or(1);
    const auto writer = serve::Writer::of(request, server.model);
    do {
      if (!answer_choice(request, *writer)) return;
    } while (request.next_choice() && request.choice < kMostChoices);
    writer->end({});
    if (request.stream) return expect_json_events(writer->take_output());
    expect(nlohmann::json::accept(writer->take_output()), "a response is JSON");
  } catch (const serve::ApiError& error) {
    expect(error.status() == 400 && nlohmann::json::accept(error.json()),
           "a refusal is a 400, in JSON");
  }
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
              "reasoning": "b", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1}"}}]}], "reasoning_effort": "none",
              "chat_template_kwargs": {"a": [1]}, "continue_final_message": true, "skip_special_tokens": false})"),
      choosing(
          0,
          R"({"messages": [{"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]},
              {"role": "tool", "tool_call_id": "a", "content": "1"}], "max_tokens": 48, "parallel_tool_calls": false,
              "tools": [{"type": "function", "function": {"name": "f", "strict": true, "parameters": {"properties": {"a": {"const": 1}}}}}],
              "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"function": {"name": "f"}}]}}})"),
      choosing(
          0,
          R"({"messages": [{"role": "user", "content": "a"}], "n": 2, "logprobs": true, "top_logprobs": 2, "think": false,
              "logit_bias": {"5": -100}, "presence_penalty": -1, "frequency_penalty": 1, "repeat_last_n": 8, "max_tokens": -1,
              "structured_outputs": {"json": "{}"}, "cache_salt": "s", "typical_p": 1, "modalities": ["text"]})"),
      choosing(
          1,
          R"({"prompt": ["a", [5]], "logprobs": 1, "logit_bias": [[5, false]], "format": "json", "stream": true})"),
      choosing(1, R"({"prompt": [5], "echo": true, "n": 2, "ignore_eos": true})"),
      choosing(
          2,
          R"({"instructions": "a", "input": [{"role": "developer", "content": [{"type": "input_text", "text": "b"}]},
              {"type": "reasoning", "summary": [{"text": "c"}]}, {"type": "function_call", "call_id": "a", "name": "f", "arguments": ""},
              {"type": "function_call_output", "call_id": "a", "output": "1"}], "tools": [{"type": "function", "name": "f"}],
              "tool_choice": {"type": "function", "name": "f"}, "reasoning": {"effort": "low", "summary": "auto"},
              "max_output_tokens": 48, "stream": true})"),
      choosing(
          2,
          R"({"input": "a", "include": ["message.output_text.logprobs"], "metadata": {"a": "é"}, "store": false,
              "text": {"verbosity": "medium", "format": {"type": "json_schema", "strict": false, "schema": {}}}})"),
      choosing(1, R"({"prompt": "<|im_start|>a", "parse_special": true})"),
      choosing(1, R"({"prompt": "Once", "stop": "x", "max_completion_tokens": 1})"),
      choosing(
          1, fmt::format(R"({{"prompt": "a", "prompt_cache_key": "k", "user": "{:a>2040}{}"}})", "",
                         R"(\ud83d\ude00\n\\ é)")),
      choosing(1, R"({"prompt": [[5, 6, 7]], "response_format": {"type": "json_object"}})")};
}

// Ending the input also ends any reply, since the server takes the client to have left.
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
  seeds.emplace_back("POST /v1/responses HTTP/1.1\r\nContent-Length: 13\r\n\r\n{\"input\":\"a\"}");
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
