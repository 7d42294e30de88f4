// `thimble serve` starts this program.

#include <csignal>
#include <optional>

#include "tools/host/console.h"
#include "tools/host/interrupt.h"
#include "tools/host/json.h"
#include "tools/host/memory.h"
#include "tools/host/program.h"
#include "tools/host/size.h"
#include "tools/serve/http/listener.h"
#include "tools/serve/http/routes.h"

namespace thimble::host::serve {
namespace {

void announce(const Options& options, const Listener& listener, const Model& model) {
  const thimble_plan& plan = model.plan();
  note("Serving {} at {} | arena {}: {} at once, {} tokens of cache each", model.name(),
       listener.url(), format_size(plan.arena_bytes), plan.sessions, plan.cache_tokens);
  if (!listener.is_loopback() && options.api_key.empty())
    note("Anyone who can reach this machine can use it; give --api-key to prevent that.");
  if (!options.json) return;
  print_json({{"url", listener.url()},
              {"port", listener.port()},
              {"arena_bytes", plan.arena_bytes},
              {"active", plan.sessions},
              {"sessions", plan.stored_sessions}});
}

void serve(std::span<char*> arguments) {
  CommandLine line("serve", arguments, "Answer OpenAI-compatible requests over HTTP");
  const Options options(line);
  const CatchInterrupts catch_interrupts(CatchInterrupts::Times::once, {SIGINT, SIGTERM});
  Listener listener(options);  // A port that is taken should not wait for the model to load.
  std::optional<SessionFolder> folder;
  if (!options.session_folder.empty()) folder.emplace(options.session_folder);
  Model model(options.model);
  Scheduler scheduler(model, options, folder ? &*folder : nullptr);
  const uint64_t spare_bytes = unclaimed_bytes();
  RequestMemory memory(options.request_memory_bytes, spare_bytes);
  Routes routes(options, model, scheduler, memory, listener.responses());

  if (spare_bytes < options.request_memory_bytes) {
    note("Only {} of memory is left for requests, so large ones may be refused.",
         format_size(spare_bytes));
  }
  announce(options, listener, model);
  listener.start(model.plan().sessions + options.queue_length + kSpareConnections,
                 [&routes](Exchange& exchange) { routes.answer(exchange); });
  // Unwinding would pull the routes from under the connections' threads.
  [&scheduler]() noexcept { scheduler.run(); }();
  memory.close();
  listener.finish();
  scheduler.save_sessions();
  forget_interrupt();
}

}  // namespace
}  // namespace thimble::host::serve

int main(int argc, char** argv) {
  return thimble::host::run_program([=] { thimble::host::serve::serve({argv, argv + argc}); });
}
