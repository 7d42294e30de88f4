#include "tools/serve/requests/options.h"

#include <algorithm>
#include <cstdlib>

#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/model/enum_names.h"
#include "tools/host/size.h"

namespace thimble::host::serve {
namespace {

// With the spare ones, its connections stay within the usual limit on open files.
constexpr uint32_t kLongestQueue = 512;

// An empty key would leave open a server that its owner thinks is locked.
std::string checked_key(std::string_view given) {
  const std::string_view key = trimmed(given);
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }))
    fail(Exit::usage, "an API key must be one word of printable ASCII");
  return std::string(key);
}

void declare_network(CommandLine& line, Options& options) {
  line.section("Network");
  line.count("--port", options.port, 0, "0 takes any that is free. Default: 8080");
  line.option("--host", "ADDRESS", "0.0.0.0 lets other machines in. Default: 127.0.0.1",
              [&options](const std::string& given) {
                refuse_empty(given, "the address");
                options.host = given;
              });
  line.option("--api-key", "KEY", "Clients must send this. Default: $THIMBLE_API_KEY, or none",
              [&options](const std::string& given) { options.api_key = checked_key(given); });
  line.option("--api-key-file", "FILE", "The same, kept out of the list of processes",
              [&options](const std::string& given) {
                options.api_key = checked_key(Input(given).read_all(kMostSettingBytes));
              });
  line.exclusive("--api-key", {"--api-key-file"});
  line.list("--allow-host", "NAME", options.allowed_hosts,
            "Answer to this name too; may be repeated");

  line.section("Limits");
  line.count("--queue", options.queue_length, 0, "Requests that may wait. Default: 32",
             kLongestQueue);
  line.size("--max-body", options.body_bytes, "Of a request. Default: 16MiB");
  line.size("--max-prompt", options.prompt_bytes, "Of a prompt's text. Default: 512KiB");
  line.size("--request-memory", options.request_memory_bytes,
            "For all requests, outside the arena. Default: 64MiB");
  line.seconds("--timeout", options.timeout_seconds, 0.1F,
               "Seconds to wait for a client to send or to read. Default: 30");
}

void declare_store(CommandLine& line, Options& options) {
  options.model.declare_sessions(line);
  line.choice("--reuse", "HOW", options.reuse, kReuseNames,
              "exact, cheap or off. Default: exact if seeded or greedy", THIMBLE_REUSE_EXACT);
  line.option("--session-folder", "FOLDER", "Keep the sessions there too, across a restart",
              [&options](const std::string& given) {
                refuse_empty(given, "the folder's name");
                options.session_folder = given;
              });
  line.choice("--park", "LEVEL", options.parking.level, {"lossless", "precision", "hybrid", "auto"},
              "For idle chats: lossless (default), precision, hybrid or auto",
              THIMBLE_PARK_LOSSLESS);
  line.option("--park-after", "SECONDS", "Seconds of idleness. Default: 30",
              [&options](const std::string& given) {
                options.parking.idle_milliseconds =
                    static_cast<uint32_t>(1000 * parse_real(given, 0.01F, kDaySeconds));
              });
}

}  // namespace

Options::Options(CommandLine& line) {
  line.flag("--no-tiles", no_tiles, "Show each picture only whole: faster, but with less detail");
  line.flag("--stats", stats, "Print a line of statistics for each reply");
  line.flag("--json", json, "Print the address as a JSON object, once it answers there");
  chat_template.declare(line);
  chat_template.declare_special(line);
  declare_network(line, *this);
  declare_store(line, *this);
  reply.declare(line, model);
  model.declare(line);
  line.parse(
      "  thimble serve smol.thm\n"
      "  thimble serve smol.thm --budget 128MiB --active 2 --sessions 20\n"
      "  thimble serve vlm.thm --host 0.0.0.0 --api-key-file key.txt");

  if (request_memory_bytes < kSetAsideBytes)
    fail(Exit::usage, "--request-memory: give at least {}", format_size(kSetAsideBytes));
  if (reuse == THIMBLE_REUSE_OFF && !session_folder.empty())
    fail(Exit::usage, "--session-folder: with --reuse off there are no sessions to keep");
  if (reply.settings.max_tokens == 0) fail(Exit::usage, "a server's -n must be at least 1");
  if (const char* key = std::getenv("THIMBLE_API_KEY"); key != nullptr && api_key.empty())
    api_key = with_error_context("THIMBLE_API_KEY", [key] { return checked_key(key); });
  parking.least_bytes = 1;  // A server's sessions are many, so small ones add up.
  model.plan_to_serve();
  const ModelFile file(model.path);
  reply.adopt(line, file);
  chat_template.check_against(composer.emplace(file));
}

}  // namespace thimble::host::serve
