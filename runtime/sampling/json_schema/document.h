// A schema that is being compiled: its text, its nodes, and why it was refused if it was.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/builder.h"
#include "runtime/sampling/json_schema/compiler.h"

namespace thimble::json_schema {

enum class Draft : uint8_t { v4, v6, v7, v2019, v2020 };

// The keywords that a lenient compilation has given up. Past a few, it gives up all of that name.
class Waivers {
 public:
  uint32_t count(Value keyword) const {
    uint32_t times = 0;
    for (uint32_t i = 0; i < count_; ++i) {
      if (keywords_[i].data() == keyword.data() ||
          (i >= kByPlace && same_strings(keywords_[i], keyword)))
        ++times;
    }
    return times;
  }
  bool add(Value keyword) {
    if (keyword.empty() || count_ == keywords_.size()) return false;
    keywords_[count_++] = keyword;
    return true;
  }

 private:
  static constexpr uint32_t kByPlace = 16;

  std::array<Value, 2 * kByPlace> keywords_{};
  uint32_t count_ = 0;
};

// It keeps the first refusal, so callers need only stop their loops once it is not ok.
class Document {
 public:
  Document(Value root, const Options& options, const Waivers& waivers, Builder& builder);

  Value root() const { return root_; }
  Draft draft() const { return draft_; }
  const Options& options() const { return options_; }
  const Waivers& waivers() const { return waivers_; }
  Builder& builder() const { return builder_; }
  const Grammar& grammar() const { return builder_.grammar(); }
  NodeId first_node() const { return first_node_; }

  bool ok() const { return status_.ok() && builder_.ok(); }
  Status status() const { return status_.ok() ? builder_.status() : status_; }
  Value fault() const { return fault_; }
  Value keyword_at_fault() const { return keyword_at_fault_; }

  // `value` starts the value of the keyword that is to blame, or is null. That keyword is also the
  // fault, unless one is given.
  void refuse(Code code, const char* reason, const char* value, Value fault = {});
  void refuse_limit(const char* reason, const char* value, uint32_t needed, uint32_t limit);

  uint32_t place_of(const char* at) const { return static_cast<uint32_t>(at - root_.data()); }
  Term term(Kind kind, Value value, uint32_t detail = 0) const {
    return {kind, place_of(value.data()), static_cast<uint32_t>(value.size()), detail};
  }
  // It counts as work, since it is about to be read.
  Value read(Term term) const {
    builder_.count_steps(term.bytes() + 1);
    return {root_.data() + term.offset(), term.bytes()};
  }

  // What a `$ref` names, or nothing if it is refused.
  Value resolve(Value reference);

  // The node for the values that satisfy all the terms. A new one is compiled later.
  NodeId node_for(std::span<const Term> terms);
  std::span<const Term> terms_of(const Node& node) const;

 private:
  Value id_of(Value subschema) const;
  Value resource_around(Value reference);
  template <class Test>
  Value find_subschema(Value within, const Test& test);

  Value root_;
  const Options& options_;
  const Waivers& waivers_;
  Builder& builder_;
  NodeId first_node_;
  Draft draft_ = Draft::v2020;
  bool may_have_inner_ids_ = false;
  Status status_;
  Value fault_;
  Value keyword_at_fault_;
};

}  // namespace thimble::json_schema
