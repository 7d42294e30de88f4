#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <string>

#include "runtime/sampling/json_schema/automaton.h"

namespace thimble::testing {

struct RandomReply {
  std::string text;
  bool is_whole = false;
  bool is_stuck = false;
};

// The ASCII character that leaves a pattern nearest to its match, or zero.
inline char quickest_byte(const json_schema::PlainRoom& room) {
  char quickest = 0;
  if (room.rule_count == 0) return quickest;
  const regex::Dfa& dfa = room.rules[0].dfa();
  const auto distance = [&](char byte) {
    return dfa.distance(dfa.next(room.prefixes[0].state, dfa.class_of(byte)));
  };
  for (char byte = '~'; byte >= ' '; --byte) {
    if (distance(byte) <
        (quickest == 0 ? dfa.distance(room.prefixes[0].state) : distance(quickest)))
      quickest = byte;
  }
  return quickest;
}

// Takes bytes at random, and makes for the end more and more, or a reply would hardly ever reach
// it.
inline RandomReply random_reply(const json_schema::Grammar& grammar, std::mt19937& random,
                                size_t most_bytes) {
  std::array<json_schema::Paths, 2> both;
  both[0].restart();
  std::array<uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  const size_t leisure_bytes = 1 + random() % (most_bytes / 4);
  RandomReply reply;
  while (reply.text.size() < most_bytes) {
    const json_schema::Paths& paths = both[reply.text.size() % 2];
    const auto take = [&](char byte) {
      if (!both[1 - reply.text.size() % 2].follow(grammar, paths, static_cast<uint8_t>(byte)))
        return false;
      reply.text += byte;
      return true;
    };
    reply.is_whole = paths.is_whole(grammar);
    if (reply.is_whole && random() % 3 == 0) return reply;
    const bool hurries = random() % leisure_bytes < reply.text.size() && random() % 8 != 0;
    if (hurries && (take('"') || take('}') || take(']'))) continue;
    if ((hurries || random() % 3 == 0) && take(quickest_byte(paths.plain_room(grammar)))) continue;
    // A few letters come often, so that values repeat.
    constexpr std::string_view kLikely = "\"\"\",,,,aaab01.-\\u";
    bool taken = false;
    for (int tries = random() % 4; tries > 0 && !taken; --tries)
      taken = take(kLikely[random() % kLikely.size()]);
    for (size_t tried = 0; tried < bytes.size() && !taken; ++tried) {
      std::swap(bytes[tried], bytes[tried + random() % (bytes.size() - tried)]);
      taken = take(static_cast<char>(bytes[tried]));
    }
    if (taken) continue;
    reply.is_stuck = !reply.is_whole;
    return reply;
  }
  reply.is_whole = false;
  return reply;
}

}  // namespace thimble::testing
