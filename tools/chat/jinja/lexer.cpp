#include "tools/chat/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "tools/chat/jinja/string_functions.h"

namespace thimble::jinja {
namespace {

constexpr size_t kMostSourceBytes = 1 << 20;
constexpr size_t kMostNameBytes = 128;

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
  while (at != Text::kNowhere && text.substr(at + 1, 1).find_first_of("{%#") == Text::kNowhere) {
    at = text.find('{', at + 1);
  }
  return at;
}

// Whether the text starts with a statement of just this word.
bool starts_with_statement(std::string_view text, std::string_view word) {
  if (!text.starts_with("{%")) return false;
  text = without_leading_space(
      text.substr(text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2));
  if (!text.starts_with(word)) return false;
  text = without_leading_space(text.substr(word.size()));
  return text.starts_with("%}") || text.starts_with("-%}") || text.starts_with("+%}");
}

size_t find_end_of_raw(std::string_view text) {
  size_t at = text.find("{%");
  while (at != Text::kNowhere && !starts_with_statement(text.substr(at), "endraw"))
    at = text.find("{%", at + 1);
  return at;
}

bool in_name(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_text(std::min(find_tag(rest_), rest_.size()));
      if (starts_with_statement(rest_, "raw")) {
        read_raw();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Token::Kind::end, "the end");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(size_t bytes) {
    if (rest_.size() < bytes) refuse("a tag or a string is left open");
    const std::string_view taken = std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
    line_ += static_cast<uint32_t>(std::ranges::count(taken, '\n'));
    return taken;
  }

  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    take(prefix.size());
    return true;
  }

  void skip_white_space() { take(rest_.size() - without_leading_space(rest_).size()); }

  void read_text(size_t bytes) {
    const bool starts_line =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = take(bytes);
    const char sign = rest_.size() > 2 ? rest_[2] : '\0';
    if (sign == '-') {
      text = without_trailing_space(text);
    } else if (sign != '+' && (rest_.starts_with("{%") || rest_.starts_with("{#"))) {
      const size_t line_start = text.rfind('\n') + 1;
      if ((line_start > 0 || starts_line) && without_leading_space(text.substr(line_start)).empty())
        text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Kind::text, text);
  }

  void read_raw() {
    if (take(rest_.find("%}") + 2).ends_with("-%}")) skip_white_space();
    read_text(find_end_of_raw(rest_));
    const size_t kept = tokens_.size();
    read_tag();
    tokens_.resize(kept);
  }

  void read_tag() {
    const char kind = take(2)[1];
    const std::string closing = {kind == '{' ? '}' : kind, '}'};
    const auto at_closing = [&] {
      const bool has_sign = rest_.starts_with('-') || (kind != '{' && rest_.starts_with('+'));
      return rest_.substr(has_sign ? 1 : 0).starts_with(closing);
    };
    if (!skip("-")) skip("+");
    if (kind == '#') {
      while (!at_closing()) take(1);
    } else {
      add(kind == '{' ? Token::Kind::print : Token::Kind::statement, "");
      braces_ = 0;
      for (skip_white_space(); braces_ > 0 || !at_closing(); skip_white_space()) read_code();
      add(Token::Kind::close, closing);
    }
    const bool trims = skip("-");
    const bool keeps = skip("+");
    skip(closing);
    if (trims) skip_white_space();
    if (kind != '{' && !keeps) skip("\n");
  }

  void read_code() {
    const char first = rest_.empty() ? '\0' : rest_.front();
    if (first == '\'' || first == '"') return read_string();
    if (first >= '0' && first <= '9') return read_number();
    if (in_name(first)) {
      const std::string_view name = take(name_end(0));
      if (name.size() > kMostNameBytes) refuse("it has a name that is too long");
      return add(Token::Kind::name, name);
    }
    braces_ += first == '{' ? 1 : first == '}' ? -1 : 0;
    const std::string_view pair = rest_.substr(0, 2);
    const bool doubled = pair == "==" || pair == "!=" || pair == "<=" || pair == ">=" ||
                         pair == "//" || pair == "**";
    add(Token::Kind::symbol, take(doubled ? 2 : 1));
  }

  size_t name_end(size_t from) const {
    while (from < rest_.size() && in_name(rest_[from])) ++from;
    return from;
  }

  void read_number() {
    const auto joins = [this](size_t at, std::string_view signs) {
      return at + 1 < rest_.size() && signs.find(rest_[at]) != Text::kNowhere &&
             rest_[at + 1] >= '0' && rest_[at + 1] <= '9';
    };
    size_t end = name_end(0);
    // In `rows.0.1` these are two indices.
    if (tokens_.back().text != "." && joins(end, ".")) end = name_end(end + 1);
    if ((rest_[end - 1] == 'e' || rest_[end - 1] == 'E') && joins(end, "+-"))
      end = name_end(end + 1);
    add(Token::Kind::number, take(end));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string value;
    while (!skip(quote)) value += skip("\\") ? read_escape() : std::string(take(1));
    add(Token::Kind::string, value);
  }

  // As in Python, one that means nothing keeps its backslash.
  std::string read_escape() {
    if (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '7') {
      const std::string_view digits = rest_.substr(0, 3);
      return read_code_point(std::min(digits.find_first_not_of("01234567"), digits.size()), 8);
    }
    const char letter = take(1)[0];
    if (letter == '\n') return "";
    if (letter == 'x') return read_code_point(2, 16);
    if (letter == 'u' || letter == 'U') return read_code_point(letter == 'u' ? 4 : 8, 16);
    const size_t at = std::string_view("abfnrtv\\'\"").find(letter);
    return at != Text::kNowhere ? std::string{"\a\b\f\n\r\t\v\\'\""[at]}
                                : std::string{'\\', letter};
  }

  std::string read_code_point(size_t count, int base) {
    constexpr uint32_t kLastCode = 0x10FFFF;
    const char* digits = take(count).data();
    uint32_t code = 0;
    if (std::from_chars(digits, digits + count, code, base).ptr != digits + count ||
        code > kLastCode)
      refuse("a string has a faulty escape, on line {}", line_);
    return encode_character(code);
  }

  std::string_view source_;
  std::string_view rest_;
  std::vector<Token> tokens_;
  uint32_t line_ = 1;
  int braces_ = 0;  // Open in the present tag.
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (source.size() > kMostSourceBytes) refuse("it is longer than {} bytes", kMostSourceBytes);
  return Lexer(normalize_lines(source)).run();
}

}  // namespace thimble::jinja
