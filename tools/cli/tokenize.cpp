#include <exception>

#include "tools/chat/options.h"
#include "tools/cli/commands.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/model/model.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kFlushBytes = size_t{64} << 10;

// Prints ids as they come, so that a text of any length takes the same memory.
void print_ids(const auto& tokenize_to, Input* input, bool json) {
  const char separator = json ? ',' : ' ';
  std::string pending = json ? "{\"tokens\":[" : "";
  bool first = true;
  std::exception_ptr write_failure;  // It may not pass through the library.
  check(tokenize_to([&](std::span<const uint32_t> tokens) {
    if (write_failure) return;
    for (const uint32_t token : tokens) {
      if (!first) pending += separator;
      pending += std::to_string(token);
      first = false;
    }
    if (pending.size() < kFlushBytes) return;
    try {
      print(pending);
      pending.clear();
    } catch (const std::exception&) {
      write_failure = std::current_exception();
      if (input) input->stop();
    }
  }));
  if (write_failure) std::rethrow_exception(write_failure);
  if (input) input->check();
  print(pending + (json ? "]}\n" : "\n"));
}

struct TokenizeOptions {
  ModelOptions model;
  std::optional<std::string> text;
  std::string path = "-";
  chat::ChatFileOptions chat_file;
  chat::TemplateOptions chat_template;
  bool as_run = false;
  bool parses_special = false;
  bool json = false;
};

void print_prompt_ids(Model& model, const thimble_prompt& prompt, bool json) {
  print_ids([&](const auto& visit) { return model.session().tokenize_prompt(prompt, visit); },
            nullptr, json);
}

void print_chat_ids(Model& model, const TokenizeOptions& options) {
  const chat::Composer composer{ModelFile(options.model.path)};
  composer.require_chat("give the text with -p or -f");
  options.chat_template.check_against(composer);
  PictureLoader pictures;
  const chat::ChatFile file(options.chat_file, composer, false, pictures);
  const chat::Conversation chat = file.conversation(options.chat_template);
  const chat::Composition composed = composer.compose(chat, model);
  if (chat.verbatim && composer.adapts(chat))
    note("This template leaves some of the work of tools to `run`; --as-run shows its prompt.");
  print_prompt_ids(model, composed.prompt.whole(), options.json);
}

void print_text_ids(Model& model, const TokenizeOptions& options) {
  std::optional<Input> input;
  if (!options.text)
    input.emplace(options.path, named_encoding().empty() ? Input::Mode::bytes : Input::Mode::text);
  if (options.parses_special) {
    const std::string whole = input ? input->read_all(kMostPromptBytes) : *options.text;
    const thimble_prompt_part part = chat::as_template(whole);
    return print_prompt_ids(
        model, {.struct_size = sizeof(thimble_prompt), .part_count = 1, .parts = &part},
        options.json);
  }
  const thimble_text text = input ? api::streamed_text(*input) : api::text(*options.text);
  print_ids([&](const auto& visit) { return model.session().tokenize(text, visit); },
            input ? &*input : nullptr, options.json);
}

}  // namespace

void tokenize(CommandLine& line) {
  TokenizeOptions options;
  line.model(options.model.path);
  line.path("-f,--file", options.path,
            "The text, byte for byte unless --encoding is given. Default: standard input");
  line.text("-p,--prompt", "BYTES", options.text, "The text itself");
  line.flag("--parse-special", options.parses_special, "A control token's spelling is that token");
  options.chat_file.declare(line);
  line.flag("--as-run", options.as_run,
            "Add what `run` adds for tools, calls and results that the template leaves out");
  options.chat_template.declare(line);
  line.exclusive("--file", {"--prompt"});
  line.exclusive("--messages", {"--file", "--prompt", "--parse-special"});
  line.needs({"--tools", "--as-run", "--template-arg"}, "--messages");
  line.json(options.json);
  line.parse(
      "  thimble tokenize smol.thm -p 'Hello, world'\n"
      "  thimble tokenize smol.thm --messages chat.json --tools tools.json\n"
      "  thimble tokenize smol.thm -f book.txt | wc -w");

  options.chat_file.verbatim = !options.as_run;
  Model model(for_tokenizing(options.model.path));
  options.chat_file.messages_path.empty() ? print_text_ids(model, options)
                                          : print_chat_ids(model, options);
}

}  // namespace thimble::host::cli
