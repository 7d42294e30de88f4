#include "tools/cli/follow/line_judge.h"

#include <algorithm>
#include <optional>

#include "tools/host/failure.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

constexpr uint32_t kLineTokens = 128;
constexpr uint32_t kReplyRoomTokens = 96;  // A judgment has no reply, so it may use that room too.
constexpr size_t kMostHeldBytes = 4096;
constexpr size_t kShortestSplitBytes = 16;
constexpr size_t kShownBytes = 200;

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (static_cast<uint8_t>(text[at]) & 0xC0U) == 0x80U) --at;
  return at;
}

// Near its middle: between lines if it can be, or else between words.
size_t find_split(std::string_view text) {
  const size_t quarter = text.size() / 4;
  for (const char gap : {'\n', ' '}) {
    const size_t at = text.find(gap, text.size() / 2 - quarter / 2);
    if (at < text.size() - quarter) return at;
  }
  return character_start(text, text.size() / 2);
}

}  // namespace

size_t LineJudge::room_for(const AlertOptions& options, const LogChat& chat, Model& tokenizer) {
  size_t tokens = 0;
  for (const std::string& question : options.questions)
    tokens = std::max(tokens, chat.judgment(tokenizer, "", question).size() + kLineTokens);
  return tokens;
}

LineJudge::LineJudge(Model& model, const LogChat& chat, const FollowOptions& options,
                     Alerts& alerts)
    : model_(model), chat_(chat), options_(options), alerts_(alerts) {}

void LineJudge::add(std::string_view text, bool ends_line) {
  if (questions().empty() || (lines_.empty() && trimmed(text).empty())) return;
  lines_ += text;
  if (!ends_line) return;
  lines_ += '\n';
  ++line_count_;
}

bool LineJudge::is_due() const {
  return line_count_ >= options_.judged_lines() || (!is_empty() && !lines_.ends_with('\n')) ||
         lines_.size() >= kMostHeldBytes;
}

LineJudge::Verdict LineJudge::judge() {
  if (is_empty()) return {};
  Verdict verdict = {std::string(trimmed(lines_))};
  lines_.clear();
  line_count_ = 0;
  for (const std::string& question : questions())
    verdict.probabilities.push_back(highest_probability(verdict.lines, question));
  return verdict;
}

void LineJudge::report(const Verdict& verdict, uint64_t last_line) {
  const std::string& lines = verdict.lines;
  for (size_t i = 0; i < verdict.probabilities.size(); ++i) {
    const std::optional<bool> starts = alerts_.update(i, verdict.probabilities[i]);
    if (!starts) continue;
    ++events_;
    const std::string_view last = std::string_view(lines).substr(lines.rfind('\n') + 1);
    alerts_.report(
        i, *starts, verdict.probabilities[i],
        fmt::format("line {}: {}", last_line, last.substr(0, character_start(last, kShownBytes))),
        {{"line", last_line}, {"text", lines}, {"timestamp_seconds", unix_seconds()}});
  }
}

// What is too long to be held whole is judged in parts.
float LineJudge::highest_probability(std::string_view lines, const std::string& question) {
  const std::vector<uint32_t> tokens = chat_.judgment(model_, lines, question);
  if (tokens.size() > model_.options().settings.question_tokens + kReplyRoomTokens &&
      lines.size() >= kShortestSplitBytes) {
    const size_t split = find_split(lines);
    return std::max(highest_probability(lines.substr(0, split), question),
                    highest_probability(lines.substr(split), question));
  }
  check(model_.session().ask(tokens, THIMBLE_QUESTION_ALONE));
  float probability = 0;
  check(model_.session().predict_yes(probability));
  return probability;
}

LineJudge::OpenEvents LineJudge::open_events() const {
  OpenEvents events;
  for (size_t i = 0; i < questions().size(); ++i) {
    if (const thimble_alert& state = alerts_.state(i); state.active)
      events[questions()[i]] = state.streak;
  }
  return events;
}

void LineJudge::reopen(const OpenEvents& events) {
  for (size_t i = 0; i < questions().size(); ++i) {
    const auto found = events.find(questions()[i]);
    if (found == events.end()) continue;
    alerts_.state(i).active = true;
    alerts_.state(i).streak = found->second;
  }
}

}  // namespace thimble::host::cli
