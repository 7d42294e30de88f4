#include "tools/serve/requests/transcript.h"

#include <algorithm>
#include <functional>

#include "tools/host/values.h"

namespace thimble::host::serve {
namespace {

// No UTF-8 has these.
constexpr char kTurnMark = '\xFF';
constexpr char kPictureMark = '\xFE';
constexpr char kTokensMark = '\xFD';
constexpr char kCallMark = '\xFC';

void add_padded(std::string& bytes, std::string item, size_t item_bytes) {
  item.resize(item_bytes);
  bytes += item;
}

void add_turn(std::string& bytes, const thimble_message& message) {
  add_padded(bytes, {kTurnMark, static_cast<char>(message.role)}, kBytesPerMessage);
  const std::string_view text(message.text.data, message.text.bytes);
  size_t done = 0;
  for (const thimble_image& image : std::span(message.images, message.image_count)) {
    bytes += text.substr(done, image.text_offset - done);
    done = image.text_offset;
    const size_t hash = std::hash<std::string_view>()(
        {static_cast<const char*>(image.pixels), size_t{3} * image.width * image.height});
    add_padded(bytes, kPictureMark + std::to_string(hash + image.width + (image.no_tiles ? 1 : 0)),
               kBytesPerPicture);
  }
  // Many clients trim a reply before they send it back.
  bytes += message.role == THIMBLE_ROLE_ASSISTANT ? trimmed(text) : text.substr(done);
}

}  // namespace

void PrefixHash::add(std::string_view more) {
  bytes += more.size();
  for (const char byte : more) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
}

Transcript::Transcript(const Request& request)
    : fresh_splitter_(request.composed.reply.splitter),
      of_tokens_(!request.tokens.empty()),
      of_chat_(!request.messages.empty()) {
  prompt_.reserve(static_cast<size_t>(request.prompt_bytes) + request.tool_list.size() +
                  kBytesPerMessage);
  prompt_ += request.text;
  if (of_tokens_)
    (prompt_ += kTokensMark) += bytes_of(request.tokens.data(), request.tokens.size());
  if (of_chat_) add_messages(request);

  for (uint64_t blocks = 1; blocks * kBlockBytes <= prompt_.size(); blocks += 1 + blocks / 32)
    marks_.push_back(first(blocks * kBlockBytes));
  forget_reply();
}

// A call is known only by its tool, since clients write its arguments anew.
void Transcript::add_messages(const Request& request) {
  prompt_ += request.tool_list;
  system_bytes_ = prompt_.size();
  auto call = request.earlier_calls.begin();
  size_t index = 0;
  for (const thimble_message& message : chat::borrow(request.messages)) {
    const bool opening = system_bytes_ == prompt_.size() && message.role == THIMBLE_ROLE_SYSTEM;
    add_turn(prompt_, message);
    for (; call != request.earlier_calls.end() && call->first == index; ++call)
      (prompt_ += kCallMark) += call->second;
    if (opening) system_bytes_ = prompt_.size();
    ++index;
  }
  add_turn(prompt_, {THIMBLE_ROLE_ASSISTANT});
}

PrefixHash Transcript::first(uint64_t bytes) const {
  const auto after = std::ranges::upper_bound(marks_, bytes, {}, &PrefixHash::bytes);
  PrefixHash start = after == marks_.begin() ? PrefixHash() : after[-1];
  start.add(std::string_view(prompt_)
                .substr(0, static_cast<size_t>(bytes))
                .substr(static_cast<size_t>(start.bytes)));
  return start;
}

uint64_t Transcript::common_bytes(std::span<const PrefixHash> other_marks) const {
  const auto differing = std::ranges::mismatch(marks_, other_marks).in1;
  return differing == marks_.begin() ? 0 : differing[-1].bytes;
}

bool Transcript::starts_with(const PrefixHash& start) const {
  return start.bytes <= prompt_.size() && first(start.bytes) == start;
}

void Transcript::forget_reply() {
  whole_ = trimmed_ = first(prompt_.size());
  splitter_ = fresh_splitter_;
  reply_tokens_ = reasoning_tokens_ = 0;
}

void Transcript::add_reply(const thimble_event& event) {
  if (of_tokens_)
    return whole_.add(bytes_of(&event.token, event.token != THIMBLE_NO_TOKEN ? 1 : 0));
  const auto [reasoning, answer] = splitter_.push(
      {event.text, event.text_bytes}, event.state == THIMBLE_STATE_IDLE || event.call_count > 0);
  if (event.token != THIMBLE_NO_TOKEN) ++reply_tokens_;
  if (!reasoning.empty()) reasoning_tokens_ = reply_tokens_;
  for (const char& byte : answer) {
    const bool space = of_chat_ && trimmed({&byte, 1}).empty();
    if (space && whole_.bytes == prompt_.size()) continue;
    whole_.add({&byte, 1});
    if (!space) trimmed_ = whole_;
  }
  for (const thimble_call_delta& call : std::span(event.calls, event.call_count)) {
    if (!call.starts) continue;
    trimmed_.add({&kCallMark, 1});
    trimmed_.add(call.name);
    whole_ = trimmed_;
  }
}

// The mark keeps a longer reply, which is somebody else's, from seeming to extend this one.
PrefixHash Transcript::with_reply() const {
  if (!of_chat_ || whole_.bytes == prompt_.size()) return whole_;
  PrefixHash closed = trimmed_;
  closed.add({&kTurnMark, 1});
  return closed;
}

}  // namespace thimble::host::serve
