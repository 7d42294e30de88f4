#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "tools/cli/values.h"

namespace CLI {
class App;
}

namespace thimble::cli {

constexpr float kDaySeconds = 86400;

// The flags of one command. It keeps CLI11, which is slow to compile, inside one file.
class CommandLine {
 public:
  using Parser = std::function<void(const std::string& value)>;

  // The first argument is the command's name.
  CommandLine(std::span<char*> arguments, const char* summary);
  ~CommandLine();

  // The heading that --help puts above the flags declared from here on.
  void section(const char* heading) { heading_ = heading; }

  void model(std::string& path);
  void optional_model(std::string& path);
  void operand(const char* name, std::string& value, const char* help);  // It follows the model.
  void flag(const char* names, bool& value, const char* help);
  void option(const char* names, const char* placeholder, const char* help, const Parser& parser);
  void repeatable(const char* names, const char* placeholder, const char* help,
                  const Parser& parser);
  void text(const char* names, const char* placeholder, std::optional<std::string>& value,
            const char* help);
  void path(const char* names, std::string& value, const char* help);
  void folder(const char* names, std::string& value, const char* help);
  void real(const char* names, float& value, float least, float most, const char* help);
  void seconds(const char* names, float& value, float least, const char* help);  // Up to a day.
  template <std::unsigned_integral Count>
  void count(const char* names, Count& value, uint64_t least, const char* help,
             uint64_t most = std::numeric_limits<Count>::max()) {
    option(names, "N", help, [&value, least, most](const std::string& typed) {
      value = static_cast<Count>(parse_count(typed, least, most));
    });
  }

  void exclusive(const char* one, const char* other);
  void needs(const char* dependent, const char* needed);

  // Fills in the declared values. Throws a Failure, or Finished once it has shown the help.
  void parse(const char* examples);
  bool given(const char* name) const;

  std::span<char*> arguments() const { return arguments_; }

 private:
  std::span<char*> arguments_;
  std::unique_ptr<CLI::App> app_;
  const char* heading_ = "Options";
};

}  // namespace thimble::cli
