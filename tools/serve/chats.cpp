#include "tools/serve/chats.h"

#include <algorithm>
#include <functional>

namespace thimble::serve {
namespace {

constexpr size_t kHeadBytes = 32 << 10;

}  // namespace

Chats::Fingerprint::Fingerprint(std::string_view text)
    : bytes(text.size()), hash(std::hash<std::string_view>()(text)) {}

Chats::Choice Chats::choose(const Transcript& transcript, Copying copying) {
  const std::string_view prompt = transcript.prompt();
  const Fingerprint fingerprint(prompt);
  Choice extended{chats_.end()};
  Choice nearest{chats_.end(), true};
  size_t extended_bytes = 0;
  size_t nearest_bytes = 0;
  bool may_copy = copying != Copying::none;
  for (auto chat = chats_.begin(); chat != chats_.end(); ++chat) {
    if (copying == Copying::none && chat->lease.from_copy) continue;
    const auto common_bytes =
        static_cast<size_t>(std::ranges::mismatch(chat->head, prompt).in1 - chat->head.begin());
    if (common_bytes == chat->head.size() && chat->whole.bytes > extended_bytes &&
        Fingerprint(prompt.substr(0, chat->whole.bytes)) == chat->whole) {
      extended.chat = chat;
      extended_bytes = chat->whole.bytes;
    } else if (copying == Copying::as_before && chat->prompt == fingerprint) {
      may_copy = may_copy && chat->lease.from_copy;
    } else if (common_bytes > nearest_bytes) {
      nearest.chat = chat;
      nearest_bytes = common_bytes;
    }
  }
  // The library shares a whole system prompt by itself, and exactly.
  const auto gain = [system = transcript.system_bytes()](size_t common_bytes) {
    return common_bytes >= system ? common_bytes - system : common_bytes;
  };
  const bool worth_it = nearest_bytes > extended_bytes &&
                        gain(nearest_bytes) >= gain(extended_bytes) + kWorthCopyingBytes;
  return may_copy && worth_it ? nearest : extended;
}

Chats::Lease Chats::take(const Transcript& transcript, Copying copying) {
  Choice choice = choose(transcript, copying);
  while (choice.chat != chats_.end() && !api::ok(runtime_.touch(choice.chat->lease.id.c_str()))) {
    chats_.erase(choice.chat);
    choice = choose(transcript, copying);
  }
  if (choice.chat != chats_.end() && !choice.copy) {
    ++continued_;
    Lease lease = std::move(choice.chat->lease);
    chats_.erase(choice.chat);
    return lease;
  }
  Lease lease{std::to_string(++started_)};
  if (choice.copy) {
    chats_.splice(chats_.begin(), chats_, choice.chat);
    // With no room for a copy, the request starts afresh.
    lease.from_copy = api::ok(runtime_.copy(choice.chat->lease.id.c_str(), lease.id.c_str()));
    copied_ += lease.from_copy ? 1 : 0;
  }
  return lease;
}

void Chats::put_back(const Lease& lease, const Transcript& transcript) {
  const std::string whole = transcript.with_reply();
  chats_.push_front(
      {lease, whole.substr(0, kHeadBytes), Fingerprint(transcript.prompt()), Fingerprint(whole)});
  if (chats_.size() > capacity_) chats_.pop_back();
}

}  // namespace thimble::serve
