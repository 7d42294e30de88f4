#include "tools/chat/reasoning.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/chat/jinja/string_functions.h"

namespace thimble::host::chat {
namespace {

constexpr auto kKnownTags = std::to_array<ReasoningTags>({
    {"<think>", "</think>"},
    {"<|channel>thought", "<channel|>"},  // Gemma 4
    {"[THINK]", "[/THINK]"},              // Mistral
    {"<seed:think>", "</seed:think>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},  // Cohere
});

constexpr size_t kMostHeldSpaceBytes = 256;

}  // namespace

ReasoningTags find_reasoning_tags(std::string_view source) {
  const auto* found = std::ranges::find_if(kKnownTags, [source](const ReasoningTags& tags) {
    return source.find(tags.closing) != source.npos;
  });
  return found != kKnownTags.end() ? *found : kKnownTags.front();
}

ReplySplitter::Pieces ReplySplitter::push(std::string_view text, bool last) {
  Pieces pieces;
  held_ += text;
  if (place_ == Place::start) read_start(last);
  if (place_ == Place::before_reasoning) skip_space(Place::reasoning);
  if (place_ == Place::reasoning) pieces.reasoning = read_reasoning(last);
  if (place_ == Place::before_answer) skip_space(Place::answer);
  if (place_ == Place::answer) pieces.answer = std::exchange(held_, {});
  return pieces;
}

void ReplySplitter::read_start(bool last) {
  const std::string_view first = jinja::without_leading_space(held_);
  if (first.starts_with(tags_.opening)) {
    held_.erase(0, held_.size() - first.size() + tags_.opening.size());
    place_ = Place::before_reasoning;
  } else if (last || !tags_.opening.starts_with(first) || held_.size() > kMostHeldSpaceBytes) {
    place_ = Place::answer;
  }
}

void ReplySplitter::skip_space(Place next) {
  held_.erase(0, held_.size() - jinja::without_leading_space(held_).size());
  if (!held_.empty()) place_ = next;
}

std::string ReplySplitter::read_reasoning(bool last) {
  const std::string_view held = held_;
  const size_t closing = held.find(tags_.closing);
  const bool closed = closing != held.npos;
  size_t end = closed ? closing : held.size();
  if (!closed && !last) {
    end -= std::min(end, tags_.closing.size());
    while (!tags_.closing.starts_with(held.substr(end))) ++end;
  }
  const std::string_view words = jinja::without_trailing_space(held.substr(0, end));
  std::string reasoning(end - words.size() > kMostHeldSpaceBytes ? held.substr(0, end) : words);
  held_.erase(0, closed ? closing + tags_.closing.size() : reasoning.size());
  if (closed) place_ = Place::before_answer;
  return reasoning;
}

}  // namespace thimble::host::chat
