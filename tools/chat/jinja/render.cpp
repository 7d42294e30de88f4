#include "tools/chat/jinja/render.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"
#include "tools/chat/jinja/scopes.h"

namespace thimble::jinja {

// Its condition is tested only as items are needed, since the body may change what that reads.
struct Loop {
  const Node* node;
  uint64_t scope;
  List untested;
  List items;
  size_t index = 0;
};

namespace {

constexpr size_t kSpareOutputBytes = 1024;  // For what follows one long message.

Value cycle(const Call& call) {
  const std::span<const Value> values = call.arguments.listed;
  return values.empty() ? Value() : values[call.subject.loop().index % values.size()];
}

// Templates that do without `break` put a loop's whole body in `if not state.found`. Gemma 4 looks
// back so from every message, which would take quadratic time. Gives that branch, or null.
const Node* find_flag_guard(const Node& loop) {
  const Node& target = loop.children[0];
  const std::vector<Node>& body = loop.children[3].children;
  if (target.syntax != Syntax::variable || body.size() != 1 || body[0].syntax != Syntax::branch)
    return nullptr;
  const Node* flag = body[0].children.data();
  if (flag->syntax == Syntax::logic && flag->text == "not") flag = flag->children.data();
  if (flag->syntax != Syntax::attribute) return nullptr;
  const Node& owner = flag->children[0];
  const bool outer =
      owner.syntax == Syntax::variable && owner.text != target.text && owner.text != "loop";
  return outer ? body.data() : nullptr;
}

class Renderer {
 public:
  Renderer(Heap& heap, const Dict& variables) : heap_(heap), variables_(variables), scopes_(heap) {}

  Rendering run(const Node& root) && {
    try {
      execute(root);
    } catch (const Error& error) {
      refuse("{} (line {})", error.what(), line_);
    }
    return std::move(out_);
  }

 private:
  enum class Jump : uint8_t { none, next_item, out_of_loop };

  // ---- Statements ----

  Jump execute(const Node& node) {
    const Heap::Level level(heap_);
    const std::vector<Node>& parts = node.children;
    line_ = node.line;
    switch (node.syntax) {
      case Syntax::print: print(to_text(heap_, evaluate(parts[0]))); break;
      case Syntax::set: assign(parts[0], evaluate(parts[1])); break;
      case Syntax::jump: return node.text == "break" ? Jump::out_of_loop : Jump::next_item;
      case Syntax::loop: return execute_loop(node);
      case Syntax::scope: return execute_in_scope(parts[0]);
      case Syntax::branch:
        for (size_t at = 0; at < parts.size(); at += 2) {
          if (evaluate(parts[at]).is_true()) return execute(parts[at + 1]);
        }
        break;
      default:
        for (const Node& statement : parts) {
          if (const Jump jump = execute(statement); jump != Jump::none) return jump;
        }
    }
    return Jump::none;
  }

  Jump execute_in_scope(const Node& node) {
    const Scopes::Inner scope(scopes_);
    return execute(node);
  }

  void print(const Text& text) {
    heap_.scan(text.size());
    const size_t first = out_.text.size();
    if (first + text.size() > room_bytes_) {
      // The old bytes and origins are held while they are copied.
      const size_t grown = first + text.size() + std::max(first / 2, kSpareOutputBytes);
      heap_.charge(uint64_t{3} * (grown - std::exchange(room_bytes_, grown)));
      out_.text.reserve(grown);
      out_.origins.reserve(grown);
    }
    out_.text += text.view();
    out_.origins.resize(out_.text.size());
    text.copy_origins(out_.origins.data() + first);
  }

  Text capture(const Node& block) {
    const size_t first = out_.text.size();
    execute(block);
    const Text text =
        Text::copy(heap_, std::string_view(out_.text).substr(first), out_.origins.data() + first);
    out_.text.resize(first);
    out_.origins.resize(first);
    return text;
  }

  void assign(const Node& target, const Value& value) {
    heap_.spend(1);
    if (target.syntax == Syntax::variable) return scopes_.set(target.text, value);
    if (target.syntax == Syntax::attribute) {
      const Value space = evaluate(target.children[0]);
      if (!space.is(Kind::space)) space.refuse_type("a namespace");
      return space.dict().set(heap_, target.text, value);
    }
    const List items = items_of(heap_, value);
    if (items.size() != target.children.size())
      refuse("it unpacks {} values into {} names", items.size(), target.children.size());
    for (size_t at = 0; at < items.size(); ++at) assign(target.children[at], items[at]);
  }

  // ---- Loops ----

  Jump execute_loop(const Node& node) {
    const std::vector<Node>& parts = node.children;
    const bool takes_all = parts[2].syntax == Syntax::constant && parts[2].value.is_true();
    const List sequence = items_of(heap_, evaluate(parts[1]));
    const Node* guard = takes_all ? find_flag_guard(node) : nullptr;
    Loop& loop = *heap_.make(Loop{&node, scopes_.current()});
    (takes_all ? loop.items : loop.untested) = sequence;
    for (; count_items(loop, loop.index + 1) > loop.index; ++loop.index) {
      const Scopes::Inner scope(scopes_);
      assign(parts[0], loop.items[loop.index]);
      scopes_.set("loop", Value(&loop));
      if ((guard != nullptr && stays_idle(*guard)) || execute(parts[3]) == Jump::out_of_loop) break;
    }
    return loop.items.empty() ? execute_in_scope(parts[4]) : Jump::none;
  }

  // If one pass does nothing, the flag cannot change, and so all the rest would do nothing too.
  bool stays_idle(const Node& guard) {
    const std::vector<Node>& parts = guard.children;
    return evaluate(parts[0]).is_true() ? parts[1].children.empty() : parts.size() == 2;
  }

  // It counts no further than `wanted` needs.
  size_t count_items(Loop& loop, size_t wanted = SIZE_MAX) {
    while (loop.items.size() < wanted && !loop.untested.empty()) {
      const Value item = loop.untested[0];
      loop.untested = loop.untested.slice(1, 1, loop.untested.size() - 1);
      const Scopes::Inner scope(scopes_, loop.scope);
      assign(loop.node->children[0], item);
      if (evaluate(loop.node->children[2]).is_true()) loop.items.push(heap_, item);
    }
    return loop.items.size();
  }

  Value loop_attribute(Loop& loop, std::string_view name) {
    static constexpr Builtin kCycle = {"cycle", cycle};
    const size_t at = loop.index;
    const auto has_next = [&] { return count_items(loop, at + 2) > at + 1; };
    if (name == "index0") return Value::count(at);
    if (name == "index") return Value::count(at + 1);
    if (name == "first") return Value(at == 0);
    if (name == "last") return Value(!has_next());
    if (name == "length") return Value::count(count_items(loop));
    if (name == "revindex") return Value::count(count_items(loop) - at);
    if (name == "revindex0") return Value::count(count_items(loop) - at - 1);
    if (name == "previtem" && at > 0) return loop.items[at - 1];
    if (name == "nextitem" && has_next()) return loop.items[at + 1];
    if (name == "cycle") return Value(heap_.make(Function{&kCycle, Value(&loop)}));
    return Value::undefined(name);
  }

  // ---- Expressions ----

  Value evaluate(const Node& node) {
    const Heap::Level level(heap_);
    const std::vector<Node>& parts = node.children;
    switch (node.syntax) {
      case Syntax::constant: return node.value;
      case Syntax::string: return Text(node.text, Origin::source);
      case Syntax::variable: return look_up(node.text);
      case Syntax::list:
      case Syntax::tuple: return evaluate_list(node);
      case Syntax::dict: return evaluate_dict(parts);
      case Syntax::macro: return make_macro(node);
      case Syntax::capture: {
        const Scopes::Inner scope(scopes_);
        return capture(parts[0]);
      }
      case Syntax::choice: return evaluate(parts[evaluate(parts[0]).is_true() ? 1 : 2]);
      case Syntax::logic: return evaluate_logic(node);
      case Syntax::chain: return Value(holds(parts));
      case Syntax::call:
      case Syntax::filter:
      case Syntax::test: return evaluate_call(node);
      default: return evaluate_operation(node);
    }
  }

  Value look_up(std::string_view name) {
    if (const Value* value = scopes_.find(name)) return *value;
    if (const Value* value = variables_.find(heap_, name)) return *value;
    const Builtin* global = find_global(name);
    return global != nullptr ? Value(heap_.make(Function{global})) : Value::undefined(name);
  }

  Value make_macro(const Node& node) {
    return Value(heap_.make(Function{.macro = &node, .scope = scopes_.current()}));
  }

  Value evaluate_list(const Node& node) {
    List list(node.syntax == Syntax::tuple ? List::Flavour::tuple : List::Flavour::list);
    list.reserve(heap_, node.children.size());
    for (const Node& item : node.children) list.push(heap_, evaluate(item));
    return list;
  }

  Value evaluate_dict(const std::vector<Node>& parts) {
    Dict* dict = Dict::make(heap_, parts.size() / 2);
    for (size_t at = 0; at < parts.size(); at += 2) {
      const Value key = evaluate(parts[at]);
      dict->set(heap_, key, evaluate(parts[at + 1]));
    }
    return Value(dict);
  }

  Value evaluate_logic(const Node& node) {
    const Value left = evaluate(node.children[0]);
    if (node.text == "not") return Value(!left.is_true());
    return left.is_true() == (node.text == "or") ? left : evaluate(node.children[1]);
  }

  bool holds(const std::vector<Node>& chain) {
    Value left = evaluate(chain[0]);
    for (const Node& link : std::span(chain).subspan(1)) {
      const Value right = evaluate(link.children[0]);
      if (!operate(heap_, link.text, std::exchange(left, right), right).is_true()) return false;
    }
    return true;
  }

  Value evaluate_operation(const Node& node) {
    std::array<Value, 4> operands;
    for (size_t at = 0; at < node.children.size(); ++at) operands[at] = evaluate(node.children[at]);
    const auto& [subject, second, third, fourth] = operands;
    switch (node.syntax) {
      case Syntax::attribute:
        if (subject.is(Kind::loop)) return loop_attribute(subject.loop(), node.text);
        return attribute_of(heap_, subject, node.text);
      case Syntax::index: return item_of(heap_, subject, second);
      case Syntax::slice: return slice_of(heap_, subject, second, third, fourth);
      default: return operate(heap_, node.text, subject, second);
    }
  }

  // ---- Calls ----

  struct Given {
    std::vector<Value> listed;
    std::vector<Arguments::Named> named;
  };

  void add_argument(const Node& node, Given& given) {
    if (node.syntax != Syntax::keyword) return given.listed.push_back(evaluate(node));
    const Value value = evaluate(node.children[0]);
    if (node.text == "*") {
      const List items = items_of(heap_, value);
      heap_.charge(items.size() * sizeof(Value));
      for (const Value item : items) given.listed.push_back(item);
    } else if (node.text == "**") {
      heap_.charge(value.dict().entries().size_bytes());
      for (const auto& [key, item] : value.dict().entries())
        given.named.push_back({key.text(), item});
    } else {
      given.named.push_back({Text(node.text, Origin::source), value});
    }
  }

  Value evaluate_call(const Node& node) {
    const Value subject = evaluate(node.children[0]);
    Given given;
    for (const Node& argument : std::span(node.children).subspan(1)) add_argument(argument, given);
    const Arguments arguments = {given.listed, given.named};
    if (node.syntax == Syntax::filter) return apply_filter(node.text, {heap_, subject, arguments});
    if (node.syntax == Syntax::test)
      return Value(apply_test(node.text, {heap_, subject, arguments}));
    const Function& function = subject.function();
    if (function.builtin != nullptr)
      return function.builtin->run({heap_, function.subject, arguments});
    return call_macro(function, arguments);
  }

  Value call_macro(const Function& function, const Arguments& arguments) {
    const std::vector<Node>& parameters = function.macro->children[0].children;
    if (arguments.listed.size() > parameters.size()) refuse("it gives a macro too many arguments");
    const Scopes::Inner scope(scopes_, function.scope);
    if (const Value* caller = arguments.find(heap_, SIZE_MAX, "caller"))
      scopes_.set("caller", *caller);
    for (size_t at = 0; at < parameters.size(); ++at) {
      heap_.spend(1);
      const Node& parameter = parameters[at];
      const Value* given = arguments.find(heap_, at, parameter.text);
      scopes_.set(parameter.text, given != nullptr             ? *given
                                  : parameter.children.empty() ? Value::undefined(parameter.text)
                                                               : evaluate(parameter.children[0]));
    }
    return capture(function.macro->children[1]);
  }

  Heap& heap_;
  const Dict& variables_;
  Scopes scopes_;
  Rendering out_;
  size_t room_bytes_ = 0;  // Of the output, which the heap has been charged for.
  uint32_t line_ = 1;
};

}  // namespace

Rendering render(Heap& heap, const Node& root, const Dict& variables) {
  return Renderer(heap, variables).run(root);
}

}  // namespace thimble::jinja
