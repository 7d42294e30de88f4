#include "tools/cli/follow/options.h"

#include "tools/host/failure.h"

namespace thimble::host::cli {

FollowOptions::FollowOptions(CommandLine& line) {
  line.flag("--echo", echo, "Print each line too, with the probability of each --when");
  line.flag("--stats", stats, "At the end, show what the cache holds");
  line.flag("--json", json, "Print a JSON object for each answer and each event");
  model.settings.checkpoints = THIMBLE_NO_CHECKPOINTS;  // Nothing is ever rewound.
  model.declare(line);
  line.operand("SOURCE", source, "A file, which is followed as it grows, or - for a pipe");
  line.section("Source");
  line.flag("--once", once, "Stop at the end of the file, instead of waiting for more");
  line.flag("--from-end", from_end, "Skip what the file holds now, unless a session goes on");
  line.count("--lines", most_lines, 1, "Stop after this many");
  questions.declare(line, model,
                    "Answer after every N lines too; with no --ask, judge N at a time");
  line.text("--system", "TEXT", system, "A system prompt, which is never evicted");
  chat_template.declare(line);
  chat_template.declare_special(line);
  alerts.declare(line, "A yes-or-no question in English, for each line alone; may be repeated",
                 "An event starts at this probability of Yes. Default: 0.7");
  line.count("--end-after", calm_lines, 1, "It ends after so many Noes in a row. Default: 3");
  line.needs({"--end-after"}, "--when");
  saving.declare(line);
  questions.reply.declare(line, model);
  line.parse(
      "  thimble follow big.thm app.log --when 'Is the disk full?' --exec ./notify\n"
      "  thimble follow smol.thm app.log --once --ask 'What went wrong?'\n"
      "  thimble follow smol.thm app.log --ask 'What is new?' --every 100 --session app.ths\n"
      "  journalctl -f | thimble follow big.thm - --when 'Did a login fail?' --json");
  if (questions.every > 0 && questions.asked.empty() && alerts.questions.empty())
    fail(Exit::usage, "--every requires --ask or --when");
  line.outputs().protect("the source", source == "-" ? kStandardInputPath : source);
  questions.reply.adopt(line, ModelFile(model.path));
}

// A log may say a thing only once, so one line starts an event.
thimble_alert FollowOptions::alert_rule() const {
  return {.threshold = 0.7F, .start_count = 1, .end_count = calm_lines};
}

}  // namespace thimble::host::cli
