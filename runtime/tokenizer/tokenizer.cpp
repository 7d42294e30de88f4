#include "runtime/tokenizer/tokenizer.h"

#include <cstring>
#include <utility>

#include "format/llama_only.h"

namespace thimble::tokenizer {

Tokenizer::Tokenizer(Arena& arena, const schema::Tokenizer& tables)
    : tables_(&tables),
      normalizer_(arena, tables),
      splitter_(tables),
      merger_(arena, tables),
      buffer_(arena.take<char>(Purpose::sessions, kBufferBytes)) {}

uint32_t Tokenizer::next() {
  for (;;) {
    if (const uint32_t token = merger_.take(); token != kNoToken) return token;

    if (needs_text()) {
      find_added_token();
      normalize();
      if (needs_text()) return kNoToken;
    }
    const std::string_view text = normalizer_.text();
    if (text.empty()) return pass_boundary();

    const Splitter::Step step = splitter_.step(text);
    if (step.starts_word) merger_.end_word();
    merger_.append({text.data(), step.bytes});
    normalizer_.drop(step.bytes);
  }
}

bool Tokenizer::needs_text() const {
  return normalizer_.text().size() < Splitter::kLookaheadBytes && !normalizer_.finished();
}

// White space that a token may yet swallow waits in the buffer.
void Tokenizer::normalize() {
  std::string_view plain(buffer_ + position_, plain_end_ - position_);
  const bool ends = closed_ || added_token_ != kNoToken;
  if (!kLlamaOnly && tables_->token_options() != nullptr) {
    const uint32_t boundary = added_token_ != kNoToken ? added_token_ : closing_token_;
    if (!ends || has_option(*tables_, boundary, schema::TokenOption::strips_left))
      plain = without_last_spaces(plain, ends);
  }
  position_ += normalizer_.take(plain, ends);
}

// At an added token or the end of a text: first the last word's tokens, then the boundary's own.
uint32_t Tokenizer::pass_boundary() {
  merger_.end_word();
  if (const uint32_t token = merger_.take(); token != kNoToken) return token;
  uint32_t boundary = closing_token_;
  if (added_token_ == kNoToken) {
    closed_ = false;
  } else {
    boundary = std::exchange(added_token_, kNoToken);
    plain_end_ += added_bytes_;
  }
  position_ = plain_end_;
  const bool strips =
      !kLlamaOnly && has_option(*tables_, boundary, schema::TokenOption::strips_right);
  normalizer_.restart(strips ? Normalizer::Start::after_stripping_token
                             : Normalizer::Start::after_token);
  splitter_.restart();
  return boundary;
}

// Moves plain_end_ up to the next added token, or as far as one can be ruled out.
void Tokenizer::find_added_token() {
  if (!has_added_tokens(*tables_)) plain_end_ = end_;
  const uint32_t least_bytes = closed_ ? 1 : kMaxAddedTokenBytes;
  while (added_token_ == kNoToken && end_ - plain_end_ >= least_bytes) {
    const AddedToken found = added_token_at(*tables_, {buffer_ + plain_end_, end_ - plain_end_});
    added_token_ = found.token;
    added_bytes_ = static_cast<uint8_t>(found.bytes);
    if (added_token_ == kNoToken) ++plain_end_;
  }
}

std::span<char> Tokenizer::room(uint32_t held_bytes) {
  std::memmove(buffer_, buffer_ + position_, end_ + held_bytes - position_);
  plain_end_ -= position_;
  end_ -= position_;
  position_ = 0;
  return {buffer_ + end_, kBufferBytes - end_};
}

void Tokenizer::close(uint32_t token) {
  closed_ = true;
  closing_token_ = token;
}

void Tokenizer::restart(Normalizer::Start start) {
  normalizer_.restart(start);
  splitter_.restart();
  merger_.clear();
  position_ = plain_end_ = end_ = 0;
  added_token_ = kNoToken;
  closed_ = false;
}

}  // namespace thimble::tokenizer
