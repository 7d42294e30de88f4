#include "runtime/sampling/regex/program.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/sampling/regex/atom.h"

namespace thimble::regex {
namespace {

using Op = Instruction::Op;

constexpr uint32_t kMaxInstructions = 4096;
constexpr uint32_t kMaxParts = 32;
constexpr uint32_t kMaxOpenGroups = 32;
constexpr uint32_t kUnbounded = UINT32_MAX;
constexpr uint16_t kNewlineAtom = 0;

struct Repeat {
  uint32_t least = 1;
  uint32_t most = 1;
};

class Parser {
 public:
  Parser(Workspace& workspace, const uint32_t* text, uint32_t first, Program& program)
      : workspace_(workspace),
        text_(text),
        at_(text + first),
        program_(program),
        code_(program.code) {}

  // A lookahead at the very start is one more expression for the text to match.
  void read_expression(bool negated) {
    bool anchored = false;
    if (const uint32_t* start = at_; !negated && take("^(?") && (*at_ == '=' || *at_ == '!')) {
      anchored = true;
      do {
        read_part(*at_++ == '!', anchored);
        if (!take(")")) workspace_.fail(Fault::syntax);
        start = at_;
      } while (workspace_.ok() && take("(?") && (*at_ == '=' || *at_ == '!'));
      at_ = start;
    } else {
      at_ = start;
    }
    read_part(negated, anchored);
    if (*at_ < kEndOfExpression) workspace_.fail(Fault::syntax);
  }

 private:
  struct Group {
    uint16_t start;
    uint16_t alternative;
  };

  bool take(std::string_view marks) {
    for (size_t i = 0; i < marks.size(); ++i) {
      if (at_[i] != static_cast<uint8_t>(marks[i])) return false;
    }
    at_ += marks.size();
    return true;
  }

  uint16_t here() const { return static_cast<uint16_t>(code_.size()); }

  void insert(uint32_t index, Op op, int offset = 0, uint16_t atom = Instruction::kAnyCharacter) {
    if (here() == kMaxInstructions) workspace_.fail(Fault::too_complex);
    code_.insert(index, {.op = op,
                         .part = static_cast<uint8_t>(program_.parts),
                         .offset = static_cast<int16_t>(offset),
                         .atom = atom});
  }
  void emit(Op op, int offset = 0, uint16_t atom = Instruction::kAnyCharacter) {
    insert(here(), op, offset, atom);
  }

  // Up to the expression's end, or a bracket that it did not open.
  void read_part(bool negated, bool anchored) {
    if (program_.parts == kMaxParts) return workspace_.fail(Fault::too_complex);
    negated_ = negated;
    emit(Op::entry);
    std::array<Group, kMaxOpenGroups> groups;
    groups[0] = {here(), here()};
    part_start_ = here();
    uint32_t depth = 0;
    while (workspace_.ok() && *at_ < kEndOfExpression && (depth > 0 || *at_ != ')')) {
      if (take("|")) {
        insert(groups[depth].alternative, Op::fork, here() + 2 - groups[depth].alternative);
        emit(Op::leave);
        groups[depth].alternative = here();
      } else if (take("(")) {
        if (++depth == kMaxOpenGroups) return workspace_.fail(Fault::too_complex);
        skip_group_name();
        groups[depth] = {here(), here()};
      } else if (take(")")) {
        close(groups[depth]);
        repeat(groups[depth--].start, read_repeat());
      } else if (!read_anchor()) {
        read_atom(depth == 0);
      }
    }
    if (depth > 0) workspace_.fail(Fault::syntax);
    close(groups[0]);
    emit(Op::match);
    // An expression is searched for, so any text may come before it.
    if (workspace_.ok() && !anchored && code_[part_start_].op != Op::at_start) {
      insert(part_start_, Op::jump, -2);
      insert(part_start_, Op::character);
      insert(part_start_, Op::fork, 3);
    }
    program_.negated_parts |= (negated ? 1U : 0U) << program_.parts++;
  }

  void skip_group_name() {
    if (take("?:") || *at_ != '?') return;
    if ((!take("?<") && !take("?P<")) || *at_ == '=' || *at_ == '!')
      return workspace_.fail(Fault::syntax);
    while (*at_ < kEndOfExpression && !take(">")) ++at_;
  }

  void close(Group group) {
    workspace_.count_steps(here() - group.start);
    for (uint32_t index = group.start; index < here(); ++index) {
      if (code_[index].op != Op::leave) continue;
      code_[index].op = Op::jump;
      code_[index].offset = static_cast<int16_t>(here() - index);
    }
  }

  bool read_anchor() {
    if (take("^") || take("\\A")) {
      emit(Op::at_start);
      return true;
    }
    if (!take("$") && !take("\\z") && !take("\\Z")) return false;
    // Python's also matches before a last newline.
    if (negated_) {
      emit(Op::fork, 2);
      emit(Op::character, 0, kNewlineAtom);
    }
    emit(Op::at_end);
    return true;
  }

  void read_atom(bool outermost) {
    const uint32_t* atom = at_;
    read_repeat();
    const uint32_t* end = at_ == atom ? skip_atom(atom) : nullptr;
    if (end == nullptr) return workspace_.fail(Fault::syntax);
    at_ = end;
    emit(Op::character, 0, static_cast<uint16_t>(atom - text_));
    if (!workspace_.ok()) return;
    Repeat times = read_repeat();
    const bool whole_text = outermost && here() == part_start_ + 2 &&
                            code_[part_start_].op == Op::at_start && *at_ == '$' &&
                            at_[1] >= kEndOfExpression;
    if (whole_text && !negated_) {
      program_.least_characters = std::max(program_.least_characters, times.least);
      program_.most_characters = std::min(program_.most_characters, times.most);
      times = {0, kUnbounded};
    }
    repeat(here() - 1U, times);
  }

  bool read_count(uint32_t& count) {
    constexpr uint32_t kHuge = 100'000'000;
    const uint32_t* start = at_;
    for (count = 0; *at_ >= '0' && *at_ <= '9'; ++at_)
      count = std::min(count * 10 + (*at_ - '0'), kHuge);
    if (count == kHuge) workspace_.fail(Fault::too_complex);
    return at_ != start;
  }

  Repeat read_repeat() {
    const uint32_t* start = at_;
    Repeat times;
    if (take("*")) {
      times = {0, kUnbounded};
    } else if (take("+")) {
      times = {1, kUnbounded};
    } else if (take("?")) {
      times = {0, 1};
    } else if (take("{,")) {
      workspace_.fail(Fault::syntax);  // It is a count in Python, and text in ECMA-262.
    } else if (take("{") && read_count(times.least)) {
      times.most = times.least;
      if (take(",") && !read_count(times.most)) times.most = kUnbounded;
      if (!take("}")) at_ = start;
    } else {
      at_ = start;
    }
    if (at_ == start) return {};
    if (times.most < times.least) workspace_.fail(Fault::syntax);
    take("?");  // Laziness changes which match is found, not whether there is one.
    return times;
  }

  // The code from `start` on.
  void repeat(uint32_t start, Repeat times) {
    const int length = static_cast<int>(here() - start);
    if (times.most == 0 || length == 0) return code_.cut(start);
    const uint32_t first = start;
    if (times.least == 0) insert(start++, Op::fork);
    const uint32_t copies = times.most == kUnbounded ? times.least : times.most;
    for (uint32_t copy = 1; copy < copies && workspace_.ok(); ++copy) {
      if (copy >= times.least) emit(Op::fork);
      for (int i = 0; i < length && workspace_.ok(); ++i) {
        const Instruction original = code_[start + i];
        emit(original.op, original.offset, original.atom);
      }
    }
    if (times.most == kUnbounded) emit(Op::fork, -length);
    // Each copy that may be left out skips all the rest, which keeps the sets of states small.
    workspace_.count_steps(here() - first);
    for (uint32_t index = first; index < here(); ++index) {
      if (code_[index].op == Op::fork && code_[index].offset == 0)
        code_[index].offset = static_cast<int16_t>(here() - index);
    }
  }

  Workspace& workspace_;
  const uint32_t* text_;
  const uint32_t* at_;
  Program& program_;
  Stack<Instruction>& code_;
  uint32_t part_start_ = 0;
  bool negated_ = false;
};

}  // namespace

void parse(Workspace& workspace, const uint32_t* text, uint32_t first, bool negated,
           Program& program) {
  Parser(workspace, text, first, program).read_expression(negated);
}

}  // namespace thimble::regex
