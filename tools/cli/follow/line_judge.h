#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/cli/follow/log_chat.h"
#include "tools/cli/follow/options.h"

namespace thimble::host::cli {

// For --when: puts each question to the latest lines alone, so that the past cannot answer for
// them, and reports the events.
class LineJudge {
 public:
  // The question_tokens that it needs.
  static size_t room_for(const AlertOptions& options, const LogChat& chat, Model& tokenizer);

  LineJudge(Model& model, const LogChat& chat, const FollowOptions& options, Alerts& alerts);

  void add(std::string_view text, bool ends_line);
  bool is_empty() const { return lines_.empty(); }
  bool is_due() const;

  // Of what has been added since the last. It has no probabilities if that was nothing.
  struct Verdict {
    std::string lines;
    std::vector<float> probabilities;  // Of Yes, for each question.
  };
  Verdict judge();
  // The events that it makes. Of a line that comes in parts, the highest probability counts, once.
  void report(const Verdict& verdict, uint64_t last_line, bool in_line);

  uint64_t events() const { return events_; }

 private:
  const std::vector<std::string>& questions() const { return options_.alerts.questions; }
  float highest_probability(std::string_view lines, const std::string& question);

  Model& model_;
  const LogChat& chat_;
  const FollowOptions& options_;
  Alerts& alerts_;
  std::string lines_;
  std::vector<float> line_peaks_;  // Of the parts so far. Empty between lines.
  uint64_t line_count_ = 0;
  uint64_t events_ = 0;
};

}  // namespace thimble::host::cli
