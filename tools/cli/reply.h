// One reply, from the first step to its figures.
#pragma once

#include <string>
#include <vector>

#include "tools/cli/input.h"
#include "tools/cli/json.h"
#include "tools/cli/model.h"
#include "tools/cli/output.h"

namespace thimble::cli {

struct Reply {
  std::string text;  // These two are kept only if the reply was not streamed.
  std::vector<uint32_t> tokens;
  uint64_t token_count = 0;
  int32_t finish = THIMBLE_FINISH_NONE;
  uint64_t seed = 0;

  uint64_t prompt_tokens = 0;  // The whole stream before the reply.
  uint64_t reused_tokens = 0;
  uint64_t computed_tokens = 0;  // This and prefill_seconds run up to the reply's first token.
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

// Replies to the prompt that the session was given, until the end or Ctrl-C. The text streams to
// standard output unless it is to be kept. The input, if any, is what the prompt is read from.
Reply take_reply(Model& model, const thimble_sampling& sampling, bool keep_text,
                 Input* input = nullptr);

const char* finish_name(const Reply& reply);

void print_json(const Model& model, const Reply& reply);

inline void note_cut_json() {
  note("(Cut at the token limit, so the JSON is incomplete; raise -n.)");
}

// One line of speed and memory on standard error.
void note_summary(const Model& model, const Reply& reply);

}  // namespace thimble::cli
