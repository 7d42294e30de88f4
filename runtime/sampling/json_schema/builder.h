#pragma once

#include <algorithm>
#include <cstdint>
#include <new>
#include <span>

#include "arena/checked.h"
#include "runtime/sampling/json_schema/grammar.h"

namespace thimble::json_schema {

// A step looks at one byte of the text, or compares one node or member.
constexpr uint64_t kMaxCompileSteps = uint64_t{1} << 27U;

// Fills a grammar's memory. What does not fit is dropped, and status() says so from then on.
class Builder {
 public:
  explicit Builder(const Grammar& grammar) : grammar_(grammar) {}

  const Grammar& grammar() const { return grammar_; }
  uint32_t nodes() const { return nodes_; }
  uint32_t needed_bytes() const { return peak_bytes_; }
  bool ok() const { return !full_ && steps_ <= kMaxCompileSteps; }
  Status status() const {
    if (steps_ > kMaxCompileSteps) return {Code::limit, "the schema takes too long to compile"};
    return full_ ? Status{Code::limit, "the schema is too large for its buffer"} : Status{};
  }

  // With no index, searches are linear, and a contrived schema could hold up a server for seconds.
  void count_steps(size_t steps) { steps_ += steps; }

  NodeId add_node(Term key) {
    full_ = full_ || nodes_ == kMaxNodes;
    if (!claim(list_bytes_, nodes_ + 1)) return kRootNode;
    new (&grammar_[nodes_ - 1]) Node{.key = key};
    return static_cast<NodeId>(nodes_ - 1);
  }

  // Only the list that was started last can grow or shrink.
  template <class T>
  List<T> start_list() {
    claim(round_up(list_bytes_, Grammar::kAlignment), nodes_);
    return {full_ ? 0 : list_bytes_};
  }
  template <class T>
  void append(List<T>& list, const T& item) {
    if (!claim(list_bytes_ + uint32_t{sizeof(T)}, nodes_)) return;
    ++list.count;
    new (&grammar_[list].back()) T(item);
  }
  template <class T>
  void shrink(List<T>& list, size_t count) {
    list.count = static_cast<uint32_t>(count);
    claim(list.offset + list.count * uint32_t{sizeof(T)}, nodes_);
  }

  // It is empty if it does not fit.
  template <class T>
  List<T> make_list(uint32_t count) {
    List<T> list = start_list<T>();
    for (uint32_t i = 0; i < count && !full_; ++i) append(list, T{});
    return full_ ? List<T>{} : list;
  }
  template <class T>
  Ref<T> store(const T& item) {
    List<T> list = start_list<T>();
    append(list, item);
    return full_ ? Ref<T>{} : Ref<T>{list.offset};
  }

  // What follows the last list, for work that then says how much it used and how much it keeps.
  std::span<uint8_t> spare_memory() const {
    const size_t end =
        (grammar_.capacity_bytes() - nodes_ * sizeof(Node)) & ~size_t{Grammar::kAlignment - 1};
    return grammar_[List<uint8_t>{list_bytes_, static_cast<uint32_t>(end - list_bytes_)}];
  }
  void keep_spare_memory(uint32_t used_bytes, uint32_t kept_bytes) {
    const uint32_t start = list_bytes_;
    claim(round_up(start + used_bytes, Grammar::kAlignment), nodes_);
    claim(start + kept_bytes, nodes_);
  }
  void run_out() { full_ = true; }

  Ref<Pattern>& latest_pattern() { return latest_pattern_; }

  // Forgets all that was added since `earlier` was copied from this, but not what that took.
  void go_back_to(Builder earlier) {
    earlier.steps_ = steps_;
    earlier.peak_bytes_ = peak_bytes_;
    *this = earlier;
  }

  // Moves the nodes down, so that the first needed_bytes() are the grammar. That is now without the
  // room that only compiling took. Nothing may be added afterwards.
  void pack() {
    peak_bytes_ = round_up(list_bytes_ + nodes_ * uint32_t{sizeof(Node)}, Grammar::kAlignment);
    grammar_.move_nodes(nodes_, peak_bytes_);
  }

 private:
  bool claim(uint32_t list_bytes, uint32_t nodes) {
    const uint32_t bytes =
        round_up(list_bytes + nodes * uint32_t{sizeof(Node)}, Grammar::kAlignment);
    full_ = full_ || bytes > grammar_.capacity_bytes();
    if (full_) return false;
    list_bytes_ = list_bytes;
    nodes_ = nodes;
    peak_bytes_ = std::max(peak_bytes_, bytes);
    return true;
  }

  Grammar grammar_;
  uint32_t list_bytes_ = 0;
  uint32_t nodes_ = 0;
  uint32_t peak_bytes_ = 0;
  uint64_t steps_ = 0;
  Ref<Pattern> latest_pattern_;
  bool full_ = false;
};

}  // namespace thimble::json_schema
