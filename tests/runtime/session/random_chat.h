// Chats that a client edits at random.
#pragma once

#include <random>

#include "tests/runtime/session/client.h"

namespace thimble::testing {

using Random = std::independent_bits_engine<std::mt19937, 32, uint32_t>;

inline thimble_sampling seeded(uint32_t tokens) {
  return sized_sampling({.max_tokens = tokens,
                         .temperature = 1,
                         .repetition_penalty = 1.3F,
                         .repetition_tokens = 256,
                         .seed = tokens,
                         .ignore_stop_tokens = true});
}

inline uint64_t send_exactly(const Client& client, const Transcript& chat, uint32_t reply_tokens,
                             uint64_t scope = 0) {
  const std::vector<thimble_message> messages = chat.messages();
  return client.send_whole({.messages = messages.data(),
                            .message_count = messages.size(),
                            .scope = scope,
                            .reply_tokens = reply_tokens});
}

// Goes on with the chat, or changes it as a client might.
inline void change(Transcript& chat, const std::string& reply, Random& random) {
  const auto words = [&](uint32_t most) { return random_words(1 + random() % most, random()); };
  auto& turns = chat.turns;
  switch (chat.turns.empty() ? 0 : random() % 8) {
    case 0:
      turns.clear();
      for (uint32_t systems = random() % 3; systems > 0; --systems)
        chat.system(random_words(10 + 12 * (random() % 2), systems));
      chat.user(words(200));
      break;
    case 1: break;
    case 2: turns.back().second += words(30); break;
    case 3: turns.back().second.resize(1 + random() % turns.back().second.size(), 'x'); break;
    case 4:
      if (turns.size() > 1 && turns[1].first == THIMBLE_ROLE_SYSTEM) turns.erase(turns.begin() + 1);
      break;
    default: chat.assistant(reply).user(words(40));
  }
}

}  // namespace thimble::testing
