#include "runtime/prompt/preparer.h"

#include <algorithm>
#include <memory>

#include "runtime/layers/patch_token.h"
#include "runtime/models/vision/resampler.h"

namespace thimble::prompt {
namespace {

constexpr Status kNoMemoryToPrepare{Code::limit, "there is no memory to prepare the prompt in"};

}  // namespace

std::span<uint8_t> Preparer::take(uint64_t bytes, size_t alignment) {
  const auto wanted = static_cast<size_t>(bytes);
  size_t padded = wanted + alignment - 1;
  void* place = allocate_(context_, padded);
  if (place == nullptr) return {};
  return {static_cast<uint8_t*>(std::align(alignment, wanted, place, padded)), wanted};
}

Result<const PreparedPrompt*> Preparer::prepare(const thimble_prompt& prompt,
                                                const ImageCalls* images) {
  Arena measure;
  measure.construct(measure.reserve<PromptReader, sizeof(PromptReader)>(Purpose::sessions), model_);
  const std::span memory = take(measure.ledger().total_bytes(), kArenaAlignment);
  auto* const prepared = make<PreparedPrompt>();
  if (memory.empty() || prepared == nullptr) return kNoMemoryToPrepare;
  Arena arena(memory);
  PromptReader* const reader = arena.reserve<PromptReader, sizeof(PromptReader)>(Purpose::sessions);
  arena.construct(reader, model_);

  reader->enable_images(images);
  THIMBLE_TRY(reader->start_whole(prompt));
  *prepared = {&model_, nullptr, reader->system_tokens(), reader->system_hash()};
  THIMBLE_TRY(read_runs(*reader, *prepared));
  if (is_chat(prompt)) prepared->last_turn_start = reader->last_turn_start(prompt, tokens_);
  return prepared;
}

Status Preparer::read_runs(PromptReader& reader, PreparedPrompt& prepared) {
  TokenRun* run = nullptr;
  const thimble_image* shown = nullptr;
  for (uint32_t token = 0; !reader.done();) {
    if (reader.read({&token, 1}) == 0) continue;
    Tile tile;
    if (is_patch(token)) {
      tile = reader.tile();
      if (--tile.tokens_read == 0 && tile.index == 0) shown = shrink(*tile.image);
      if (shown == nullptr) return kNoMemoryToPrepare;
      tile.image = shown;
    }
    if (run == nullptr || run->is_full() || run->tile.image != tile.image ||
        (tile.image != nullptr && tile.tokens_read == 0)) {
      auto* const next = make<TokenRun>();
      if (next == nullptr) return kNoMemoryToPrepare;
      next->tile = tile;
      (run != nullptr ? run->next : prepared.first) = next;
      run = next;
    }
    run->push(token);
    ++tokens_;
  }
  return {};
}

// Every tile starts with the same resize, whose work alone grows with the picture. Done here, it is
// a copy there, and the tiles have the same pixels.
const thimble_image* Preparer::shrink(const thimble_image& image) {
  vision::TileSource source = vision::picture_tile(*model_.vision(), image, 0);
  const auto [width, height] = source.sizes[1];
  source = {.sizes = source.sizes, .resizes = 1};
  thimble_image smaller = {.width = width, .height = height, .no_tiles = image.no_tiles};
  const vision::Size again = vision::picture_tile(*model_.vision(), smaller, 0).sizes[1];
  if (uint64_t{width} * height >= uint64_t{image.width} * image.height || again.width != width ||
      again.height != height)
    return &image;

  const auto chain_in = [&, columns = width, rows = height](Arena& arena) {
    return vision::ResizeChain(arena, source, columns, {0, rows}, vision::FilterKind::lanczos);
  };
  Arena measure;
  chain_in(measure);
  const size_t row_bytes = size_t{width} * kPixelBytes;
  const std::span scratch = take(measure.ledger().total_bytes(), kArenaAlignment);
  const std::span pixels = take(uint64_t{row_bytes} * height, 1);
  auto* const kept = make<thimble_image>();
  if (scratch.empty() || pixels.empty() || kept == nullptr) return nullptr;

  const thimble_image fetched = vision::fetch_image(image);
  if (fetched.pixels == nullptr) return &image;
  Arena arena(scratch);
  vision::ResizeChain chain = chain_in(arena);
  for (size_t row = 0; row < height; ++row)
    std::copy_n(chain.next_row(fetched), row_bytes, &pixels[row * row_bytes]);
  smaller.pixels = pixels.data();
  *kept = smaller;
  return kept;
}

}  // namespace thimble::prompt
