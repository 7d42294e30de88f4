#include "runtime/text/prompt_reader.h"

#include <algorithm>
#include <array>

#include "format/checksum.h"

namespace thimble {
namespace {

Status check_message(const thimble_message& message) {
  if (message.role < THIMBLE_ROLE_USER || message.role > THIMBLE_ROLE_SYSTEM) {
    return {Code::invalid_argument, "a message's role is not user, assistant or system"};
  }
  if (message.text.data == nullptr && message.text.bytes != 0) {
    return {Code::invalid_argument, "a message's text has a length but no data"};
  }
  if (message.role == THIMBLE_ROLE_SYSTEM && message.text.read != nullptr) {
    return {Code::invalid_argument, "a system message's text cannot have a read function"};
  }
  return {};
}

}  // namespace

PromptReader::PromptReader(Arena& arena, const schema::Model& model)
    : chat_(model.chat()), tokenizer_(arena, *model.tokenizer()) {}

void PromptReader::start(const PromptScript& script) {
  tokenizer_.clear();
  script_ = script;
  system_tokens_ = 0;
  held_ = kNoToken;
  done_ = false;
}

void PromptReader::start_text(const thimble_text& text, bool with_bos) {
  start(PromptScript(text));
  if (with_bos) held_ = tokenizer_.tables().bos_token();
}

Status PromptReader::start_chat(std::span<const thimble_message> messages, PromptPlace place) {
  if (chat_ == nullptr) {
    return {Code::unsupported, "the model has no chat format, so it takes only raw text"};
  }
  if (messages.empty()) return {Code::invalid_argument, "a chat needs at least one message"};
  for (const thimble_message& message : messages) THIMBLE_TRY(check_message(message));

  const uint64_t system = place == PromptPlace::stream_start ? count_system_tokens(messages) : 0;
  start(PromptScript(*chat_, messages, place, PromptScript::Ending::reply_opening));
  system_tokens_ = system;
  return {};
}

uint64_t PromptReader::count_system_tokens(std::span<const thimble_message> messages) {
  const auto others = std::find_if(messages.begin(), messages.end(), [](const auto& message) {
    return message.role != THIMBLE_ROLE_SYSTEM;
  });
  start(PromptScript(*chat_, {messages.begin(), others}, PromptPlace::stream_start,
                     PromptScript::Ending::last_turn));
  uint64_t count = 0;
  system_hash_ = 0;
  for (std::array<uint32_t, 16> tokens{}; !done_;) {
    for (const uint32_t token : std::span(tokens).first(read(tokens))) {
      system_hash_ = hash_more(system_hash_, token);
      ++count;
    }
  }
  return count;
}

uint32_t PromptReader::read(std::span<uint32_t> tokens) {
  uint32_t count = 0;
  uint32_t work_bytes = 0;
  while (!done_ && count < tokens.size() && work_bytes < kBytesPerRead) {
    const uint32_t token = tokenizer_.next();
    if (token == kNoToken && !script_.done()) {
      work_bytes += std::max(feed_tokenizer(), uint32_t{1});
      continue;
    }
    if (held_ != kNoToken) tokens[count++] = held_;
    held_ = token;
    done_ = token == kNoToken;
  }
  return count;
}

// Returns how many bytes that took.
uint32_t PromptReader::feed_tokenizer() {
  const PromptScript::Item item = script_.next(tokenizer_.room());
  tokenizer_.add(item.bytes);
  if (item.token != kNoToken || script_.done()) tokenizer_.close(item.token);
  return item.bytes;
}

std::span<const char> token_text(const schema::Tokenizer& tokenizer, uint32_t token) {
  return spelling_of(tokenizer, token);
}

}  // namespace thimble
