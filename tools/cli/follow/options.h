#pragma once

#include <optional>
#include <string>

#include "tools/chat/options.h"
#include "tools/cli/streams/alerts.h"
#include "tools/cli/streams/questions.h"
#include "tools/cli/streams/saved_stream.h"

namespace thimble::host::cli {

struct FollowOptions {
  explicit FollowOptions(CommandLine& line);

  thimble_alert alert_rule() const;
  // With no --ask, --every is for --when.
  uint64_t judged_lines() const {
    return questions.asked.empty() && questions.every > 0 ? questions.every : 1;
  }

  ModelOptions model;
  std::string source;
  bool once = false;
  bool from_end = false;
  uint64_t most_lines = 0;  // Zero turns it off.
  std::optional<std::string> system;
  chat::TemplateOptions chat_template;
  QuestionOptions questions;
  AlertOptions alerts;
  uint32_t calm_lines = 3;
  SaveOptions saving;
  bool echo = false;
  bool stats = false;
  bool json = false;
};

}  // namespace thimble::host::cli
