#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "tools/cli/commands.h"
#include "tools/cli/common/url.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/program.h"

namespace thimble::host::cli {
namespace {

struct Command {
  std::string_view name;
  void (*execute)(CommandLine& line);
  const char* summary;
};

constexpr auto kCommands = std::to_array<Command>({
    {"convert", convert, "Make a model file from a Hugging Face checkpoint"},
    {"run", run, "Answer one prompt"},
    {"chat", chat, "Hold a conversation"},
    {"watch", watch, "Watch a video or a camera: answer questions about it, or map it"},
    {"follow", follow, "Follow a log or a pipe: answer questions about it, and raise alerts"},
    {"serve", serve, "Answer OpenAI-compatible requests over HTTP"},
    {"plan", plan, "Show the memory that a model needs, without loading it"},
    {"info", info, "Describe a model file, and this CPU's kernels"},
    {"models", models, "List and remove the models and downloads in the cache"},
    {"tokenize", tokenize, "Print the token ids of a text"},
    {"eval", eval, "Measure perplexity, divergence from another model, or recall"},
    {"bench", bench, "Measure speed"},
    {"selfcheck", selfcheck, "Compare this CPU's kernels with the scalar ones"},
});

// What ollama's commands are here.
constexpr auto kCounterparts =
    std::to_array<std::pair<std::string_view, const char*>>({{"pull", "models --add hf:OWNER/NAME"},
                                                             {"list", "models"},
                                                             {"ls", "models"},
                                                             {"rm", "models --remove MODEL"},
                                                             {"show", "info MODEL"}});

std::string overview() {
  std::string text =
      "Runs small language and vision models in one fixed block of memory.\n"
      "Usage: thimble COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<11}{}\n", command.name, command.summary);
  }
  return text +
         "\nExamples:\n"
         "  thimble run hf:HuggingFaceTB/SmolLM2-135M-Instruct -p 'Why is the sky blue?'\n"
         "  thimble convert hf:HuggingFaceTB/SmolLM2-135M-Instruct -o smol.thm\n"
         "  thimble run smol.thm --budget 88MiB -f letter.txt\n"
         "  thimble chat smol.thm --session talk.ths\n"
         "  thimble watch vlm.thm street.avi --ask 'What happened?'\n"
         "  thimble follow big.thm app.log --when 'Is the disk full?'\n"
         "  thimble serve smol.thm --port 8080\n"
         "  thimble run --help\n"
         "  thimble --version\n";
}

void dispatch(std::span<char*> arguments) {
  if (arguments.empty()) fail(Exit::usage, "name a command; see `thimble --help`");
  const std::string_view name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") return print(overview());
  if (name == "--version") return print("thimble {}\n", thimble_version());

  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    for (const auto& [theirs, ours] : kCounterparts) {
      if (name == theirs) fail(Exit::usage, "'{}' is not a command; use `thimble {}`", name, ours);
    }
    fail(Exit::usage, "'{}' is not a command; see `thimble --help`", name);
  }
  CommandLine line(name, arguments, command->summary);
  command->execute(line);
}

// The process list shows the arguments to every user, so there each URL is cut down to its scheme
// and host, as it is in a message. The command gets a private copy.
void dispatch_hiding_urls(std::span<char*> originals) {
  std::vector<std::string> words(originals.begin(), originals.end());
  std::vector<char*> arguments;
  for (std::string& word : words) {
    char* const original = originals[arguments.size()];
    arguments.push_back(word.data());
    if (is_url(word)) std::strncpy(original, without_secrets(word).c_str(), word.size());
  }
  try {
    dispatch(arguments);
  } catch (const Failure& failure) {
    std::string message = failure.what();
    for (const std::string& word : words) {
      if (is_url(word)) message = hide_url(message, word);
    }
    throw Failure(failure.exit(), message);
  }
}

}  // namespace
}  // namespace thimble::host::cli

int main(int argc, char** argv) {
  return thimble::host::run_program([=] {
    thimble::host::cli::dispatch_hiding_urls({argv + 1, argv + argc});
  });
}
