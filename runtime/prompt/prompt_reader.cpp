#include "runtime/prompt/prompt_reader.h"

#include <algorithm>
#include <array>
#include <memory>

#include "runtime/layers/patch_token.h"

namespace thimble::prompt {
namespace {

Status check_pictures_of(const thimble_message& message, const ImageCalls* images) {
  if (message.image_count > 0 && message.role != THIMBLE_ROLE_USER)
    return {Code::invalid_argument, "only a user's message can have images"};
  size_t offset = 0;
  for (const thimble_image& image : std::span(message.images, message.image_count)) {
    THIMBLE_TRY(images->check(image));
    if (image.text_offset < offset || image.text_offset > message.text.bytes)
      return {Code::invalid_argument, "an image's text_offset is out of order, or past the text"};
    offset = image.text_offset;
  }
  return {};
}

Status check_message(const thimble_message& message, const ImageCalls* images) {
  if (message.role < THIMBLE_ROLE_USER || message.role > THIMBLE_ROLE_SYSTEM) {
    return {Code::invalid_argument, "a message's role is not user, assistant or system"};
  }
  if (message.text.data == nullptr && message.text.bytes != 0) {
    return {Code::invalid_argument, "a message's text has a length but no data"};
  }
  if (message.role == THIMBLE_ROLE_SYSTEM && message.text.read != nullptr) {
    return {Code::invalid_argument, "a system message's text cannot have a read function"};
  }
  return check_pictures_of(message, images);
}

}  // namespace

PromptReader::PromptReader(Arena& arena, const schema::Model& model)
    : model_(model), tokenizer_(arena, *model.tokenizer()) {}

void PromptReader::start(const PromptRenderer& renderer, bool continues) {
  read_ = [](PromptReader& reader, std::span<uint32_t> tokens, bool new_tile) {
    return reader.read_rendered(tokens, new_tile);
  };
  tokenizer_.restart(continues ? tokenizer::Normalizer::Start::continuation
                               : tokenizer::Normalizer::Start::first_text);
  trimmer_ = {};
  std::construct_at(&renderer_, renderer);
  reads_parts_ = false;
  tile_ = {};
  in_tile_ = false;
  system_tokens_ = 0;
  held_ = kNoToken;
  done_ = false;
}

void PromptReader::start(const PartRenderer& renderer, bool continues) {
  start(PromptRenderer(), continues);
  std::construct_at(&part_renderer_, renderer);
  reads_parts_ = true;
}

void PromptReader::start_text(const thimble_text& text, TextPlace place) {
  start(PromptRenderer(text), place == TextPlace::continuation);
  if (place == TextPlace::stream_start) held_ = tokenizer_.tables().bos_token();
}

Status PromptReader::start_chat(std::span<const thimble_message> messages, PromptPlace place) {
  if (model_.chat() == nullptr) {
    return {Code::unsupported, "the model has no chat format, so it takes only raw text"};
  }
  if (messages.empty()) return {Code::invalid_argument, "a chat needs at least one message"};
  for (const thimble_message& message : messages) THIMBLE_TRY(check_message(message, images_));

  const uint64_t system = place == PromptPlace::stream_start ? count_system_tokens(messages) : 0;
  start(PromptRenderer(model_, messages, place, PromptRenderer::Ending::reply_opening, images_),
        place != PromptPlace::stream_start);
  system_tokens_ = system;
  return {};
}

Status PromptReader::start_parts(std::span<const thimble_prompt_part> parts, bool opens_stream) {
  THIMBLE_TRY(PartRenderer::check(parts, images_));
  const auto pinned_parts =
      opens_stream ? std::ranges::count(parts, true, &thimble_prompt_part::pinned) : 0;
  start(PartRenderer(model_, parts.first(pinned_parts), images_), false);
  const uint64_t system = hash_system_tokens();
  start(PartRenderer(model_, parts, images_), !opens_stream);
  system_tokens_ = system;
  return {};
}

Status PromptReader::start_whole(const thimble_prompt& prompt) {
  if (!kLlamaOnly && prompt.prepared != nullptr) return start_prepared(unwrap(prompt.prepared));
  if (prompt.message_count > 0)
    return start_chat({prompt.messages, prompt.message_count}, PromptPlace::stream_start);
  if (!parts_of(prompt).empty()) return start_parts(parts_of(prompt), true);
  if (prompt.text != nullptr) start_text(*prompt.text, TextPlace::stream_start);
  return {};
}

Status PromptReader::start_prepared(const PreparedPrompt& prepared) {
  if (prepared.model != &model_)
    return {Code::invalid_argument, "the prompt was prepared for another runtime"};
  read_ = [](PromptReader& reader, std::span<uint32_t> tokens, bool new_tile) {
    return reader.read_prepared(tokens, new_tile);
  };
  std::construct_at(&cursor_, RunCursor{prepared.first, 0, 0});
  tile_ = {};
  system_tokens_ = prepared.system_tokens;
  system_hash_ = prepared.system_hash;
  done_ = prepared.first == nullptr;
  return {};
}

uint32_t PromptReader::read_prepared(std::span<uint32_t> tokens, bool new_tile) {
  uint32_t count = 0;
  while (!done_ && count < tokens.size()) {
    const TokenRun& run = *cursor_.run;
    if (run.tile.image != nullptr) {
      const uint32_t tokens_read = run.tile.tokens_read + cursor_.tokens;
      if (tokens_read == 0 && !new_tile) break;
      new_tile = false;
      tile_ = run.tile;
      tile_.tokens_read = tokens_read + 1;
    }
    tokens[count++] = run.read(cursor_.offset_bytes);
    ++cursor_.tokens;
    if (cursor_.offset_bytes == run.used_bytes) cursor_ = {run.next, 0, 0};
    done_ = cursor_.run == nullptr;
  }
  return count;
}

uint64_t PromptReader::skip_all() {
  uint64_t count = 0;
  for (std::array<uint32_t, 16> tokens{}; !done_;) count += read(tokens);
  return count;
}

uint64_t PromptReader::last_turn_start(const thimble_prompt& chat, uint64_t chat_tokens) {
  if (!kLlamaOnly && chat.prepared != nullptr) return unwrap(chat.prepared).last_turn_start;
  const std::span messages(chat.messages, chat.message_count);
  const std::span parts = parts_of(chat);
  size_t first = (parts.empty() ? messages.size() : parts.size()) - 1;
  const auto starts_turn = [&] {
    return parts.empty() ? messages[first - 1].role == THIMBLE_ROLE_ASSISTANT
                         : parts[first].starts_turn;
  };
  while (first > 0 && !starts_turn()) --first;
  if (first == 0) return 0;
  if (chat_tokens == 0 && start_whole(chat).ok()) chat_tokens = skip_all();
  const Status started = parts.empty()
                             ? start_chat(messages.subspan(first), PromptPlace::inside_turn)
                             : start_parts(parts.subspan(first), false);
  return chat_tokens - std::min(chat_tokens, started.ok() ? skip_all() : 0);
}

void PromptReader::start_frame(uint64_t milliseconds, bool first, uint64_t key) {
  start(PromptRenderer::frame(model_, milliseconds, first), !first);
  tile_.image_key = key;
}

void PromptReader::start_question(const thimble_text& text) {
  start(PromptRenderer::question(model_, text), true);
}

void PromptReader::start_frame_question(const thimble_text& text, FrameForm form, uint64_t key) {
  start(PromptRenderer::frame_question(model_, text, form), false);
  tile_.image_key = key;
}

uint64_t PromptReader::count_system_tokens(std::span<const thimble_message> messages) {
  const auto others = std::find_if(messages.begin(), messages.end(), [](const auto& message) {
    return message.role != THIMBLE_ROLE_SYSTEM;
  });
  start(PromptRenderer(model_, {messages.begin(), others}, PromptPlace::stream_start,
                       PromptRenderer::Ending::last_turn, images_),
        false);
  return hash_system_tokens();
}

// They are all that is left to read. Returns their number.
uint64_t PromptReader::hash_system_tokens() {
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

bool PromptReader::rendered_all() {
  return on_renderer([](const auto& renderer) { return renderer.done(); });
}

uint32_t PromptReader::read_rendered(std::span<uint32_t> tokens, bool new_tile) {
  uint32_t count = 0;
  uint32_t work_bytes = 0;
  while (!done_ && count < tokens.size() && work_bytes < kBytesPerRead) {
    if (held_ == PromptRenderer::kTile) {
      if (!in_tile_ && !new_tile) break;
      if (!in_tile_) start_tile();
      new_tile = false;
      tokens[count++] = next_patch();
      continue;
    }
    const uint32_t token = tokenizer_.next();
    if (token == kNoToken && !rendered_all()) {
      work_bytes += std::max(feed_tokenizer(), uint32_t{1});
      continue;
    }
    if (held_ != kNoToken) tokens[count++] = held_;
    held_ = token;
    done_ = token == kNoToken;
  }
  return count;
}

// The renderer has gone no further than the tile, since the tokenizer was closed there.
void PromptReader::start_tile() {
  const thimble_image* image = on_renderer([](const auto& renderer) { return renderer.image(); });
  const uint32_t index = on_renderer([](const auto& renderer) { return renderer.tile(); });
  if (index == 0 && image != nullptr)
    tile_.image_key = hash_more(images_->hash(*image), image->no_tiles ? 1 : 0);
  tile_ = {image, tile_.image_key, index};
  in_tile_ = true;
}

uint32_t PromptReader::next_patch() {
  const uint32_t token = patch_token(tile_.key(), tile_.tokens_read++);
  in_tile_ = tile_.tokens_read < TileShape(*model_.vision()->encoder()).tokens();
  if (!in_tile_) held_ = kNoToken;
  return token;
}

// Returns how many bytes that took.
uint32_t PromptReader::feed_tokenizer() {
  static_assert(tokenizer::Trimmer::kMostHeldBytes + utf8::kMaxCharacterBytes <
                tokenizer::Tokenizer::kLeastRoomBytes);
  const std::span<char> room = tokenizer_.room(trimmer_.held_bytes());
  const PromptRenderer::Item item = on_renderer(
      [&](auto& renderer) { return renderer.next(room.subspan(trimmer_.held_bytes())); });
  const bool trims = item.turn != nullptr && (item.turn->trims_start() || item.turn->trims_end());
  tokenizer_.add(trims ? trimmer_.pass(*item.turn, room.data(), item.bytes) : item.bytes);
  if (item.token != kNoToken || rendered_all()) tokenizer_.close(item.token);
  return item.bytes;
}

}  // namespace thimble::prompt
