#include "tools/chat/reasoning.h"

#include <doctest/doctest.h>

namespace thimble::testing {
namespace {

using host::chat::ReplySplitter;
using Place = ReplySplitter::Place;

// As "reasoning|answer", which must not depend on how the reply is cut.
void check_splits(std::string_view reply, std::string_view expected, Place place = Place::start,
                  std::string_view source = "") {
  for (const size_t piece_bytes : {size_t{1}, size_t{3}, reply.size()}) {
    ReplySplitter splitter(host::chat::find_reasoning_tags(source), place);
    std::string reasoning;
    std::string answer;
    for (size_t at = 0; at < reply.size(); at += piece_bytes) {
      const auto pieces =
          splitter.push(reply.substr(at, piece_bytes), at + piece_bytes >= reply.size());
      reasoning += pieces.reasoning;
      answer += pieces.answer;
    }
    CHECK(reasoning.append("|").append(answer) == expected);
  }
}

TEST_CASE("reasoning is split from the answer, without its tags") {
  check_splits("\n<think>\na < b </t \n</think>\n\nSo </think> ", "a < b </t|So </think> ");
  check_splits("<think>\n\n</think>\n\nHi", "|Hi");
  check_splits("\nHm.</think>Hi", "Hm.|Hi", Place::before_reasoning);
  check_splits(" more</think>Hi", " more|Hi", Place::reasoning);
  check_splits("<|channel>thought\nHm<channel|>Hi", "Hm|Hi", Place::start, "{{ '<channel|>' }}");
}

TEST_CASE("a reply that does not start with reasoning is left as it is") {
  check_splits(" \n<b>Hi <think>a</think>", "| \n<b>Hi <think>a</think>");
  check_splits(" <thi", "| <thi");
}

TEST_CASE("a reply that is cut in its reasoning has no answer") {
  check_splits("<think>Hm </thi", "Hm </thi|");
  check_splits("<think>Hm \n", "Hm|");
}

TEST_CASE("endless white space is not held back") {
  for (const Place place : {Place::start, Place::reasoning}) {
    const auto pieces = ReplySplitter(host::chat::find_reasoning_tags(""), place)
                            .push(std::string(999, ' '), false);
    CHECK(pieces.reasoning.size() + pieces.answer.size() == 999);
  }
}

}  // namespace
}  // namespace thimble::testing
