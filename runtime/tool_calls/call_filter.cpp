#include "runtime/tool_calls/call_filter.h"

#include <algorithm>
#include <new>

#include "runtime/sampling/json_schema/memory.h"
#include "runtime/sampling/reply_stream.h"

namespace thimble::tool_calls {
namespace {

using Phase = ReplyState::Phase;
using sampling::kMaskedLogit;

// What is held back here reaches the ReplyStream at once, which has room for this much beside a
// token. A response schema allows no stop string.
constexpr uint32_t kMaxStopBytes = 128;
static_assert(kMaxStopBytes + kMaxHeldTextBytes <= sampling::ReplyStream::kMaxStopStringBytes &&
              kMaxSharedBytes <= sampling::ReplyStream::kMaxStopStringBytes);

static_assert(sizeof(CallFilter) <= CallFilter::kChargedBytes &&
              alignof(CallFilter) <= json_schema::Grammar::kAlignment);
static_assert(sizeof(CallFilter::Walk::Scratch) <= json_schema::kScratchBytes);

}  // namespace

CallFilter::CallFilter(const Toolset& toolset, const schema::Model& model,
                       const json_schema::Vocabulary& vocabulary, Walk::Scratch* scratch)
    : toolset_(toolset),
      vocabulary_(vocabulary),
      tokens_(toolset.syntax(), vocabulary),
      stop_tokens_(values_of(model.stop_tokens())),
      scratch_(scratch) {}

Status CallFilter::check_stop_string(std::string_view stop) const {
  if (toolset_.has_response_schema()) return sampling::kNoStopStrings;
  if (stop.size() <= kMaxStopBytes) return {};
  return {Code::limit, "a stop string is too long to go with tools", stop.size(), kMaxStopBytes};
}

void CallFilter::restart() {
  state_.restart(toolset_);
  new (&output_) ReplyOutput;
}

// A call has to repeat the words of its tool and of the user.
bool CallFilter::allows_penalties() const {
  return state_.phase() == Phase::response || (state_.is_free() && state_.phase() <= Phase::lead);
}

// ---- Masking ----

uint32_t CallFilter::mask(std::span<float> logits) {
  return state_.is_free() ? mask_free_text(logits) : mask_call(logits);
}

bool CallFilter::mask_if_refused(uint32_t token, std::span<float> logits) {
  if (logits[token] == kMaskedLogit || vocabulary_.is_stop(token) ||
      walk().after(state_, vocabulary_.text(token)) != nullptr)
    return false;
  logits[token] = kMaskedLogit;
  return true;
}

uint32_t CallFilter::mask_refused_with(std::string_view text, std::span<float> logits) {
  uint32_t count = 0;
  find_tokens_with(text, vocabulary_.tokenizer(), [&](uint32_t token) {
    count += mask_if_refused(token, logits) ? 1 : 0;
    return true;
  });
  return count;
}

// Only a token that opens a call can be at fault.
uint32_t CallFilter::mask_free_text(std::span<float> logits) {
  auto left = static_cast<uint32_t>(logits.size());
  if (state_.phase() == Phase::only_text) return left;
  const Syntax& syntax = toolset_.syntax();
  const char opening = syntax.marker_leads ? syntax.arguments_opening() : syntax.marker.back();
  if (state_.doubtful_bytes() > 0 || !tokens_.lists_carriers())
    return left - mask_refused_with({&opening, 1}, logits);
  for (const uint32_t token : tokens_.carriers()) left -= mask_if_refused(token, logits) ? 1 : 0;
  return left;
}

uint32_t CallFilter::mask_call(std::span<float> logits) {
  const std::span controls = tokens_.controls();
  std::array<float, SyntaxTokens::kMostTokens> control_logits{};
  for (size_t i = 0; i < controls.size(); ++i) control_logits[i] = logits[controls[i].token];
  const bool may_stop =
      state_.phase() == Phase::after_call && state_.is_whole(rules_) && !stop_tokens_.empty();
  const auto top = may_stop ? std::ranges::max_element(logits) : logits.begin();
  const float top_logit = *top;

  uint32_t left = walk().mask(state_, logits);
  for (const char byte : state_.telling_bytes(toolset_.syntax()))
    left -= mask_refused_with({&byte, 1}, logits);
  for (size_t i = 0; i < controls.size(); ++i) {
    if (!spells_syntax(controls[i].token, state_) ||
        walk().after(state_, vocabulary_.text(controls[i].token)) == nullptr)
      continue;
    logits[controls[i].token] = control_logits[i];
    ++left;
  }
  // A model that would go on to something else has made its calls, and must not be pushed into
  // another. A stop token that the caller has banned stays so.
  if (may_stop && *top == kMaskedLogit &&
      !std::ranges::all_of(vocabulary_.text(static_cast<uint32_t>(top - logits.begin())),
                           is_space)) {
    float& stop_logit =
        logits[std::ranges::max(stop_tokens_, {}, [&](uint32_t token) { return logits[token]; })];
    if (stop_logit > kMaskedLogit / 2) stop_logit = top_logit;
  }
  return left;
}

// Whether a control token stands for its spelling here. A string would take any spelling, so the
// frame's tokens are kept out of JSON.
bool CallFilter::spells_syntax(uint32_t token, const ReplyState& state) const {
  const SyntaxTokens::Control* control = tokens_.find_control(token);
  if (control == nullptr) return false;
  switch (state.phase()) {
    case Phase::text: return control->in_marker;
    case Phase::arguments: return control->in_arguments;
    case Phase::only_text:
    case Phase::response: return false;
    default: return true;
  }
}

// ---- Reading ----

bool CallFilter::take(uint32_t token) {
  const Rules reporting{toolset_, spares_, &output_};
  state_.assign(*Walk(reporting, vocabulary_, scratch_).after(state_, vocabulary_.text(token)));
  state_.begin_token(&output_);
  char next_byte = 0;
  return !state_.is_free() && state_.is_whole(rules_) &&
         walk().count_next_bytes(state_, 1, next_byte) == 0;
}

sampling::Reading CallFilter::read(uint32_t token, std::string_view text, bool last,
                                   thimble_event& event) {
  output_.begin_token();
  const bool complete = (!text.empty() || spells_syntax(token, state_)) && take(token);
  report_calls(event);
  const bool ends_text = last || complete || !state_.may_give_text();
  return {.text = ends_text ? output_.release_text()
                            : output_.release_text_before(state_.doubtful_bytes()),
          .ends_text = ends_text,
          .complete = complete};
}

void CallFilter::close(thimble_event& event) {
  output_.cut_call();
  report_calls(event);
  if (event.finish == THIMBLE_FINISH_STOP_TOKEN && output_.made_calls())
    event.finish = THIMBLE_FINISH_TOOL_CALLS;
}

void CallFilter::report_calls(thimble_event& event) const {
  event.calls = output_.deltas().data();
  event.call_count = output_.deltas().size();
}

// ---- Drafts ----

const ReplyState* CallFilter::after_drafts(std::span<const uint32_t> tokens) {
  const ReplyState* state = &state_;
  for (const uint32_t token : tokens) {
    if (vocabulary_.has_text(token) || spells_syntax(token, *state)) {
      state = walk().after(*state, vocabulary_.text(token));
    } else if (!state->is_free()) {
      state = nullptr;
    }
    if (state == nullptr) break;
  }
  return state;
}

sampling::Forecast CallFilter::forecast(std::span<const uint32_t> tokens,
                                        tokenizer::Tokenizer& tokenizer) {
  const ReplyState* state = after_drafts(tokens);
  if (state == nullptr) return {.allowed = false};
  char next_byte = 0;
  if (state->is_whole(rules_) || walk().count_next_bytes(*state, 2, next_byte) != 1) return {};

  // The tokenizer gives no control token.
  for (const SyntaxTokens::Control& control : tokens_.controls()) {
    const std::string_view spelling = vocabulary_.text(control.token);
    if (spelling[0] != next_byte || !spells_syntax(control.token, *state)) continue;
    if (walk().after(*state, spelling) != nullptr)
      return {.forced_token = control.token, .more_is_forced = true};
    state = after_drafts(tokens);  // The try has overwritten it.
  }
  return walk().forecast(*state, {}, tokenizer);
}

}  // namespace thimble::tool_calls
