#include "tools/cli/follow/line_judge.h"

#include <algorithm>
#include <optional>

#include "tools/host/failure.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

constexpr uint32_t kReplyRoomTokens = 128;  // A judgment has no reply, so lines use that room too.
constexpr uint32_t kFurtherLineTokens = 32;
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
    tokens = std::max(tokens, chat.judgment(tokenizer, "", question).size() + kFurtherLineTokens);
  return tokens;
}

LineJudge::LineJudge(Model& model, const LogChat& chat, const FollowOptions& options,
                     Alerts& alerts)
    : model_(model), chat_(chat), options_(options), alerts_(alerts) {}

void LineJudge::add(std::string_view text, bool ends_line) {
  if (questions().empty() || (lines_.empty() && line_peaks_.empty() && trimmed(text).empty()))
    return;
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
    verdict.probabilities.push_back(
        verdict.lines.empty() ? 0 : highest_probability(verdict.lines, question));
  return verdict;
}

void LineJudge::report(const Verdict& verdict, uint64_t last_line, bool in_line) {
  if (verdict.probabilities.empty()) return;
  const std::string& lines = verdict.lines;
  line_peaks_.resize(verdict.probabilities.size());
  for (size_t i = 0; i < line_peaks_.size(); ++i) {
    const float probability = line_peaks_[i] = std::max(line_peaks_[i], verdict.probabilities[i]);
    // A Yes need not wait for the line's end, which may never come.
    if (in_line && probability < alerts_.threshold(i)) continue;
    const std::optional<bool> starts = alerts_.update(i, probability);
    if (!starts) continue;
    ++events_;
    alerts_.report(i, *starts, probability,
                   lines.find('\n') != lines.npos
                       ? fmt::format("up to line {}", last_line)
                       : fmt::format("line {}: {}", last_line,
                                     lines.substr(0, character_start(lines, kShownBytes))),
                   {{"line", last_line}, {"text", lines}, {"timestamp_seconds", unix_seconds()}});
  }
  if (!in_line) line_peaks_.clear();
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

}  // namespace thimble::host::cli
