#include <algorithm>
#include <array>
#include <vector>

#include "tools/cli/commands.h"
#include "tools/cli/common/frame_options.h"
#include "tools/cli/plan/advice.h"
#include "tools/cli/plan/budget_check.h"
#include "tools/cli/plan/exports.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/output_file.h"
#include "tools/host/json.h"
#include "tools/host/model/model.h"
#include "tools/host/model/plan_bound.h"
#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

Json plan_json(const thimble_plan& plan) {
  Json parts = Json::object();
  for (const thimble_part& part : std::span(plan.parts, plan.part_count)) {
    parts[part.purpose] = part.bytes;
  }
  return {{"arena_bytes", plan.arena_bytes},
          {"minimum_bytes", plan.minimum_bytes},
          {"cache_bytes", plan.cache_bytes},
          {"cache_tokens", plan.cache_tokens},
          {"remembers_patches", plan.remembers_patches},
          {"draft_tokens", plan.draft_tokens},
          {"checkpoints", plan.checkpoints},
          {"paged_bytes", plan.paged_bytes},
          {"parts", parts}};
}

void print_table(const thimble_plan& plan, const thimble_config& config) {
  const auto row = [](const char* label, uint64_t bytes) {
    print("{:<14}{:>12} bytes {:>10}\n", label, bytes, format_size(bytes));
  };
  for (const thimble_part& part : std::span(plan.parts, plan.part_count)) {
    row(part.purpose, part.bytes);
  }
  print("\n");
  row("arena", plan.arena_bytes);
  row("least budget", plan.minimum_bytes);
  print("\nThe cache takes {} and has room for {} tokens, less any pins.\n",
        format_size(plan.cache_bytes), plan.cache_tokens);
  if (plan.paged_bytes > 0) {
    print("{} of tables are paged: they stay on storage, and a token reads only its rows.\n",
          format_size(plan.paged_bytes));
  }
  if (plan.checkpoints > 0) {
    print("A session keeps {} checkpoint{} to rewind to.\n", plan.checkpoints,
          plan.checkpoints == 1 ? "" : "s");
  }
  if (plan.draft_tokens > 0) {
    print("A forward pass checks up to {} draft{}.\n", plan.draft_tokens,
          plan.draft_tokens == 1 ? "" : "s");
  } else if (config.draft_tokens > 0) {
    print("There is no room to check drafts, so a forward pass gives one token.\n");
  }
  if (config.remember_patches && !plan.remembers_patches) {
    print("There is no room to remember patches, so a frame that changed is encoded whole.\n");
  }
}

constexpr const char* kBoundNotice =
    "The weights are not read yet, so the arena and the least budget are upper bounds.\n"
    "The other figures are those of the worst case.\n\n";

// The files last as long as the result. A flag that needs exact figures has the models converted.
std::vector<PlannedModel> resolve_planned(CommandLine& line) {
  const bool exact = std::ranges::any_of(
      std::array{"--header", "--svg", "--check", "--write-limits", "--workload", "--layer-shares"},
      [&](const char* flag) { return line.given(flag); });
  std::vector<PlannedModel> planned;
  line.resolve_models([&](const std::string& name) {
    return exact ? resolve_model(name) : planned.emplace_back(resolve_for_plan(name)).path;
  });
  return planned;
}

}  // namespace

void plan(CommandLine& line) {
  ModelOptions options;
  FrameOptions frames;
  auto view = api::defaults<thimble_view>();
  bool watching = false;
  bool serving = false;
  BudgetCheck budget;
  std::string header_path;
  std::string svg_path;
  bool json = false;
  line.json(json);
  line.output("--header", "FILE", header_path,
              "Write the arena's size and alignment as a C header");
  line.output("--svg", "FILE", svg_path, "Draw the arena as a map");
  options.declare(line);
  line.section("Reply");
  options.declare_schema(line);
  options.declare_schema_room(line);
  options.declare_drafts(line);
  options.declare_question_room(line);
  options.declare_sessions(line);
  line.flag("--serve", serving, "Plan as `serve` does");
  frames.declare(line);
  line.flag("--watch", watching, "Plan as `watch` does. The other flags for frames imply it");
  declare_view(line, view);
  budget.declare(line);
  line.parse_flags(
      "  thimble plan hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  thimble plan smol.thm --budget 88MiB\n"
      "  thimble plan vlm.thm --watch --budget 224MiB\n"
      "  thimble plan smol.thm --in-place --cache 4MiB --batch 16 --header arena.h\n"
      "  thimble plan smol.thm --cache 4MiB --check limits.txt --junit memory.xml");
  budget.clear_report();
  const std::vector<PlannedModel> planned = resolve_planned(line);
  const bool upper_bound = std::ranges::any_of(planned, &PlannedModel::upper_bound);
  if (serving) options.plan_to_serve();
  if (watching || frames.any_given()) frames.apply(options);

  ModelFile model(options.path);
  if (options.takes_frames) model.require_encoder();
  if (model.shape.geometry) {
    refuse_flags(
        line,
        {"--serve", "--schema", "--active", "--sessions", "--history", "--workload", "--draft"},
        model);
    check_view(view, model.shape);
    options.settings.remember_patches = false;
    options.drop_drafts();
  } else {
    refuse_flags(line, {"--compute", "--size"}, model);
  }
  const thimble_view* seen = model.shape.geometry ? &view : nullptr;
  const thimble_plan memory =
      upper_bound ? bound_plan(model, options, seen) : model.plan(options, seen);
  const std::string advice = json ? "" : advise(model, options, memory, upper_bound);
  model.file.close();  // Its pages would count towards a workload's peak.

  budget.measure(memory, options);
  if (!header_path.empty()) write_file(header_path, plan_header(memory));
  if (!svg_path.empty()) write_file(svg_path, plan_svg(memory));
  Json report = plan_json(memory);
  report["upper_bound"] = upper_bound;
  report["fits_machine"] = runs_on_this_machine(memory, options);
  budget.add_to(report);
  try {
    if (json) {
      print_json(report);
    } else {
      if (upper_bound) print(kBoundNotice);
      print_table(memory, options.settings);
      print(advice);
    }
  } catch (const Finished&) {  // NOLINT(bugprone-empty-catch)
    // The reader has left, but the exit status still has to give the verdict.
  }
  budget.enforce();
}

}  // namespace thimble::host::cli
