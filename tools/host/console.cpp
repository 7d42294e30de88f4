#include "tools/host/console.h"

#include <poll.h>
#include <unicode/utf8.h>
#include <unistd.h>

#include <cerrno>

#include "tools/host/failure.h"
#include "tools/host/interrupt.h"

namespace thimble::host {
namespace {

thread_local std::vector<std::string>* collected_notes = nullptr;

}  // namespace

CollectNotes::CollectNotes(std::vector<std::string>& notes)
    : previous_(std::exchange(collected_notes, &notes)) {}

CollectNotes::~CollectNotes() { collected_notes = previous_; }

void print(std::string_view text) {
  const int error = write_all(STDOUT_FILENO, text);
  if (error == EPIPE) throw Finished();
  if (error != 0) throw system_failure("write", "standard output", error);
}

void note(std::string_view line) {
  if (collected_notes != nullptr) return collected_notes->push_back(printable(line));
  write_all(STDERR_FILENO, printable(line) + '\n');
}

void note_error(const std::exception& error) { note("thimble: {}", error.what()); }

std::string printable(std::string_view text, std::string_view allowed_controls) {
  std::string safe;
  for (size_t first = 0, end = 0; first < text.size(); first = end) {
    UChar32 character = 0;  // Negative for broken UTF-8.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"           // Inside ICU's macro.
    U8_NEXT(text.data(), end, text.size(), character);  // NOLINT(*-inc-dec-in-conditions)
#pragma GCC diagnostic pop
    const std::string_view bytes = text.substr(first, end - first);
    const bool control = character < ' ' || (character >= 0x7F && character < 0xA0);
    if (!control || allowed_controls.find(bytes) != text.npos) {
      safe += bytes;
    } else {
      for (const uint8_t byte : bytes) safe += fmt::format("\\x{:02x}", byte);
    }
  }
  return safe;
}

int write_all(int descriptor, std::string_view bytes) {
  constexpr int kGraceMilliseconds = 2000;
  while (!bytes.empty()) {
    // A reader that has stalled must not keep a process that was told to stop.
    pollfd room{descriptor, POLLOUT};
    if (interrupted() && poll(&room, 1, kGraceMilliseconds) == 0) return EPIPE;
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

}  // namespace thimble::host
