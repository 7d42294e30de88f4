#include "runtime/text/word_merger.h"

#include <algorithm>

namespace thimble {
namespace {

static_assert(Merge::kRankBits + WordMerger::kWindowBits <= 32);
constexpr uint32_t kNoBid = Merge::kNoRank << WordMerger::kWindowBits;

}  // namespace

WordMerger::WordMerger(Arena& arena, const schema::Tokenizer& tables)
    : byte_tokens_(tables.byte_tokens()->data()),
      merge_starts_(tables.merge_starts()->data()),
      merges_(tables.merges()->data()),
      buffers_(arena.take<Buffers>(Purpose::sessions, 1)) {}

void WordMerger::append(std::string_view character) {
  if (length_ + character.size() > kWindowBytes) spill();
  for (const char c : character) {
    // As in the reference, the neighbours of a byte that has no token may merge across it.
    const auto byte = static_cast<uint8_t>(c);
    if (byte_tokens_[byte] != kNoToken) buffers_->word[length_++] = byte;
  }
}

void WordMerger::end_word() {
  if (length_ == 0) return;
  merge_word();
  ready_ = 0;
  ready_end_ = length_;
  length_ = 0;
}

void WordMerger::spill() {
  merge_word();
  ready_ = 0;
  ready_end_ = 0;
  while (ready_end_ < kWindowBytes / 2) ready_end_ = buffers_->symbols[ready_end_].next;
  uint8_t* word = buffers_->word.data();
  std::copy(word + ready_end_, word + length_, word);
  length_ -= ready_end_;
}

uint32_t WordMerger::take() {
  if (ready_ == ready_end_) return kNoToken;
  const Symbol& symbol = buffers_->symbols[ready_];
  ready_ = symbol.next;
  return symbol.token;
}

void WordMerger::clear() {
  length_ = 0;
  ready_ = ready_end_;
}

Merge WordMerger::find_merge(uint32_t left, uint32_t right) const {
  const uint64_t* end = merges_ + merge_starts_[left + 1];
  const uint64_t least = Merge{.right = right, .rank = 0}.pack();
  const uint64_t* found = std::lower_bound(merges_ + merge_starts_[left], end, least);
  return found != end && Merge::unpack(*found).right == right ? Merge::unpack(*found) : Merge{};
}

// Looks up the merge of a symbol with the next.
uint32_t WordMerger::make_bid(uint32_t index) {
  Symbol& symbol = buffers_->symbols[index];
  if (symbol.next == length_) return kNoBid;
  const Merge merge = find_merge(symbol.token, buffers_->symbols[symbol.next].token);
  symbol.merged = merge.merged;
  return merge.rank << kWindowBits | index;
}

void WordMerger::place_bid(uint32_t index, uint32_t bid) {
  auto& bids = buffers_->bids;
  for (uint32_t node = length_ + index; node > 1; node /= 2) {
    bids[node] = bid;
    bid = std::min(bid, bids[node ^ 1U]);
  }
  bids[1] = bid;
}

void WordMerger::merge_word() {
  auto& [word, symbols, bids] = *buffers_;
  for (uint32_t i = 0; i < length_; ++i) {
    symbols[i] = {.token = byte_tokens_[word[i]],
                  .previous = static_cast<uint16_t>(i - 1),
                  .next = static_cast<uint16_t>(i + 1)};
  }
  for (uint32_t i = 0; i < length_; ++i) bids[length_ + i] = make_bid(i);
  for (size_t node = length_ - 1; node > 0; --node) {
    bids[node] = std::min(bids[2 * node], bids[2 * node + 1]);
  }

  while (bids[1] < kNoBid) {
    const uint32_t index = bids[1] % kWindowBytes;
    Symbol& symbol = symbols[index];
    place_bid(symbol.next, kNoBid);
    symbol.token = symbol.merged;
    symbol.next = symbols[symbol.next].next;
    if (symbol.next != length_) symbols[symbol.next].previous = static_cast<uint16_t>(index);
    place_bid(index, make_bid(index));
    if (index != 0) place_bid(symbol.previous, make_bid(symbol.previous));
  }
}

}  // namespace thimble
