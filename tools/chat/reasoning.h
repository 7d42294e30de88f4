// Telling a model's reasoning from its answer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace thimble::host::chat {

struct ReasoningTags {
  std::string_view opening;
  std::string_view closing;
};

// Those that a template's source spells, or else <think> and </think>.
ReasoningTags find_reasoning_tags(std::string_view source);

// Splits a reply as it streams. Reasoning counts only at its start. The tags are dropped, and so is
// the white space around them.
class ReplySplitter {
 public:
  enum class Place : uint8_t { start, before_reasoning, reasoning, before_answer, answer };

  struct Pieces {
    std::string reasoning;
    std::string answer;
  };

  ReplySplitter() = default;  // All is answer.
  ReplySplitter(const ReasoningTags& tags, Place place) : tags_(tags), place_(place) {}

  // What may yet be a tag is held back, unless this is the last of the reply.
  Pieces push(std::string_view text, bool last);

 private:
  void read_start(bool last);
  void skip_space(Place next);
  std::string read_reasoning(bool last);

  ReasoningTags tags_;
  Place place_ = Place::answer;
  std::string held_;
};

}  // namespace thimble::host::chat
