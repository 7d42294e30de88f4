// Results go to standard output, and everything else to standard error.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace thimble::host {

// Writes at once, so that a reply streams. Throws Finished if the reader has closed the pipe.
void print(std::string_view text);

// One line on standard error, made printable.
void note(std::string_view line);
void note_error(const std::exception& error);

// While it lives, this thread's notes are added to a list instead.
class CollectNotes {
 public:
  explicit CollectNotes(std::vector<std::string>& notes);
  CollectNotes(const CollectNotes&) = delete;
  CollectNotes& operator=(const CollectNotes&) = delete;
  ~CollectNotes();

 private:
  std::vector<std::string>* previous_;
};

template <class First, class... Rest>
void print(fmt::format_string<First, Rest...> text, First&& first, Rest&&... rest) {
  print(fmt::format(text, std::forward<First>(first), std::forward<Rest>(rest)...));
}

template <class First, class... Rest>
void note(fmt::format_string<First, Rest...> line, First&& first, Rest&&... rest) {
  note(fmt::format(line, std::forward<First>(first), std::forward<Rest>(rest)...));
}

// Makes foreign text safe for a terminal: control characters, other than those listed, and broken
// UTF-8 are written as \xNN.
std::string printable(std::string_view text, std::string_view allowed_controls = {});

// Returns the error number, or zero.
int write_all(int descriptor, std::string_view bytes);

}  // namespace thimble::host
