// thimble-convert, which `thimble convert` runs. It is a program of its own so that the commands
// that run a model never load libcurl.
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "platform/port.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/convert.h"
#include "tools/convert/into_cache.h"
#include "tools/convert/outline.h"
#include "tools/convert/report.h"
#include "tools/convert/source.h"
#include "tools/convert/text/chat_style.h"
#include "tools/convert/text/import_text.h"
#include "tools/host/cache/converter.h"
#include "tools/host/cache/folders.h"
#include "tools/host/console.h"
#include "tools/host/files/output_file.h"
#include "tools/host/flags/command_line.h"
#include "tools/host/pictures/picture.h"
#include "tools/host/program.h"
#include "tools/host/stopwatch.h"

namespace thimble::convert {
namespace {

namespace fs = std::filesystem;

struct Flags {
  std::string source;
  std::string output;
  std::string adapter;
  std::optional<std::string> calibration;
  bool json = false;
  Options options = {.recipe = Recipe(), .threads = platform::default_threads(), .measures = true};
};

Flags parse_flags(host::CommandLine& line) {
  constexpr uint32_t kMostThreads = 1024;
  Flags flags;
  std::optional<std::string> weights;
  std::optional<std::string> encoder_weights;
  uint32_t group_columns = 0;
  std::vector<std::string> tensors;
  std::vector<std::string> formats = chat_style_names();
  formats.emplace_back(kNoChatFormat);
  const std::string formats_help =
      fmt::format("One of {}.\nReplaces the template. Default: keep it", fmt::join(formats, ", "));

  line.operand("SOURCE", flags.source,
               "A Hugging Face folder, a GGUF file, or hf:OWNER/NAME[/FILE.gguf][@REVISION]");
  line.output("-o,--output", "MODEL", flags.output, "The .thm file to write, or to replace",
              host::OutputGuard::Kind::model);
  line.require("--output");
  line.option("--adapter", "PATH|none",
              "A LoRA adapter to merge: a folder, or hf:OWNER/NAME.\n"
              "One that lies beside the weights is merged too, unless this is none",
              [&](const std::string& typed) {
                if (typed.empty()) fail(Exit::usage, "give a folder, hf:OWNER/NAME or none");
                flags.adapter = typed;
              });
  line.text("--weights", "TYPE", weights, "int4 (default), int4-fine, int8, fp16 or fp32");
  line.text(
      "--encoder-weights", "TYPE", encoder_weights,
      "The same for a vision encoder.\nDefault: that of --weights, but int8 in place of int4");
  line.count("--group", group_columns, 1,
             "Weights that share an int4 scale: 32, 64 or 128.\nDefault: mostly 32, by how much "
             "each matrix matters");
  line.list("--tensor", "GLOB=TYPE", tensors,
            "Another type for some matrices; int4:64 sets their group too.\n"
            "May be repeated, and the last match wins");
  line.size("--max-size", flags.options.most_bytes,
            "Choose the most precise types whose file fits, as in 90MiB");
  line.exclusive("--max-size", {"--weights", "--group"});
  line.flag("--long-context", flags.options.long_context,
            "With LongRoPE, as in Phi, take the factors for the longest context");
  line.option("--chat-format", "NAME", formats_help.c_str(), [&](const std::string& name) {
    flags.options.chat_format = formats[host::parse_choice(name, formats)];
  });
  line.text("--calibration", "PATH|none", flags.calibration,
            "A text file or a folder of pictures to calibrate on, or none for a\n"
            "quick, rougher model. Default: generated text and pictures");
  line.encoding();
  line.count("--threads", flags.options.threads, 1,
             "Default: the fast cores. The file is the same for any", kMostThreads);
  line.flag("--json", flags.json, "Describe the result as one JSON object");
  line.parse(
      "  thimble convert hf:HuggingFaceTB/SmolLM2-135M-Instruct -o smol.thm\n"
      "  thimble convert model-f16.gguf -o small.thm --max-size 400MiB\n"
      "  thimble convert ./checkpoint --adapter ./lora -o tuned.thm\n"
      "  thimble convert ./checkpoint -o mixed.thm --tensor 'down_proj=int8'\n\n"
      "Downloads honour `hf auth login`, HF_TOKEN, HF_ENDPOINT, HF_HUB_OFFLINE and the proxy\n"
      "variables. `thimble models` lists and removes them.");
  flags.options.moves_bytes = group_columns == 0;
  flags.options.recipe = Recipe(weights.value_or("int4"), group_columns != 0 ? group_columns : 32,
                                tensors, encoder_weights.value_or(""));
  return flags;
}

void choose_calibration(const std::string& typed, const host::OutputGuard& outputs,
                        Options& options) {
  if (typed == "none") {
    options.calibration_tokens = 0;
  } else if (fs::is_directory(typed)) {
    options.calibration_folder = typed;
    for (const fs::path& picture : pictures::list_pictures(typed))
      outputs.protect("a calibration picture", picture);
  } else if (fs::exists(typed)) {
    options.calibration_text = typed;
    outputs.protect("the calibration text", typed);
  } else if (!typed.empty()) {
    fail("there is no file {}; give --calibration a text file, a folder of pictures, or none",
         typed);
  }
}

void run(std::span<char*> arguments) {
  const host::Stopwatch stopwatch;
  host::CommandLine line("convert", arguments,
                         "Converts a Hugging Face checkpoint or a GGUF file into one .thm file.");
  Flags flags = parse_flags(line);
  Options& options = flags.options;
  choose_calibration(flags.calibration.value_or(""), line.outputs(), options);
  const fs::path output = host::replaceable_path(flags.output);
  if (host::is_in_conversions(output))
    fail("--output would write {}, which is in the cache; name another file", output.string());
  options.spill_folder = output.parent_path();

  Progress progress(stderr);
  const Source source = find_source(flags.source, flags.adapter, progress);
  protect_source(source, line.outputs());
  options.name = source.name;
  options.adapters = source.adapters;
  Conversion conversion = convert_checkpoint(source.path, options, progress);
  const std::span<const uint8_t> file = conversion.builder.seal();
  host::write_file_durably(output, host::bytes_of(file.data(), file.size()));

  const Report report = {conversion, flags.output, file.size(), stopwatch.seconds()};
  flags.json ? host::print_json(report.json()) : fmt::print(stderr, "{}", report.text());
}

// The arguments begin with the job's name. tools/host/cache/converter.h lists the jobs.
void run_job(std::span<char*> arguments) {
  const std::string_view job = arguments.empty() ? "" : arguments[0];
  if (job == host::kConvertJob) return run(arguments);
  if (arguments.size() != 2) fail(Exit::usage, "{} takes a job and a source", host::kChildFlag);
  const std::string typed = arguments[1];
  const Options options = {.recipe = Recipe(), .threads = platform::default_threads()};
  Progress progress(stderr);
  if (job == host::kOutlineJob) {
    const Bytes head = make_outline(typed, options, progress);
    return host::print(host::bytes_of(head.data(), head.size()));
  }
  if (job != host::kCacheJob && job != host::kUpdateJob) fail(Exit::usage, "no job is {}", job);
  host::print(convert_into_cache(typed, options, job == host::kUpdateJob, progress).native());
}

void dispatch(std::span<char*> arguments) {
  if (arguments.size() < 2 || std::string_view(arguments[1]) != host::kChildFlag)
    return run(arguments);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  try {
    run_job(arguments.subspan(2));
  } catch (...) {
    dup2(STDOUT_FILENO, STDERR_FILENO);  // The parent reports it, as a failure of its own.
    throw;
  }
}

}  // namespace
}  // namespace thimble::convert

int main(int count, char** arguments) {
  return thimble::host::run_program([&] {
    thimble::convert::dispatch({arguments, static_cast<size_t>(count)});
  });
}
