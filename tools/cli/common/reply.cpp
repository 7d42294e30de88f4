#include "tools/cli/common/reply.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "tools/cli/common/cache_report.h"
#include "tools/host/console.h"
#include "tools/host/interrupt.h"
#include "tools/host/size.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

// In the order of thimble_finish. With -n 0, the length is what ends the reply.
constexpr std::array kFinishNames = {"length", "stop_token", "stop_string",
                                     "length", "cancelled",  "tool_calls"};

double prefill_tokens_per_second(const Reply& reply) {
  return per_second(reply.computed_tokens, reply.prefill_seconds);
}

double decode_tokens_per_second(const Reply& reply) {
  return per_second(reply.decoded_tokens(), reply.decode_seconds);
}

class ReplyPrinter {
 public:
  void add(const chat::ReplyDelta& pieces) {
    if (!pieces.reasoning.empty()) {
      const std::string text = printable(pieces.reasoning, "\n\t");
      write_all(STDERR_FILENO, dims_ ? "\x1b[2m" + text + "\x1b[0m" : text);
      reasoning_open_ = true;
    }
    if (pieces.answer.empty()) return;
    end_reasoning();
    print(terminal_ ? printable(pieces.answer, "\n\t") : pieces.answer);
    line_open_ = !pieces.answer.ends_with('\n');
  }

  void finish(std::span<const chat::ToolCall> calls) {
    end_reasoning();
    if (line_open_) print("\n");
    for (const chat::ToolCall& call : calls) {
      // As text, since a parser might round a number. Only white space can break a line in JSON.
      std::string line =
          fmt::format(R"({{"name": {}, "arguments": {}}})", to_text(call.name), call.arguments);
      std::ranges::replace_if(
          line, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
      print((terminal_ ? printable(line, "\t") : line) + '\n');
    }
  }

 private:
  void end_reasoning() {
    if (std::exchange(reasoning_open_, false)) write_all(STDERR_FILENO, "\n\n");
  }

  bool terminal_ = isatty(STDOUT_FILENO) != 0;
  bool dims_ = isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  bool reasoning_open_ = false;
  bool line_open_ = false;
};

}  // namespace

Reply take_reply(Model& model, const thimble_sampling& sampling, bool keep_text,
                 chat::ReplySplitter splitter, const std::function<bool()>& prompt_unread) {
  api::Session& session = model.session();
  if (sampling.max_tokens > 0) check(session.generate(sampling));
  const thimble_session_stats before = model.session_stats();
  Reply reply{.seed = sampling.seed};
  chat::ReplyAssembler assembler(std::move(splitter));
  ReplyPrinter printer;
  thimble_event event;
  do {
    if (interrupted()) session.cancel();
    const Stopwatch step;
    check(session.step(event));
    (reply.token_count == 0 ? reply.prefill_seconds : reply.decode_seconds) += step.seconds();
    reply.evicted_slots += event.evicted_slots;
    if (reply.token_count == 0) {
      reply.prefill_evicted_slots = reply.evicted_slots;
      reply.computed_tokens = model.session_stats().computed_tokens - before.computed_tokens;
    }
    // Ctrl-C cut the prompt short, so what this step may have made of it is no answer.
    if (prompt_unread && prompt_unread() && interrupted()) {
      event.finish = THIMBLE_FINISH_CANCELLED;
      continue;
    }

    const chat::ReplyDelta pieces = assembler.push(event);
    if (event.token != THIMBLE_NO_TOKEN) ++reply.token_count;
    if (keep_text) {
      reply.text += pieces.answer;
      reply.reasoning += pieces.reasoning;
      if (event.token != THIMBLE_NO_TOKEN) reply.tokens.emplace_back(event.token);
    } else {
      printer.add(pieces);
    }
  } while (event.state != THIMBLE_STATE_IDLE);
  std::ranges::copy_if(assembler.calls(), std::back_inserter(reply.calls), &chat::ToolCall::whole);
  reply.call_was_cut = reply.calls.size() < assembler.calls().size();
  if (!keep_text) printer.finish(reply.calls);

  const thimble_session_stats after = model.session_stats();
  reply.prompt_tokens = after.position - (after.generated_tokens - before.generated_tokens);
  reply.drafts = DraftCounts::between(before, after);
  reply.finish = event.finish;
  return reply;
}

const char* finish_name(const Reply& reply) { return kFinishNames.at(reply.finish); }

bool is_cut_json(const Model& model, const Reply& reply) {
  return (model.has_schema() || reply.call_was_cut) && reply.finish == THIMBLE_FINISH_LENGTH;
}

Failure cut_json() {
  return {Exit::over_budget, "a reply met the token limit, so its JSON is incomplete; raise -n"};
}

void print_reply_json(const Model& model, const Reply& reply) {
  Json report = {{"text", reply.text},
                 {"tokens", reply.tokens},
                 {"finish", finish_name(reply)},
                 {"seed", reply.seed},
                 {"prompt_tokens", reply.prompt_tokens},
                 {"reused_tokens", reply.reused_tokens},
                 {"computed_tokens", reply.computed_tokens},
                 {"evicted_slots", model.cache_stats().evicted_slots},
                 {"arena_bytes", model.arena_bytes()},
                 {"peak_resident_bytes", peak_resident_bytes()},
                 {"prefill_tokens_per_s", prefill_tokens_per_second(reply)},
                 {"decode_tokens_per_s", decode_tokens_per_second(reply)}};
  if (!reply.reasoning.empty()) report["reasoning_content"] = reply.reasoning;
  if (reply.had_tools) report["tool_calls"] = Json::array();
  for (const chat::ToolCall& call : reply.calls) report["tool_calls"].push_back(to_json(call));
  reply.drafts.add_to(report);
  report["cache"] = cache_json(model);
  print_json(report);
}

void note_summary(const Model& model, const Reply& reply) {
  std::string summary = fmt::format("prompt {} tokens", reply.prompt_tokens);
  if (reply.reused_tokens > 0) summary += fmt::format(", {} reused, the rest", reply.reused_tokens);
  summary += fmt::format(" at {:.0f} tokens/s | reply {}", prefill_tokens_per_second(reply),
                         reply.token_count);
  if (reply.token_count > 1) {
    summary += fmt::format(" at {:.0f} tokens/s", decode_tokens_per_second(reply));
  }
  if (reply.finish == THIMBLE_FINISH_LENGTH) summary += ", cut at -n";
  if (reply.finish == THIMBLE_FINISH_CANCELLED) summary += ", cancelled";
  summary += reply.drafts.clause();
  summary += fmt::format(" | arena {}, peak resident {}", format_size(model.arena_bytes()),
                         format_size(peak_resident_bytes()));
  if (const uint64_t evicted = model.cache_stats().evicted_slots) {
    summary += fmt::format(" | {} cache slots evicted", evicted);
  }
  note(summary);
}

}  // namespace thimble::host::cli
