#include "tools/chat/jinja/parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "tools/chat/jinja/lexer.h"

namespace thimble::jinja {
namespace {

constexpr uint32_t kMostHeight = 256;
constexpr uint32_t kMostNesting = 96;

using Words = std::initializer_list<std::string_view>;

// From the loosest to the tightest. Each groups to the left, as all of Jinja's do.
constexpr auto kOperatorLevels = std::to_array<std::array<std::string_view, 4>>(
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}});

Value parse_number(std::string digits) {
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  const std::from_chars_result whole = {end, {}};
  const bool hexadecimal = digits.starts_with("0x");
  int64_t integer = 0;
  if (std::from_chars(&digits[hexadecimal ? 2 : 0], end, integer, hexadecimal ? 16 : 10) == whole)
    return Value(integer);
  double real = 0;
  if (digits.find_first_of(".eE") == std::string::npos ||
      std::from_chars(digits.data(), end, real) != whole)
    refuse("it has the number {:.64}", digits);
  return Value(real);
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Node run() { return parse_block({}); }

 private:
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : nesting_(parser.nesting_) {
      if (++nesting_ > kMostNesting) refuse("it is nested too deeply");
    }
    ~Nesting() { --nesting_; }

   private:
    uint32_t& nesting_;
  };

  // ---- Tokens and nodes ----

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
           token.text == word;
  }
  bool at_any(const auto& words, size_t ahead = 0) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word, ahead); });
  }
  bool accept(std::string_view word) {
    if (!at(word)) return false;
    ++next_;
    return true;
  }
  [[noreturn]] void unexpected() const {
    refuse("it has '{:.64}' where that makes no sense, on line {}", peek().text, peek().line);
  }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected();
  }
  std::string take(Token::Kind kind) {
    if (peek().kind != kind) unexpected();
    return tokens_[next_++].text;
  }
  void close() { take(Token::Kind::close); }

  static void adopt(Node& parent, Node child) {
    if (child.height >= kMostHeight) refuse("it is nested too deeply");
    parent.height = std::max(parent.height, static_cast<uint16_t>(child.height + 1));
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  Node make(Syntax syntax, std::string text = "", Children... children) const {
    Node node{.syntax = syntax, .line = peek().line, .text = std::move(text)};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  Node constant(const Value& value) const {
    Node node = make(Syntax::constant);
    node.value = value;
    return node;
  }

  // ---- Statements ----

  // It stops at the word of a statement that is one of `ends`. With none, it runs to the end.
  Node parse_block(Words ends) {
    const Nesting nesting(*this);
    Node block = make(Syntax::block);
    while (peek().kind != Token::Kind::end || ends.size() > 0) {
      if (peek().kind == Token::Kind::text) {
        adopt(block, make(Syntax::print, "", make(Syntax::string, take(Token::Kind::text))));
      } else if (peek().kind == Token::Kind::print) {
        ++next_;
        adopt(block, make(Syntax::print, "", parse_tuple()));
        close();
      } else {
        take(Token::Kind::statement);
        if (at_any(ends)) break;
        adopt(block, parse_statement());
        close();
      }
    }
    return block;
  }

  // The end of a tag, and all up to the word that ends the statement.
  Node parse_body(std::string_view end) {
    close();
    Node body = parse_block({end});
    ++next_;
    return body;
  }

  // One from which no loop outside can be left.
  Node parse_closed_body(std::string_view end) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node body = parse_body(end);
    in_loop_ = in_loop;
    return body;
  }

  Node parse_statement() {
    if (accept("if")) return parse_branch();
    if (accept("for")) return parse_loop();
    if (accept("set")) return parse_set();
    if (accept("with")) return parse_with();
    if (accept("call")) return parse_call_block();
    if (accept("filter")) return make(Syntax::print, "", parse_filtered_body("endfilter", true));
    // transformers marks the assistant's words with it, for training.
    if (accept("generation")) return make(Syntax::scope, "", parse_closed_body("endgeneration"));
    if (accept("macro")) {
      Node name = make(Syntax::variable, take(Token::Kind::name));
      Node parameters = parse_parameters();
      Node macro = make(Syntax::macro, "", std::move(parameters), parse_closed_body("endmacro"));
      return make(Syntax::set, "", std::move(name), std::move(macro));
    }
    if (!in_loop_ || !at_any(Words{"break", "continue"})) unexpected();
    return make(Syntax::jump, take(Token::Kind::name));
  }

  Node parse_branch() {
    Node branch = make(Syntax::branch);
    do {
      adopt(branch, parse_tuple());
      close();
      adopt(branch, parse_block({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (accept("endif")) return branch;
    expect("else");
    adopt(branch, constant(Value(true)));
    adopt(branch, parse_body("endif"));
    return branch;
  }

  Node parse_loop() {
    Node loop = make(Syntax::loop, "", parse_target());
    expect("in");
    adopt(loop, parse_tuple(&Parser::parse_or));
    adopt(loop, accept("if") ? parse_expression() : constant(Value(true)));
    close();
    const bool in_loop = std::exchange(in_loop_, true);
    adopt(loop, parse_block({"else", "endfor"}));
    in_loop_ = in_loop;
    adopt(loop, take(Token::Kind::name) == "else" ? parse_body("endfor") : make(Syntax::block));
    return loop;
  }

  Node parse_one_target() {
    const Nesting nesting(*this);
    if (accept("(")) {
      Node target = parse_target();
      expect(")");
      return target;
    }
    Node target = make(Syntax::variable, take(Token::Kind::name));
    if (!accept(".")) return target;
    return make(Syntax::attribute, take(Token::Kind::name), std::move(target));
  }
  Node parse_target() { return parse_tuple(&Parser::parse_one_target); }

  Node parse_set() {
    Node set = make(Syntax::set, "", parse_target());
    adopt(set, accept("=") ? parse_tuple() : parse_filtered_body("endset", false));
    return set;
  }

  // The filters come first, but apply to the body.
  Node parse_filtered_body(std::string_view end, bool starts_with_filter) {
    std::vector<Node> filters;
    while (std::exchange(starts_with_filter, false) || accept("|"))
      filters.push_back(parse_filter(make(Syntax::block)));
    Node value = make(Syntax::capture, "", parse_closed_body(end));
    for (Node& filter : filters) {
      Node applied = make(Syntax::filter, filter.text, std::move(value));
      for (size_t at = 1; at < filter.children.size(); ++at)
        adopt(applied, std::move(filter.children[at]));
      value = std::move(applied);
    }
    return value;
  }

  Node parse_with() {
    Node block = make(Syntax::block);
    while (peek().kind != Token::Kind::close) {
      if (!block.children.empty()) expect(",");
      Node target = parse_one_target();
      expect("=");
      adopt(block, make(Syntax::set, "", std::move(target), parse_expression()));
    }
    adopt(block, parse_body("endwith"));
    return make(Syntax::scope, "", std::move(block));
  }

  Node parse_call_block() {
    Node parameters = at("(") ? parse_parameters() : make(Syntax::list);
    Node call = parse_expression();
    if (call.syntax != Syntax::call) unexpected();
    Node caller = make(Syntax::macro, "", std::move(parameters), parse_closed_body("endcall"));
    adopt(call, make(Syntax::keyword, "caller", std::move(caller)));
    return make(Syntax::print, "", std::move(call));
  }

  Node parse_parameters() {
    Node parameters = make(Syntax::list);
    expect("(");
    parse_commas(")", [&] {
      std::string name = take(Token::Kind::name);
      adopt(parameters, accept("=") ? make(Syntax::keyword, std::move(name), parse_expression())
                                    : make(Syntax::variable, std::move(name)));
    });
    return parameters;
  }

  // ---- Expressions ----

  void parse_commas(std::string_view closing, const auto& parse_item) {
    while (!accept(closing)) {
      parse_item();
      if (!at(closing)) expect(",");
    }
  }

  Node parse_tuple(Node (Parser::*parse_item)() = &Parser::parse_expression) {
    Node first = (this->*parse_item)();
    if (!at(",")) return first;
    Node tuple = make(Syntax::tuple, "", std::move(first));
    while (accept(",") && peek().kind != Token::Kind::close && !at_any(Words{")", "in"}))
      adopt(tuple, (this->*parse_item)());
    return tuple;
  }

  Node parse_expression() {
    const Nesting nesting(*this);
    Node value = parse_or();
    while (accept("if")) {
      Node choice = make(Syntax::choice, "", parse_or(), std::move(value));
      adopt(choice, accept("else") ? parse_expression() : constant({}));
      value = std::move(choice);
    }
    return value;
  }

  Node parse_or() {
    Node left = parse_and();
    while (accept("or")) left = make(Syntax::logic, "or", std::move(left), parse_and());
    return left;
  }

  Node parse_and() {
    Node left = parse_not();
    while (accept("and")) left = make(Syntax::logic, "and", std::move(left), parse_not());
    return left;
  }

  Node parse_not() {
    if (!accept("not")) return parse_comparison();
    const Nesting nesting(*this);
    return make(Syntax::logic, "not", parse_not());
  }

  Node parse_comparison() {
    const auto at_comparison = [this] {
      return at_any(Words{"==", "!=", "<", "<=", ">", ">=", "in"}) || (at("not") && at("in", 1));
    };
    Node first = parse_operation(0);
    if (!at_comparison()) return first;
    Node chain = make(Syntax::chain, "", std::move(first));
    while (at_comparison()) {
      std::string symbol = accept("not") ? "not " : "";
      symbol += tokens_[next_++].text;
      adopt(chain, make(Syntax::keyword, std::move(symbol), parse_operation(0)));
    }
    return chain;
  }

  Node parse_operation(size_t level) {
    if (level == kOperatorLevels.size()) return parse_filters(parse_signed());
    Node left = parse_operation(level + 1);
    while (at_any(kOperatorLevels[level])) {
      std::string symbol = take(Token::Kind::symbol);
      left =
          make(Syntax::operation, std::move(symbol), std::move(left), parse_operation(level + 1));
    }
    return left;
  }

  Node parse_signed() {
    if (!at_any(Words{"-", "+"})) return parse_postfixes(parse_primary());
    const Nesting nesting(*this);
    std::string sign = take(Token::Kind::symbol);
    return make(Syntax::operation, std::move(sign), constant(Value::count(0)), parse_signed());
  }

  Node parse_primary() {
    if (peek().kind == Token::Kind::number) return constant(parse_number(take(peek().kind)));
    if (peek().kind == Token::Kind::string) {
      Node string = make(Syntax::string);
      while (peek().kind == Token::Kind::string) string.text += take(peek().kind);
      return string;
    }
    if (accept("true") || accept("True")) return constant(Value(true));
    if (accept("false") || accept("False")) return constant(Value(false));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (accept("(")) {
      Node inner = at(")") ? make(Syntax::tuple) : parse_tuple();
      expect(")");
      return inner;
    }
    if (accept("[")) {
      Node list = make(Syntax::list);
      parse_commas("]", [&] { adopt(list, parse_expression()); });
      return list;
    }
    if (!accept("{")) return make(Syntax::variable, take(Token::Kind::name));
    Node dict = make(Syntax::dict);
    parse_commas("}", [&] {
      adopt(dict, parse_expression());
      expect(":");
      adopt(dict, parse_expression());
    });
    return dict;
  }

  Node parse_postfixes(Node subject) {
    for (;;) {
      if (at("(")) {
        subject = with_arguments(make(Syntax::call, "", std::move(subject)));
      } else if (accept("[")) {
        subject = parse_subscript(std::move(subject));
      } else if (!accept(".")) {
        return subject;
      } else if (peek().kind == Token::Kind::number) {
        subject = make(Syntax::index, "", std::move(subject), parse_primary());
      } else {
        subject = make(Syntax::attribute, take(Token::Kind::name), std::move(subject));
      }
    }
  }

  Node parse_subscript(Node subject) {
    const auto parse_bound = [this] {
      return at_any(Words{":", "]"}) ? constant(Value::none()) : parse_expression();
    };
    Node node = make(Syntax::index, "", std::move(subject), parse_bound());
    if (accept(":")) {
      node.syntax = Syntax::slice;
      adopt(node, parse_bound());
      adopt(node, accept(":") ? parse_bound() : constant(Value::none()));
    }
    expect("]");
    return node;
  }

  Node with_arguments(Node node) {
    if (!accept("(")) return node;
    parse_commas(")", [&] {
      const bool named = peek().kind == Token::Kind::name && at("=", 1);
      if (!named && !at_any(Words{"*", "**"})) return adopt(node, parse_expression());
      std::string name = take(peek().kind);
      if (named) expect("=");
      adopt(node, make(Syntax::keyword, std::move(name), parse_expression()));
    });
    return node;
  }

  Node parse_filter(Node subject) {
    return with_arguments(make(Syntax::filter, take(Token::Kind::name), std::move(subject)));
  }

  // One argument needs no brackets.
  Node parse_test(Node subject) {
    const bool negated = accept("not");
    Node test = make(Syntax::test, take(Token::Kind::name), std::move(subject));
    const Token::Kind kind = peek().kind;
    if (at("(")) {
      test = with_arguments(std::move(test));
    } else if (kind == Token::Kind::string || kind == Token::Kind::number ||
               at_any(Words{"[", "{"}) ||
               (kind == Token::Kind::name && !at_any(Words{"else", "or", "and", "if"}))) {
      adopt(test, parse_postfixes(parse_primary()));
    }
    return negated ? make(Syntax::logic, "not", std::move(test)) : std::move(test);
  }

  Node parse_filters(Node subject) {
    for (;;) {
      if (accept("|")) {
        subject = parse_filter(std::move(subject));
      } else if (accept("is")) {
        subject = parse_test(std::move(subject));
      } else {
        return subject;
      }
    }
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  uint32_t nesting_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).run(); }

bool mentions(const Node& root, std::string_view variable) {
  return (root.syntax == Syntax::variable && root.text == variable) ||
         std::ranges::any_of(root.children,
                             [variable](const Node& child) { return mentions(child, variable); });
}

}  // namespace thimble::jinja
