#include "tools/host/flags/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "tools/host/cache/checkpoint_files.h"
#include "tools/host/cache/hub_name.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/files/output_file.h"
#include "tools/host/files/text_decoder.h"
#include "tools/host/size.h"

namespace thimble::host {
namespace {

std::string long_name(const std::string& names) { return names.substr(names.rfind(',') + 1); }

// The process list shows the arguments to every user. CLI11 has a copy of its own by now.
void wipe(const std::string& secret, std::span<char*> arguments) {
  for (char* argument : arguments) {
    const std::string_view word = argument;
    if (word == secret || word.ends_with("=" + secret))
      std::ranges::fill(std::span(argument, word.size()).last(secret.size()), '\0');
  }
}

// A value is passed on as it is, so the mark keeps any other from counting.
void require_utf8(const std::string& value) {
  decode_text("\uFEFF" + value,
              {"its value", "", "write it in UTF-8, since --encoding is only for files and pipes"});
}

CLI::Option* add_option(CLI::App& app, const std::string& names, const char* help,
                        const CommandLine::Parser& parser) {
  const auto parse_each = [name = long_name(names), parser](const CLI::results_t& values) {
    for (const std::string& value : values) with_error_context(name, [&] { parser(value); });
    return true;
  };
  return app.add_option(names, CLI::callback_t(parse_each), help);
}

}  // namespace

CommandLine::CommandLine(std::string_view command, std::span<char*> arguments, const char* summary)
    : arguments_(arguments),
      app_(std::make_unique<CLI::App>(summary, fmt::format("thimble {}", command))) {
  app_->set_help_flag("-h,--help", "Show this help");
}

CommandLine::~CommandLine() = default;

void CommandLine::model(std::string& path) {
  optional_model(path);
  require("MODEL");
  encoding();
}

void CommandLine::encoding() {
  // At once, since other flags read their files as they are parsed.
  add_option(*app_, "--encoding",
             "Of text files that have no byte order mark, such as windows-1252. Default: UTF-8",
             set_encoding)
      ->option_text("NAME")
      ->take_last()
      ->trigger_on_parse();
}

void CommandLine::optional_model(std::string& path) {
  add_option(*app_, "MODEL",
             "A .thm file; or hf:OWNER/NAME, a GGUF file or a checkpoint's folder,\n"
             "which is converted once. `thimble models` lists those",
             [this, &path](const std::string& word) {
               path = word;
               add_model("the model", path, nullptr);
             });
}

void CommandLine::add_model(const char* role, std::string& path, const char* flag) {
  for (const std::filesystem::path& file :
       checkpoint_files(std::array{std::filesystem::path(path)}))
    add_input(role, file);
  models_.emplace(flag == nullptr ? models_.begin() : models_.end(), flag, &path);
}

void CommandLine::operand(const char* name, std::string& value, const char* help) {
  add_option(*app_, name, help, [&value](const std::string& word) { value = word; })->required();
}

void CommandLine::flag(const char* names, bool& value, const char* help) {
  app_->add_flag(names, value, std::string(help))->group(heading_)->option_text(" ");
}

CLI::Option* CommandLine::add(const char* names, const char* placeholder, const char* help,
                              const Parser& parser) {
  const auto check_and_parse = [this, role = "the file of " + long_name(names),
                                kind = std::string(placeholder), parser](const std::string& word) {
    if (kind == "TEXT") require_utf8(word);
    if (kind == "FILE" && word != "-") inputs_.emplace_back(role, word);
    if (kind == "KEY") wipe(word, arguments_);
    parser(word);
  };
  return add_option(*app_, names, help, check_and_parse)->group(heading_)->option_text(placeholder);
}

void CommandLine::option(const char* names, const char* placeholder, const char* help,
                         const Parser& parser) {
  add(names, placeholder, help, parser)->take_last();
}

void CommandLine::repeatable(const char* names, const char* placeholder, const char* help,
                             const Parser& parser) {
  add(names, placeholder, help, parser)->take_all();
}

void CommandLine::text(const char* names, const char* placeholder,
                       std::optional<std::string>& value, const char* help) {
  option(names, placeholder, help, [&value](const std::string& word) { value = word; });
}

void CommandLine::list(const char* names, const char* placeholder, std::vector<std::string>& values,
                       const char* help) {
  repeatable(names, placeholder, help, [&values](const std::string& word) {
    refuse_empty(word, "its value");
    values.push_back(word);
  });
}

void CommandLine::path(const char* names, std::string& value, const char* help) {
  option(names, "FILE", help, [this, &value](const std::string& word) {
    refuse_empty(word, "the file name");
    if (word != "-") files_to_read_.push_back(word);
    value = word;
  });
}

void CommandLine::paths(const char* names, std::vector<std::string>& values, const char* help) {
  repeatable(names, "FILE", help, [this, &values](const std::string& word) {
    refuse_empty(word, "the file name");
    if (word != "-") files_to_read_.push_back(word);
    values.push_back(word);
  });
}

void CommandLine::session(std::string& path, const char* help) {
  option("--session", "FILE", help, [this, &path](const std::string& name) {
    refuse_empty(name, "the file name");
    path = name;
    std::error_code ignored;  // Whoever opens it reports what is wrong with its name.
    const std::string file = follow_links(name, ignored);
    for (const char* suffix : {".bookmark", kTemporarySuffix, ".thimble-lock"})
      unchecked_outputs_.emplace_back("--session", file + suffix, OutputGuard::Kind::companion);
  });
}

void CommandLine::output(const char* names, const char* placeholder, std::string& value,
                         const char* help, OutputGuard::Kind kind) {
  const auto parser = [this, flag = long_name(names), &value, kind](const std::string& word) {
    refuse_empty(word, "the name");
    unchecked_outputs_.emplace_back(flag, word, kind);
    value = word;
  };
  add_option(*app_, names, help, parser)->group(heading_)->option_text(placeholder)->take_last();
}

void CommandLine::choice(const char* names, const char* placeholder, int32_t& value,
                         const std::vector<std::string>& choices, const char* help, int32_t first) {
  option(names, placeholder, help, [&value, choices, first](const std::string& word) {
    value = first + parse_choice(word, choices);
  });
}

void CommandLine::size(const char* names, uint64_t& bytes, const char* help) {
  option(names, "SIZE", help, [&bytes](const std::string& word) { bytes = parse_size(word); });
}

void CommandLine::real(const char* names, float& value, float least, float most, const char* help) {
  option(names, "X", help,
         [&value, least, most](const std::string& word) { value = parse_real(word, least, most); });
}

void CommandLine::seconds(const char* names, float& value, float least, const char* help) {
  option(names, "SECONDS", help, [&value, least](const std::string& word) {
    value = parse_real(word, least, kDaySeconds);
  });
}

void CommandLine::require(const char* name) { app_->get_option(name)->required(); }

void CommandLine::exclusive(const char* one, Names others) {
  for (const char* other : others) app_->get_option(one)->excludes(app_->get_option(other));
}

void CommandLine::needs(Names dependents, const char* needed) {
  for (const char* name : dependents) app_->get_option(name)->needs(app_->get_option(needed));
}

void CommandLine::parse(const char* examples) {
  parse_flags(examples);
  resolve_models([](const std::string& name) { return resolve_model(name); });
}

void CommandLine::resolve_models(const std::function<std::string(const std::string&)>& resolve) {
  for (const auto& [flag, path] : models_) {
    // A slip should not come to light only after a download.
    if (is_hub_name(*path)) std::ranges::for_each(files_to_read_, require_readable);
    const auto work = [&resolve, &name = *path] { name = resolve(name); };
    flag == nullptr ? work() : with_error_context(flag, work);
  }
}

void CommandLine::parse_flags(const char* examples) {
  app_->footer(std::string("Examples:\n") + examples);
  try {
    app_->parse(static_cast<int>(arguments_.size()), arguments_.data());
  } catch (const CLI::CallForHelp&) {
    print(app_->help());
    throw Finished();
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> extras = app_->remaining();
    const bool may_be_prompt = !extras.empty() && !extras.front().starts_with('-') &&
                               app_->get_option_no_throw("--prompt") != nullptr;
    fail(Exit::usage, "{}{}; see `{} --help`", error.what(),
         may_be_prompt ? "; put -p before a prompt" : "", app_->get_name());
  }
  for (const auto& [flag, path, kind] : unchecked_outputs_) outputs_.add(flag, path, kind);
  for (const auto& [role, path] : inputs_) outputs_.protect(role, path);
  outputs_.protect("standard input", kStandardInputPath);
}

bool CommandLine::given(const char* name) const { return app_->count(name) > 0; }

}  // namespace thimble::host
