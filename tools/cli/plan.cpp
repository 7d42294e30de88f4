#include <fmt/format.h>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/model.h"
#include "tools/cli/output.h"

namespace thimble::cli {
namespace {

void print_json(const thimble_plan& plan) {
  Json parts = Json::object();
  for (const thimble_part& part : std::span(plan.parts, plan.part_count)) {
    parts.set(part.purpose, part.bytes);
  }
  Json{{"arena_bytes", plan.arena_bytes},
       {"minimum_bytes", plan.minimum_bytes},
       {"cache_bytes", plan.cache_bytes},
       {"cache_tokens", plan.cache_tokens},
       {"parts", parts}}
      .print();
}

void print_table(const thimble_plan& plan) {
  const auto row = [](const char* label, uint64_t bytes) {
    print(fmt::format("{:<14}{:>12} bytes {:>10}\n", label, bytes, format_size(bytes)));
  };
  for (const thimble_part& part : std::span(plan.parts, plan.part_count)) {
    row(part.purpose, part.bytes);
  }
  print("\n");
  row("arena", plan.arena_bytes);
  row("least budget", plan.minimum_bytes);
  print(fmt::format("\nThe cache takes {} and has room for {} tokens, less any pins.\n",
                    format_size(plan.cache_bytes), plan.cache_tokens));
}

}  // namespace

void plan(CommandLine& line) {
  ModelOptions options;
  bool json = false;
  line.flag("--json", json, "Print one JSON object");
  options.declare(line);
  line.parse(
      "  thimble plan smol.thm --budget 88MiB\n"
      "  thimble plan smol.thm --in-place --cache 4MiB --batch 16 --json");

  api::File file;
  open_model(file, options.path);
  const thimble_plan memory = plan_model(file, options);
  json ? print_json(memory) : print_table(memory);
}

}  // namespace thimble::cli
