#include "tools/serve/scheduling/session_index.h"

#include <algorithm>
#include <utility>

#include "tools/host/values.h"

namespace thimble::host::serve {

SessionIndex::Choice SessionIndex::choose(uint64_t scope, const Transcript& transcript) {
  Choice extended{chats_.end()};
  Choice nearest{chats_.end()};
  const PrefixHash system = transcript.system();
  uint64_t shared_bytes = 0;  // What the library reuses by itself, with no copy.
  for (auto chat = chats_.begin(); chat != chats_.end(); ++chat) {
    if (chat->scope != scope) continue;
    if (chat->shared_system == system) shared_bytes = system.bytes;
    if (chat->whole.bytes > extended.common_bytes && transcript.starts_with(chat->whole)) {
      extended = {chat, chat->whole.bytes, true};
    } else if (const uint64_t common_bytes = transcript.common_bytes(chat->marks);
               common_bytes > nearest.common_bytes) {
      nearest = {chat, common_bytes};
    }
  }
  // A system prompt that is mostly new is computed whole, so that the next chat can share it.
  const bool worth_it =
      nearest.common_bytes >= std::max(extended.common_bytes, shared_bytes) + kBlockBytes &&
      2 * nearest.common_bytes >= system.bytes;
  extended.has_prefix = shared_bytes > 0;
  return worth_it ? nearest : extended;
}

SessionIndex::Lease SessionIndex::take(uint64_t scope, const Transcript& transcript) {
  Choice choice = choose(scope, transcript);
  while (choice.chat != chats_.end() && !api::ok(runtime_.touch(choice.chat->id.c_str()))) {
    chats_.erase(choice.chat);
    choice = choose(scope, transcript);
  }
  std::string new_id = std::to_string(++started_);
  if (choice.chat == chats_.end())
    return {.id = std::move(new_id), .scope = scope, .counts_on_prefix = choice.has_prefix};

  const bool shares_system = choice.chat->shared_system == transcript.system();
  if (!choice.continues) {
    chats_.splice(chats_.begin(), chats_, choice.chat);
    if (api::ok(runtime_.copy(choice.chat->id.c_str(), new_id.c_str())))
      return {.id = std::move(new_id),
              .scope = scope,
              .known_bytes = choice.common_bytes,
              .copied = true,
              .shares_system = shares_system};
    // With no room for both, a fresh start on much of the same text would push the original out.
    if (4 * choice.common_bytes < choice.chat->whole.bytes) return {std::move(new_id), scope};
  }
  Lease lease{std::move(choice.chat->id), scope, choice.common_bytes,
              choice.continues,           false, shares_system};
  chats_.erase(choice.chat);
  return lease;
}

void SessionIndex::forget_prefix(uint64_t scope, const Transcript& transcript) {
  const PrefixHash system = transcript.system();
  for (Chat& chat : chats_) {
    if (chat.scope == scope && chat.shared_system == system) chat.shared_system = {};
  }
}

void SessionIndex::put_back(const Lease& lease, const Transcript& transcript) {
  add({lease.id, lease.scope, transcript.marks(), transcript.with_reply(),
       lease.shares_system ? transcript.system() : PrefixHash()});
}

bool SessionIndex::put_copy(const Lease& lease, const Transcript& transcript) {
  Lease copy = lease;
  copy.id = std::to_string(++started_);
  const bool copied = api::ok(runtime_.copy(lease.id.c_str(), copy.id.c_str()));
  if (copied) put_back(copy, transcript);
  return copied;
}

void SessionIndex::add(Chat chat) {
  chats_.push_front(std::move(chat));
  if (chats_.size() > capacity_) chats_.pop_back();
}

void SessionIndex::reserve_id(const std::string& id) {
  started_ = std::max(started_, number_from<uint64_t>(id).value_or(0));
}

void SessionIndex::drop_forgotten() {
  chats_.remove_if([this](const Chat& chat) {
    thimble_stored_session stored;
    return !api::ok(runtime_.describe(chat.id.c_str(), stored));
  });
}

SessionIndex::Chat* SessionIndex::earliest_due() {
  const auto chat = std::ranges::find(chats_.rbegin(), chats_.rend(), Saving::due, &Chat::saving);
  return chat != chats_.rend() ? &*chat : nullptr;
}

void SessionIndex::retry_failed_saves() {
  for (Chat& chat : chats_) {
    if (chat.saving == Saving::failed) chat.saving = Saving::due;
  }
}

}  // namespace thimble::host::serve
