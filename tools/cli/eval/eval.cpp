#include "tools/cli/eval/eval.h"

#include "tools/cli/commands.h"
#include "tools/cli/common/cache_report.h"
#include "tools/host/failure.h"
#include "tools/host/files/output_file.h"
#include "tools/host/model/enum_names.h"

namespace thimble::host::cli {
namespace {

constexpr uint32_t kMostNeedles = 1000;

void declare_stream(CommandLine& line, EvalOptions& options) {
  line.section("Stream");
  line.path("-f,--file", options.text_path, "A text of any length; - is standard input");
  line.path("--ids", options.ids_path, "Token ids instead, separated by spaces");
  line.exclusive("--file", {"--ids"});
  line.count("--tokens", options.most_tokens, 1, "Use only the first N tokens");
  line.count("--piece", options.piece_tokens, 1, "Start a new stream every N tokens");
  line.count("--from", options.first_scored, 0,
             "Score and dump from this position on, in each piece. Default: 0");
}

void declare_measures(CommandLine& line, EvalOptions& options, bool& recall) {
  line.section("Measures");
  line.option("--against", "MODEL", "Add KL and top-1 agreement with this model",
              [&](const std::string& given) {
                refuse_empty(given, "the file name");
                line.add_model("the file of --against", options.against_path = given, "--against");
              });
  line.output("--dump", "FILE", options.dump_path,
              "Write a row of float32 logits for each position");
  line.count("--report-every", options.interval_tokens, 1,
             "Report loss, speed and memory for every N tokens");
  line.flag("--recall", recall,
            "Needle in a haystack: plant facts in the text, and count those recalled");
  line.count("--facts", options.needles, 1, "How many to plant. Default: 24", kMostNeedles);
  line.count("--seed", options.seed, 0, "Chooses the facts and their places. Default: 0");
  line.flag("--show-stream", options.show_stream, "Print the planted stream as JSON, and stop");
  line.needs({"--facts", "--seed", "--show-stream"}, "--recall");
  line.exclusive("--recall", {"--piece", "--from", "--dump", "--report-every"});
}

void declare_perturbations(CommandLine& line, EvalOptions& options) {
  line.section("Perturbations at --from, with KL from an unbroken run");
  line.option("--park", "LEVEL", "Park and unpark: lossless, precision or hybrid",
              [&options](const std::string& given) {
                const int32_t index =
                    parse_choice(given, {kParkLevelNames.begin() + 1, kParkLevelNames.end()});
                options.park_level = static_cast<thimble_park_level>(index + 1);
                options.model.settings.store = true;
                options.model.settings.sessions = options.model.settings.stored_sessions = 1;
              });
  line.count("--rewind", options.rewind_tokens, 1, "Append N tokens, then rewind them cheaply");
}

void declare_caption(CommandLine& line, EvalOptions& options) {
  line.section("Pictures: score the answer in --ids, or else the greedy one");
  options.images.declare(line);
  line.text("-p,--prompt", "TEXT", options.question, "The question");
  line.count("-n,--max-tokens", options.most_answer_tokens, 1,
             "The longest greedy answer, which is that of --against if given. Default: 64");
  line.needs({"--image"}, "--prompt");
  line.exclusive("--max-tokens", {"--ids"});
  line.needs({"--prompt", "--max-tokens", "--no-tiles"}, "--image");
  line.exclusive("--image", {"--file", "--tokens", "--piece", "--from", "--report-every",
                             "--recall", "--park", "--rewind"});
}

}  // namespace

void eval(CommandLine& line) {
  EvalOptions options;
  std::string svg_path;
  bool recall = false;
  bool stats = false;
  line.output("--svg", "FILE", svg_path, "Draw which positions the cache holds at the end");
  line.flag("--stats", stats, "Show what the cache holds, by layer and tier");
  line.json(options.json);
  declare_stream(line, options);
  declare_measures(line, options, recall);
  declare_perturbations(line, options);
  declare_caption(line, options);
  options.model.declare(line);
  options.model.declare_pins(line);
  line.parse(
      "  thimble eval smol.thm -f book.txt --tokens 2048 --piece 512 --from 256 --against "
      "fp32.thm\n"
      "  thimble eval smol.thm -f book.txt --budget 88MiB --report-every 10000 --svg cache.svg\n"
      "  thimble eval fp32.thm -f book.txt --tokens 1280 --from 1024 --park precision\n"
      "  thimble eval vlm.thm --image cat.jpg -p 'Describe it.' --against vlm-fp32.thm\n"
      "  thimble eval smol.thm -f book.txt --recall --cache 6MiB");
  if (options.text_path.empty() && options.ids_path.empty() && !options.question)
    fail(Exit::usage, "give a text with -f, token ids with --ids, or an --image");
  if (options.piece_tokens > 0 && options.first_scored >= options.piece_tokens)
    fail(Exit::usage, "--from counts within a piece, so it must be less than --piece");
  if (options.has_perturbation() && options.first_scored == 0)
    fail(Exit::usage, "--park and --rewind act at --from, so it must be at least 1");

  Model model(options.model);
  if (options.show_stream) return print_json(describe_recall_stream(model, options));
  std::optional<OutputFile> svg;  // Opened first, so that a bad name wastes no work.
  if (!svg_path.empty()) svg.emplace(svg_path);

  const auto measure = recall ? measure_recall : measure_perplexity;
  Json report = options.question ? measure_caption(model, options) : measure(model, options);

  if (svg) {
    svg->write(draw_cache_map(model));
    svg->commit();
  }
  if (stats) note_cache_table(model);
  if (options.json) {
    report["arena_bytes"] = model.arena_bytes();
    report["peak_resident_bytes"] = peak_resident_bytes();
    report["cache"] = cache_json(model);
    print_json(report);
  }
}

}  // namespace thimble::host::cli
