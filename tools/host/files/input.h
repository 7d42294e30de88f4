#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "tools/host/failure.h"
#include "tools/host/files/descriptor.h"
#include "tools/host/files/text_decoder.h"
#include "tools/host/json.h"

namespace thimble::host {

// Of a file that is held whole: a setting, such as a key; or a prompt or a chat.
inline constexpr size_t kMostSettingBytes = 1 << 20;
inline constexpr size_t kMostPromptBytes = 64 << 20;

// A file, or standard input for "-", read a piece at a time.
class Input {
 public:
  enum class Mode {
    text,   // As UTF-8 with plain newlines, however it was saved. What is not valid is refused.
    bytes,  // Exactly as stored.
  };

  explicit Input(const std::string& path, Mode mode = Mode::text);

  // Returns zero at the end. The library calls it, so it cannot throw: a failure ends the text,
  // and check() reports it.
  size_t read(std::span<char> out) noexcept;
  void check() const;

  // These throw a Failure as soon as it is over the limit.
  std::string read_all(size_t most_bytes);
  Json read_json();

  // Ends the text here.
  void stop() {
    ended_ = true;
    lookahead_.clear();
  }

  bool exhausted() const { return ended_ && lookahead_.empty(); }
  const std::string& name() const { return name_; }

 private:
  void read_ahead();

  std::string name_;
  Descriptor file_;
  std::string lookahead_;  // Not yet handed out.
  std::optional<TextDecoder> decoder_;
  bool ended_ = false;
  std::optional<Failure> failure_;
};

// The rest of an Input, or of anything else with its read() and check().
std::string read_whole(auto& reader, std::string_view name, size_t most_bytes) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (const size_t bytes = reader.read(buffer)) {
    if (text.size() + bytes > most_bytes) throw too_long(name, most_bytes);
    text.append(buffer.data(), bytes);
  }
  reader.check();
  return text;
}

// Waits for a byte of standard input. Nothing at the end, or once interrupted(). Any other signal
// that is caught meanwhile leads to a call of on_wake.
std::optional<char> read_input_byte(void (*on_wake)() = nullptr) noexcept;

// For a file that is opened only later, or by another program.
void require_readable(const std::string& path);

}  // namespace thimble::host
