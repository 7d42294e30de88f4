// Results go to standard output or a file, and everything else to standard error.
#pragma once

#include <string>
#include <string_view>

namespace thimble::cli {

// Writes at once, so that a reply streams. Throws Finished if the reader has closed the pipe.
void print(std::string_view text);

// One line on standard error.
void note(std::string_view line);

// Makes foreign text safe for a terminal: control characters, other than those listed, and broken
// UTF-8 are spelled \xNN.
std::string printable(std::string_view text, std::string_view allowed_controls = {});

// Appears under its name only when complete, so that a failure leaves an older file as it was.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string draft_path_;  // Empty for a device, pipe or link, which is written directly.
  int descriptor_;
};

// The same for a small file, all at once.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace thimble::cli
