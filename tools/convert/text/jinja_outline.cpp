#include "tools/convert/text/jinja_outline.h"

#include <algorithm>
#include <vector>

namespace thimble::convert {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f";
constexpr size_t kNowhere = std::string_view::npos;

// Jinja reads every line ending as "\n", and drops the last one.
std::string normalize_lines(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) == "\r\n") continue;
    text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

size_t find_tag(std::string_view text) {
  size_t at = text.find('{');
  while (at != kNowhere && text.substr(at + 1, 1).find_first_of("{%#") == kNowhere) {
    at = text.find('{', at + 1);
  }
  return at;
}

// One operand of a sum, or all of a tag that has no sum.
struct Term {
  std::string code;
  std::optional<std::string> literal;  // If the code is just a string.
};

class Outliner {
 public:
  explicit Outliner(std::string_view source) : source_(source), rest_(source) {}

  std::optional<std::string> run() && {
    while (understood_ && !rest_.empty()) {
      read_text();
      if (!rest_.empty()) read_tag();
    }
    return understood_ ? std::optional(std::move(outline_)) : std::nullopt;
  }

 private:
  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char take() {
    understood_ = understood_ && !rest_.empty();
    if (!understood_) return '\0';
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  void print(std::string_view literal) {
    understood_ = understood_ && find_tag(literal) == kNowhere;
    outline_ += literal;
  }

  void read_text() {
    const bool starts_line =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = rest_.substr(0, find_tag(rest_));
    rest_.remove_prefix(text.size());
    if (rest_.size() > 2 && rest_[2] == '-') {
      text = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
    } else if (rest_.starts_with("{%") || rest_.starts_with("{#")) {  // lstrip_blocks
      const size_t end = text.find_last_not_of(" \t") + 1;
      if (end == 0 ? starts_line : text[end - 1] == '\n') text = text.substr(0, end);
    }
    print(text);
  }

  std::string read_string(char quote) {
    constexpr std::string_view kEscapes = "nrt\\'\"";
    constexpr std::string_view kMeanings = "\n\r\t\\'\"";
    std::string value;
    for (char next = take(); understood_ && next != quote; next = take()) {
      if (next == '\\') {
        const size_t escape = kEscapes.find(take());
        understood_ = understood_ && escape != kNowhere;
        if (understood_) next = kMeanings[escape];
      }
      value += next;
    }
    return value;
  }

  void read_code(Term& term) {
    const char next = take();
    if (kWhiteSpace.find(next) != kNowhere) return;
    term.literal.reset();
    if (next != '\'' && next != '"') {
      term.code += next;
      return;
    }
    const std::string value = read_string(next);
    if (term.code.empty()) term.literal = value;
    if (term.code.ends_with('[') && skip("]")) {
      term.code.back() = '.';
      term.code += value;
    } else {
      term.code += "'" + value + "'";
    }
  }

  void read_tag() {
    const char kind = rest_[1];
    const std::string closing = {kind == '{' ? '}' : kind, '}'};
    rest_.remove_prefix(2);
    skip("-");

    std::vector<Term> terms(1);
    while (understood_ && !rest_.starts_with(closing) && !rest_.starts_with("-" + closing)) {
      if (kind == '#') {
        take();
      } else if (kind == '{' && (skip("+") || skip("~"))) {
        terms.emplace_back();
      } else {
        read_code(terms.back());
      }
    }
    const bool trims = skip("-");
    skip(closing);
    if (trims) rest_.remove_prefix(std::min(rest_.find_first_not_of(kWhiteSpace), rest_.size()));
    if (kind != '{') skip("\n");  // trim_blocks

    if (kind == '%') outline_ += "{%" + terms[0].code + "%}";
    if (kind != '{') return;
    for (const Term& term : terms) {
      if (term.literal) {
        print(*term.literal);
      } else {
        outline_ += "{{" + term.code + "}}";
      }
    }
  }

  std::string_view source_;
  std::string_view rest_;
  std::string outline_;
  bool understood_ = true;
};

}  // namespace

std::optional<std::string> outline_jinja(std::string_view source) {
  return Outliner(normalize_lines(source)).run();
}

}  // namespace thimble::convert
