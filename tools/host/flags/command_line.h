#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tools/host/files/output_guard.h"
#include "tools/host/values.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace thimble::host {

constexpr float kDaySeconds = 86400;
constexpr const char* kStandardInputPath = "/dev/stdin";

// The flags of one command. It keeps CLI11, which is slow to compile, inside one file.
//
// Three placeholders have a meaning. A TEXT must be UTF-8. A KEY is wiped from the process list. A
// FILE is an input, as the model and standard input are, and no output may replace it.
class CommandLine {
 public:
  // A Failure that it throws gets the flag's name before its message.
  using Parser = std::function<void(const std::string& value)>;
  using Names = std::initializer_list<const char*>;

  // The first argument is skipped, as that of main() is.
  CommandLine(std::string_view command, std::span<char*> arguments, const char* summary);
  ~CommandLine();

  // The heading that --help puts above the flags declared from here on.
  void section(const char* heading) { heading_ = heading; }

  void model(std::string& path);  // And --encoding, since each such command reads some text.
  void optional_model(std::string& path);
  void operand(const char* name, std::string& value, const char* help);  // It is required.
  void encoding();
  void flag(const char* names, bool& value, const char* help);
  void json(bool& value) { flag("--json", value, "Print one JSON object"); }
  void option(const char* names, const char* placeholder, const char* help, const Parser& parser);
  void repeatable(const char* names, const char* placeholder, const char* help,
                  const Parser& parser);
  void text(const char* names, const char* placeholder, std::optional<std::string>& value,
            const char* help);
  // May be repeated. None of its values is empty.
  void list(const char* names, const char* placeholder, std::vector<std::string>& values,
            const char* help);
  void path(const char* names, std::string& value, const char* help);
  void paths(const char* names, std::vector<std::string>& values, const char* help);
  // For a parser whose value may or may not name a file. The role is words such as "the model".
  void add_input(const char* role, const std::string& path) { inputs_.emplace_back(role, path); }
  // For a parser whose value is a further MODEL. An error in converting it begins with the flag.
  void add_model(const char* role, std::string& path, const char* flag);
  void session(std::string& path, const char* help);  // --session, and the files beside it.
  // A file to write, or a folder to write in.
  void output(const char* names, const char* placeholder, std::string& value, const char* help,
              OutputGuard::Kind kind = OutputGuard::Kind::other);
  // The value is `first` for the first choice, and so on.
  void choice(const char* names, const char* placeholder, int32_t& value,
              const std::vector<std::string>& choices, const char* help, int32_t first = 0);
  void size(const char* names, uint64_t& bytes, const char* help);
  void real(const char* names, float& value, float least, float most, const char* help);
  void seconds(const char* names, float& value, float least, const char* help);  // Up to a day.
  template <std::unsigned_integral Count>
  void count(const char* names, Count& value, uint64_t least, const char* help,
             uint64_t most = std::numeric_limits<Count>::max()) {
    option(names, "N", help, [&value, least, most](const std::string& word) {
      value = static_cast<Count>(parse_count(word, least, most));
    });
  }

  void require(const char* name);
  void exclusive(const char* one, Names others);
  void needs(Names dependents, const char* needed);

  // Fills in the declared values. Throws a Failure, or Finished once it has shown the help. Each
  // MODEL becomes the path of a .thm file, and is converted if need be.
  void parse(const char* examples);
  // The two halves of that, for a command with a resolve_model() of its own.
  void parse_flags(const char* examples);
  void resolve_models(const std::function<std::string(const std::string& name)>& resolve);
  bool given(const char* name) const;

  std::span<char*> arguments() const { return arguments_; }
  OutputGuard& outputs() { return outputs_; }

 private:
  CLI::Option* add(const char* names, const char* placeholder, const char* help,
                   const Parser& parser);

  std::span<char*> arguments_;
  std::unique_ptr<CLI::App> app_;
  const char* heading_ = "Options";
  std::vector<std::pair<std::string, std::string>> inputs_;   // Each one's role and path.
  std::vector<std::pair<const char*, std::string*>> models_;  // Each one's flag, or null.
  std::vector<std::string> files_to_read_;
  std::vector<std::tuple<std::string, std::string, OutputGuard::Kind>> unchecked_outputs_;
  OutputGuard outputs_;
};

}  // namespace thimble::host
