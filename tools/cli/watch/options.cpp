#include "tools/cli/watch/options.h"

#include "tools/cli/watch/eviction_overlay.h"
#include "tools/host/failure.h"

namespace thimble::host::cli {
namespace {

void declare_source(CommandLine& line, WatchOptions& options) {
  line.operand("SOURCE", options.source.name,
               "A video, a folder of pictures, a camera, a stream's URL, or - for a pipe");
  line.section("Source");
  line.real("--fps", options.source.fps, 0.0001F, 1000, "Frames to take each second. Default: 1");
  line.count("--frames", options.most_frames, 1, "Stop after this many");
  line.flag("--live", options.source.live, "The pipe does not wait: drop frames to keep up");
  line.seconds("--stall", options.source.stall_seconds, 0.1F,
               "Reconnect when a frame is this many seconds late. Default: 15");
  line.path("--ca-file", options.source.certificates_path,
            "The certificates that ffmpeg is to trust for a URL, as PEM");
  line.flag("--insecure", options.source.insecure, "Do not check a camera's certificate");
  line.exclusive("--insecure", {"--ca-file"});
}

void declare_questions(CommandLine& line, WatchOptions& options) {
  options.questions.declare(line, options.model, "Answer after every N frames too");
  line.needs({"--every"}, "--ask");
  line.option("--about", "WHAT", "stream, or its latest frame alone. Default: auto, by the words",
              [&options](const std::string& given) {
                const auto choice = static_cast<size_t>(
                    parse_choice(given, {kSubjectNames[0], kSubjectNames[1], "auto"}));
                options.subject.reset();
                if (choice < kSubjectNames.size()) options.subject = static_cast<Subject>(choice);
              });
  options.alerts.declare(line,
                         "A yes-or-no question in English, for each frame alone; may be repeated",
                         "The probability of Yes that starts an event. Default: 0.65");
  line.output("--save-events", "FOLDER", options.events_folder,
              "Write the frame at which each event starts");
  line.needs({"--save-events"}, "--when");
}

void make_room_for_questions(WatchOptions& options) {
  constexpr size_t kTemplateTokens = 12;  // At most, around a question about frames.
  if (options.questions.asked.empty() && options.alerts.questions.empty()) return;
  Model tokenizer(for_tokenizing(options.model.path));
  for (const std::string& question : options.questions.asked)
    make_room_for_question(options.model, tokenizer.tokenize(question).size() + kTemplateTokens);
  // These have no reply, so its room holds the template's tokens.
  for (const std::string& question : options.alerts.questions)
    make_room_for_question(options.model, tokenizer.tokenize(question).size());
}

// The command line has checked what it names. These are the files that its folders stand for.
void protect_source(const WatchOptions& options, OutputGuard& outputs) {
  const std::string& source = options.source.name;
  std::error_code absent;
  if (std::filesystem::equivalent(options.overlay_folder, source, absent))
    fail(Exit::usage, "--show-evicted needs a folder other than the one that is watched");
  if (std::filesystem::equivalent(options.events_folder, source, absent))
    fail(Exit::usage, "--save-events needs a folder other than the one that is watched");
  if (!options.overlay_folder.empty()) {
    for (const auto& path : EvictionOverlay::files_in(options.overlay_folder))
      outputs.add("--show-evicted", path);
  }
  outputs.protect("the source", source == "-" ? kStandardInputPath : source);
  if (outputs.empty() || !std::filesystem::is_directory(source, absent)) return;
  for (const std::string& name : pictures::list_picture_names(source))
    outputs.protect("a picture of the source", std::filesystem::path(source) / name);
}

}  // namespace

WatchOptions::WatchOptions(CommandLine& line) {
  line.output("--show-evicted", "FOLDER", overlay_folder,
              "Write the frames with their evicted patches dimmed");
  line.flag("--quiet", quiet, "Print no line for each frame");
  line.flag("--stats", stats, "At the end, show the slots by layer, kind and frame");
  line.flag("--json", json, "Print a JSON object for each frame, answer and event");
  model.declare(line);
  frames.declare(line);
  declare_source(line, *this);
  declare_questions(line, *this);
  saving.declare(line);
  questions.reply.declare(line, model);
  declare_view(line, view);
  folder.declare(line);
  line.parse(
      "  thimble watch vlm.thm street.avi --ask 'What happened?'\n"
      "  thimble watch vlm.thm /dev/video0 --budget 224MiB --session door.ths --quiet\n"
      "  thimble watch vlm.thm /dev/video0 --when 'Is there a cat?' --exec ./notify --quiet\n"
      "  thimble watch vlm.thm photos --cache 8MiB --show-evicted seen --stats\n"
      "  thimble watch stream3r.thm walk.mp4 --budget 1.25GiB -o walk");
  frames.apply(model);
  protect_source(*this, line.outputs());

  const ModelFile file(model.path);
  geometry = file.shape.geometry;
  if (!geometry) {
    refuse_flags(line, {"--compute", "--size", "--output"}, file);
    questions.reply.adopt(line, file);
    make_room_for_questions(*this);
    // Logits are compared with those of other runs, so they must not hang on a choice of words.
    if (!line.given("--about") && (line.given("--dump") || line.given("--answer-ids")))
      subject = Subject::stream;
    return;
  }
  refuse_flags(line,
               {"--ask", "--about", "--when", "--dump", "--answer-ids", "--question-tokens",
                "--session", "--show-evicted", "--schema", "--stop", "-n", "--temp", "--top-k",
                "--top-p", "--min-p", "--repeat-penalty", "--seed", "--draft"},
               file);
  check_view(view, file.shape);
  model.settings.remember_patches = false;
  model.drop_drafts();
}

}  // namespace thimble::host::cli
