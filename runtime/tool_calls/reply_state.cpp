#include "runtime/tool_calls/reply_state.h"

#include <utility>

#include "format/prefix.h"

namespace thimble::tool_calls {
namespace {

// Enough for what follows a model's reasoning.
constexpr uint8_t kMostLeadingSpaces = 4;

constexpr uint32_t kNoTool = UINT32_MAX;

// The first tool from `first` on that may be called, and whose name goes on from `start` with
// `next`. A name is followed by a null.
uint32_t find_tool(const Toolset& toolset, uint32_t first, std::string_view start, char next) {
  for (uint32_t tool = first; tool < toolset.tools().size(); ++tool) {
    const std::string_view name = toolset.name_of(tool);
    if (name.size() >= start.size() && *(name.data() + start.size()) == next &&
        starts_with(name, start) && toolset.tools()[tool].is_allowed != 0)
      return tool;
  }
  return kNoTool;
}

// The tool whose whole name is the first bytes of this one's.
uint32_t named_tool(const Toolset& toolset, uint32_t first, uint32_t bytes) {
  return find_tool(toolset, first, head(toolset.name_of(first), bytes), '\0');
}

}  // namespace

void ReplyState::restart(const Toolset& toolset) {
  at_ = {};
  paths_.restart(toolset.response());
  at_.may_be_response = toolset.has_response_schema();
  if (toolset.must_call() || toolset.has_response_schema()) {
    at_.phase = toolset.may_call() ? Phase::lead : Phase::response;
  } else if (toolset.syntax().marker_leads) {
    at_.may_be_text = toolset.may_call();
    at_.phase = toolset.may_call() ? Phase::lead : Phase::only_text;
  }
}

// What a token may do is bounded, and so is what is held back, so that its output is.
void ReplyState::begin_token(ReplyOutput* output) {
  if (at_.may_be_text && at_.shared_bytes > kMaxSyntaxBytes) settle_on_call(output);
  at_.token_started_call = false;
  at_.token_json_bytes = 0;
}

void ReplyState::assign(const ReplyState& other) {
  at_ = other.at_;
  if (at_.phase == Phase::arguments || at_.may_be_response) paths_.assign(other.paths_);
}

void ReplyState::enter(Phase phase) {
  at_.phase = phase;
  at_.read = 0;
  if (phase == Phase::name) at_.tool = 0;
}

void ReplyState::end_marker(const Syntax& syntax) {
  enter(syntax.before_name.empty() ? Phase::name : Phase::before_name);
}

bool ReplyState::follow(const Rules& rules, const ReplyState& before, uint8_t byte) {
  const auto letter = static_cast<char>(byte);
  at_ = before.at_;
  if (at_.phase == Phase::arguments) return take_arguments(rules, before.paths_, letter);
  if (opens_arguments(rules.toolset, letter)) return start_call(rules, letter);
  if (at_.may_be_text) return take_call_or_text(rules, letter);
  if (at_.phase == Phase::lead && at_.read == 0 && is_space(letter)) {
    paths_.restart(rules.toolset.response());
    return ++at_.spaces <= kMostLeadingSpaces;
  }
  if (at_.may_be_response) return take_either(rules, before, letter);
  return is_free() ? take_text(rules, letter) : take_frame(rules.toolset, letter);
}

bool ReplyState::is_whole(const Rules& rules) const {
  if (at_.may_be_response) return paths_.is_whole(rules.toolset.grammar());
  return is_free() || (at_.phase == Phase::after_call && at_.may_close &&
                       at_.read >= rules.toolset.syntax().closing.size());
}

json_schema::PlainRoom ReplyState::plain_room(const Rules& rules) const {
  if (at_.phase == Phase::response) return paths_.plain_room(rules.toolset.grammar());
  if (at_.phase != Phase::arguments) return kNoPlainRoom;
  // It only looks ahead from paths_, which takes two buffers.
  JsonWriter json(rules.toolset.grammar(), paths_, rules.spares[1], rules.spares, nullptr);
  return at_.arguments.plain_room(rules.toolset.syntax(), json);
}

// ---- Before a call ----

bool ReplyState::take_text(const Rules& rules, char byte) {
  if (rules.output != nullptr) rules.output->add_text(byte);
  if (at_.phase == Phase::only_text) return true;
  const Syntax& syntax = rules.toolset.syntax();
  if (syntax.marker[at_.read] == byte) {
    if (++at_.read < syntax.marker.size()) return true;
    if (rules.output != nullptr) rules.output->retract_text(at_.read);
    end_marker(syntax);
    return rules.toolset.may_call();
  }
  if (at_.read > 0) {
    ShortText<kMaxSyntaxBytes> latest;
    latest.add(head(syntax.marker, at_.read));
    latest.add(byte);
    at_.read = static_cast<uint8_t>(overlap(latest.view(), syntax.marker));
  }
  return true;
}

// A marker that leads is also the start of ordinary JSON, so only the arguments settle it.
bool ReplyState::take_call_or_text(const Rules& rules, char byte) {
  if (rules.output != nullptr) rules.output->add_text(byte);
  if (at_.shared_bytes == 0 && is_space(byte)) return true;
  ++at_.shared_bytes;
  if (!take_frame(rules.toolset, byte)) at_ = {.phase = Phase::only_text};
  return true;
}

// The reply is the response's value, or still might be.
bool ReplyState::take_either(const Rules& rules, const ReplyState& before, char byte) {
  const bool responds =
      paths_.follow(rules.toolset.grammar(), before.paths_, static_cast<uint8_t>(byte));
  if (at_.phase == Phase::response || !take_frame(rules.toolset, byte)) {
    at_ = {.phase = Phase::response, .may_be_response = true};
    if (rules.output != nullptr) rules.output->add_text(byte);
    return responds;
  }
  if (responds && at_.shared_bytes < kMaxSharedBytes) {
    ++at_.shared_bytes;
    if (rules.output != nullptr) rules.output->add_text(byte);
    return true;
  }
  settle_on_call(rules.output);
  return true;
}

void ReplyState::settle_on_call(ReplyOutput* output) {
  if (output != nullptr) output->retract_text(at_.shared_bytes);
  at_.shared_bytes = 0;
  at_.may_be_response = at_.may_be_text = false;
}

// ---- Around the arguments ----

bool ReplyState::take_frame(const Toolset& toolset, char byte) {
  const Syntax& syntax = toolset.syntax();
  switch (at_.phase) {
    case Phase::lead:
      if (!has_at(syntax.marker, at_.read, byte)) return false;
      if (++at_.read == syntax.marker.size()) end_marker(syntax);
      return true;
    case Phase::before_name:
      if (!has_at(syntax.before_name, at_.read, byte)) return false;
      if (++at_.read == syntax.before_name.size()) enter(Phase::name);
      return true;
    case Phase::name: return take_name(toolset, byte);
    case Phase::after_name: return has_at(syntax.after_name, at_.read++, byte);
    default: return take_after_call(syntax, byte);
  }
}

bool ReplyState::take_name(const Toolset& toolset, char byte) {
  const bool goes_on = is_name_byte(byte);
  if (!goes_on && !has_at(toolset.syntax().after_name, 0, byte)) return false;
  const uint32_t tool = find_tool(toolset, at_.tool, head(toolset.name_of(at_.tool), at_.read),
                                  goes_on ? byte : '\0');
  at_.tool = static_cast<uint16_t>(tool);
  if (!goes_on) enter(Phase::after_name);
  ++at_.read;
  return tool != kNoTool;
}

bool ReplyState::take_after_call(const Syntax& syntax, char byte) {
  at_.may_go_on = at_.may_go_on && has_at(syntax.between, at_.read, byte);
  at_.may_close =
      at_.may_close && (at_.read < syntax.closing.size() ? syntax.closing[at_.read] == byte
                                                         : at_.may_go_on && is_space(byte));
  if (++at_.read == syntax.between.size() && at_.may_go_on) enter(Phase::name);
  return at_.may_go_on || at_.may_close;
}

// ---- Arguments ----

bool ReplyState::opens_arguments(const Toolset& toolset, char byte) const {
  const Syntax& syntax = toolset.syntax();
  if (byte != syntax.arguments_opening()) return false;
  if (at_.phase == Phase::after_name) return at_.read == syntax.after_name.size();
  return at_.phase == Phase::name && syntax.after_name.empty() &&
         named_tool(toolset, at_.tool, at_.read) != kNoTool;
}

bool ReplyState::start_call(const Rules& rules, char byte) {
  if (std::exchange(at_.token_started_call, true)) return false;
  if (at_.phase == Phase::name)
    at_.tool = static_cast<uint16_t>(named_tool(rules.toolset, at_.tool, at_.read));
  settle_on_call(rules.output);
  enter(Phase::arguments);
  at_.arguments = {};
  paths_.restart(rules.toolset.tools()[at_.tool].parameters);
  if (rules.output != nullptr)
    rules.output->start_call(at_.tool, rules.toolset.name_of(at_.tool).data());
  return take_arguments(rules, paths_, byte);
}

bool ReplyState::take_arguments(const Rules& rules, const json_schema::Paths& before, char byte) {
  JsonWriter json(rules.toolset.grammar(), before, paths_, rules.spares, rules.output);
  if (!at_.arguments.take(rules.toolset.syntax(), byte, json)) return false;
  json.commit();
  if (is_one_of(byte, "})>") && at_.arguments.are_over(json)) {
    enter(Phase::after_call);
    at_.may_go_on = at_.may_close = true;
    if (rules.output != nullptr) rules.output->end_call();
  }
  at_.token_json_bytes = static_cast<uint16_t>(at_.token_json_bytes + json.written_bytes());
  return at_.token_json_bytes <= kMaxTokenJsonBytes;
}

}  // namespace thimble::tool_calls
