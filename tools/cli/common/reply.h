// One reply, from the first step to its statistics.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/chat/reply_assembler.h"
#include "tools/host/failure.h"
#include "tools/host/model/draft_counts.h"
#include "tools/host/model/model.h"

namespace thimble::host::cli {

struct Reply {
  std::string text;  // These three are kept only if the reply was not streamed.
  std::string reasoning;
  std::vector<uint32_t> tokens;
  std::vector<chat::ToolCall> calls;  // Only whole ones.
  bool had_tools = false;
  bool call_was_cut = false;
  uint64_t token_count = 0;
  int32_t finish = THIMBLE_FINISH_NONE;
  uint64_t seed = 0;

  uint64_t prompt_tokens = 0;  // The whole stream before the reply.
  uint64_t reused_tokens = 0;
  uint64_t evicted_slots = 0;  // By the prompt and the reply.
  // These three run up to the reply's first token.
  uint64_t computed_tokens = 0;
  uint64_t prefill_evicted_slots = 0;
  double prefill_seconds = 0;

  // Of all later steps together, since one that hands out an accepted draft takes almost no time.
  double decode_seconds = 0;
  DraftCounts drafts;

  uint64_t decoded_tokens() const { return token_count > 0 ? token_count - 1 : 0; }
};

// Replies to the prompt that the session was given, until the end or Ctrl-C. Unless the text is to
// be kept, the answer streams to standard output and any reasoning to standard error. Each
// whole call follows the answer, as a line of JSON.
// `prompt_unread` is asked after each step whether some of a streamed prompt is still to come, and
// throws if reading that has failed.
Reply take_reply(Model& model, const thimble_sampling& sampling, bool keep_text,
                 chat::ReplySplitter splitter = {},
                 const std::function<bool()>& prompt_unread = {});

const char* finish_name(const Reply& reply);

void print_reply_json(const Model& model, const Reply& reply);

// Half a value or half a call is no use to the program that asked for it, so the status says so.
bool is_cut_json(const Model& model, const Reply& reply);
Failure cut_json();

// One line of speed and memory on standard error.
void note_summary(const Model& model, const Reply& reply);

}  // namespace thimble::host::cli
