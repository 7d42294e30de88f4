#include "runtime/sampling/regex/compiler.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/sampling/regex/atom.h"
#include "runtime/sampling/regex/dfa.h"
#include "runtime/sampling/regex/program.h"

namespace thimble::regex {
namespace {

constexpr uint32_t kMaxTextCharacters = 16384;
constexpr uint32_t kMaxStates = 2048;
constexpr uint32_t kMaxTransitions = 32768;

// Sorts characters into classes that no atom tells apart.
class Alphabet {
 public:
  Alphabet(Workspace& workspace, const uint32_t* text, const Program& program)
      : workspace_(workspace), text_(text), program_(program), runs_(workspace) {
    for (const Run run : {Run(0, 1), Run(kSurrogates, 0), Run(kSurrogatesEnd, 1)}) runs_.push(run);
    for_each_atom([this](const Instruction& instruction) { divide_by(instruction); });
    const Run* end = std::ranges::unique(runs_, {}, &Run::class_id).begin();
    runs_.cut(static_cast<uint32_t>(end - runs_.begin()));
    for_each_atom([this](Instruction& instruction) {
      for (const Run run : runs_) {
        if (matches(instruction, run)) instruction.classes |= uint64_t{1} << run.class_id();
      }
    });
  }

  const Stack<Run>& runs() const { return runs_; }
  uint32_t classes() const { return classes_; }

 private:
  // Visits each once, however often it was copied. Its copies then get its classes.
  template <class Visit>
  void for_each_atom(const Visit& visit) {
    const Stack<Instruction>& code = program_.code;
    for (uint32_t index = 0; index < code.size() && workspace_.ok(); ++index) {
      if (code[index].op != Instruction::Op::character || code[index].marked) continue;
      visit(code[index]);
      workspace_.count_steps(code.size() - index);
      for (Instruction& copy : code.from(index)) {
        if (copy.op != Instruction::Op::character || copy.atom != code[index].atom) continue;
        copy.marked = true;
        copy.classes = code[index].classes;
      }
    }
    for (Instruction& instruction : code) instruction.marked = false;
  }

  bool matches(const Instruction& instruction, Run run) {
    if (run.class_id() == 0 || !workspace_.ok()) return false;
    if (instruction.atom == Instruction::kAnyCharacter) return true;
    const uint32_t* atom = text_ + instruction.atom;
    workspace_.count_steps(4 * static_cast<size_t>(skip_atom(atom) - atom));
    return match_atom(atom, run.first()) >=
           (program_.is_negated(instruction) ? Match::maybe : Match::yes);
  }

  void divide_by(const Instruction& instruction) {
    if (instruction.atom == Instruction::kAnyCharacter) return;
    std::array<uint8_t, 2 * kMaxClasses> renamed{};
    classes_ = 1;
    for (uint32_t index = 0; index < runs_.size() && workspace_.ok(); ++index) {
      const Run run = runs_[index];
      if (run.class_id() == 0) continue;
      const uint32_t boundary = next_boundary(text_ + instruction.atom, run.first());
      if (boundary < (index + 1 < runs_.size() ? runs_[index + 1].first() : kUnicodeEnd))
        runs_.insert(index + 1, {boundary, run.class_id()});
      uint8_t& name = renamed[2 * run.class_id() + (matches(instruction, run) ? 1 : 0)];
      if (name == 0 && classes_ == kMaxClasses) return workspace_.fail(Fault::too_complex);
      if (name == 0) name = static_cast<uint8_t>(classes_++);
      runs_[index] = {run.first(), name};
    }
  }

  Workspace& workspace_;
  const uint32_t* text_;
  const Program& program_;
  Stack<Run> runs_;
  uint32_t classes_ = 2;
};

// The subset construction. A state's record is its set's size, the set, whether it accepts, and its
// row. The dead state has none.
class Subsets {
 public:
  Subsets(Workspace& workspace, const Program& program, uint32_t classes)
      : workspace_(workspace),
        program_(program),
        code_(program.code),
        classes_(classes),
        words_(workspace) {
    if (!words_.push(0)) return;
    for (uint32_t index = 0; index < code_.size(); ++index) {
      if (code_[index].op == Op::entry) visit(index);
    }
    close(1, /*at_start=*/true, /*at_end=*/false);
    keep_live(1);
    add_state(0);
    for (uint32_t record = 0; record < words_.size() && workspace_.ok(); record = after(record)) {
      for (uint32_t class_id = 1; class_id < classes_ && workspace_.ok(); ++class_id)
        words_[row_of(record) + class_id] = follow(record, class_id);
    }
  }

  uint32_t states() const { return states_; }

  // Appends each state's distance, and then each state's row.
  void write(Stack<uint16_t>& out) const {
    const uint32_t distances = out.size();
    out.push(kNoDistance);
    for (uint32_t record = 0; record < words_.size(); record = after(record))
      out.push(words_[row_of(record) - 1] != 0 ? 0 : kNoDistance);
    const uint32_t rows = out.size();
    for (uint32_t class_id = 0; class_id < classes_; ++class_id) out.push(kDeadState);
    for (uint32_t record = 0; record < words_.size(); record = after(record)) {
      for (const uint16_t next : words_.from(row_of(record)).first(classes_)) out.push(next);
    }
    for (bool fell = true; std::exchange(fell, false) && workspace_.ok();) {
      workspace_.count_steps(states_ * classes_);
      for (uint32_t state = states_; state-- > kStartState;) {
        for (const uint16_t next : out.from(rows + state * classes_).first(classes_)) {
          if (out[distances + next] + 1 >= out[distances + state]) continue;
          out[distances + state] = static_cast<uint16_t>(out[distances + next] + 1);
          fell = true;
        }
      }
    }
  }

 private:
  using Op = Instruction::Op;

  std::span<uint16_t> set_of(uint32_t record) const {
    return words_.from(record + 1).first(words_[record]);
  }
  uint32_t row_of(uint32_t record) const { return record + words_[record] + 2; }
  uint32_t after(uint32_t record) const { return row_of(record) + classes_; }

  void visit(uint32_t index) {
    if (!std::exchange(code_[index].marked, true)) words_.push(static_cast<uint16_t>(index));
  }

  // Adds all that the set from `first` on reaches without a character. Returns the matched parts.
  uint32_t close(uint32_t first, bool at_start, bool at_end) {
    uint32_t matched = 0;
    for (uint32_t at = first; at < words_.size(); ++at) {
      const uint32_t index = words_[at];
      const Op op = code_[index].op;
      if (op == Op::fork || op == Op::jump) visit(index + code_[index].offset);
      if (op == Op::entry || op == Op::fork || (op == Op::at_start && at_start) ||
          (op == Op::at_end && at_end))
        visit(index + 1);
      if (op == Op::match) matched |= 1U << code_[index].part;
    }
    for (const uint16_t index : words_.from(first)) code_[index].marked = false;
    workspace_.count_steps(4 * words_.from(first).size());
    return matched_ = matched;
  }

  uint32_t wanted_parts() const {
    return static_cast<uint32_t>((uint64_t{1} << program_.parts) - 1) & ~program_.negated_parts;
  }

  // Keeps what bears on the future, in order, so that like sets are equal. False if it has none.
  bool keep_live(uint32_t first) {
    uint32_t end = first;
    uint32_t live_parts = 0;
    for (const uint16_t index : words_.from(first)) {
      const Instruction& instruction = code_[index];
      const bool waits = instruction.op == Op::character || instruction.op == Op::at_end;
      if ((matched_ >> instruction.part & 1U) != 0 ? instruction.op != Op::match : !waits) continue;
      words_[end++] = index;
      live_parts |= 1U << instruction.part;
    }
    words_.cut(end);
    // A heap sorts them, since that takes no stack.
    std::ranges::make_heap(words_.from(first));
    std::ranges::sort_heap(words_.from(first));
    words_[first - 1] = static_cast<uint16_t>(end - first);
    return (wanted_parts() & ~live_parts) == 0 && (matched_ & program_.negated_parts) == 0;
  }

  // Completes the last record, which has its set.
  void add_state(uint32_t record) {
    ++states_;
    if (states_ > kMaxStates || states_ * classes_ > kMaxTransitions)
      workspace_.fail(Fault::too_complex);
    const uint32_t end = words_.size();
    for (const uint16_t index : set_of(record)) visit(index);
    const bool accepts = close(end, /*at_start=*/record == 0, /*at_end=*/true) == wanted_parts();
    words_.cut(end);
    words_.push(accepts ? 1 : 0);
    for (uint32_t class_id = 0; class_id < classes_; ++class_id) words_.push(kDeadState);
  }

  uint16_t follow(uint32_t from, uint32_t class_id) {
    const uint32_t record = words_.size();
    if (!words_.push(0)) return kDeadState;
    workspace_.count_steps(words_[from]);
    for (const uint16_t index : set_of(from)) {
      if (code_[index].op == Op::match) visit(index);  // Any text may follow it.
      if ((code_[index].classes >> class_id & 1U) != 0) visit(index + 1U);
    }
    close(record + 1, /*at_start=*/false, /*at_end=*/false);
    uint16_t state = kDeadState;
    if (keep_live(record + 1)) {
      // The start is never returned to, since only there does ^ match.
      state = kStartState + 1;
      uint32_t known = after(0);
      for (; known < record && !std::ranges::equal(set_of(known), set_of(record));
           known = after(known))
        ++state;
      workspace_.count_steps(state);
      if (known == record) {
        add_state(record);
        return state;
      }
    }
    words_.cut(record);
    return state;
  }

  Workspace& workspace_;
  const Program& program_;
  const Stack<Instruction>& code_;
  uint32_t classes_;
  Stack<uint16_t> words_;
  uint32_t states_ = 1;
  uint32_t matched_ = 0;  // By the set that was closed last.
};

}  // namespace

Compiler::Compiler(std::span<uint8_t> memory) : workspace_(memory), text_(workspace_) { add('\n'); }

void Compiler::add(uint32_t character) {
  if (text_.size() == kMaxTextCharacters) workspace_.fail(Fault::too_complex);
  text_.push(character);
}

void Compiler::add_quoted(uint32_t character) { add(character | kQuoted); }

void Compiler::end_expression(bool negated) { add(kEndOfExpression + (negated ? 1 : 0)); }

uint32_t Compiler::finish() {
  Program program(workspace_);
  for (uint32_t at = 1, first = 1, count = 0; at < text_.size() && workspace_.ok(); ++at) {
    if (text_[at] < kEndOfExpression) continue;
    parse(workspace_, text_.begin(), std::exchange(first, at + 1), text_[at] > kEndOfExpression,
          program);
    if (!workspace_.ok()) faulty_expression_ = count;
    ++count;
  }
  const Alphabet alphabet(workspace_, text_.begin(), program);
  const Subsets subsets(workspace_, program, alphabet.classes());
  if (!workspace_.ok()) return 0;
  Stack<uint16_t> tables(workspace_);
  subsets.write(tables);

  const size_t runs_bytes = alphabet.runs().size() * sizeof(Run);
  const size_t tables_bytes = tables.size() * sizeof(uint16_t);
  const auto bytes = static_cast<uint32_t>(sizeof(DfaHeader) + runs_bytes + tables_bytes);
  // Room for the header, which may be larger than the text and the program together.
  if (!workspace_.move_end(workspace_.aligned_end() + uint32_t{sizeof(DfaHeader)})) return 0;
  DfaHeader header{program.least_characters, program.most_characters, alphabet.runs().size(),
                   static_cast<uint16_t>(subsets.states()),
                   static_cast<uint16_t>(alphabet.classes())};
  for (const Run run : alphabet.runs()) {
    for (uint32_t character = run.first(); character < kAsciiEnd; ++character)
      header.ascii_classes[character] = static_cast<uint8_t>(run.class_id());
  }
  uint8_t* start = workspace_.start();
  std::memmove(start, alphabet.runs().begin(), runs_bytes);
  std::memmove(start + runs_bytes, tables.begin(), tables_bytes);
  std::memmove(start + sizeof header, start, runs_bytes + tables_bytes);
  new (start) DfaHeader(header);
  return bytes;
}

}  // namespace thimble::regex
