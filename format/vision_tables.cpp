#include "format/vision_tables.h"

#include "format/model_file.h"
#include "format/model_tables.h"
#include "format/table_checks.h"
#include "format/text_tables.h"

namespace thimble {
namespace {

using namespace tables;  // NOLINT(google-build-using-namespace)

bool fits(const schema::InputScale& input, uint32_t columns) {
  return all_finite(*input.scale(), columns) && all_finite(*input.offset(), columns);
}

bool fits(const schema::Model& model, const schema::Linear& linear, uint32_t rows,
          uint32_t columns) {
  return is_plain_matrix(model, linear.matrix(), rows, columns) && all_finite(*linear.bias(), rows);
}

Status verify_sizes(const schema::Encoder& encoder) {
  THIMBLE_TRY(require(within(encoder.hidden_size(), 1, kMaxColumns) &&
                          within(encoder.intermediate_size(), 1, kMaxColumns) &&
                          within(encoder.layers()->size(), 1, kMaxLayers) &&
                          within(encoder.norm_epsilon(), 0, kLargestFloat),
                      "the encoder's width, depth or norm epsilon is out of range"));
  THIMBLE_TRY(require(within(encoder.heads(), 1, kMaxHeads) &&
                          encoder.hidden_size() % encoder.heads() == 0 &&
                          encoder.hidden_size() / encoder.heads() <= kMaxHeadSize,
                      "the encoder's width does not divide among its heads"));
  const TileShape tile(encoder);
  return require(within(tile.patch_side, 1, kMaxPatchPixels) &&
                     within(tile.side_patches, 1, kMaxTilePatches) &&
                     tile.margin_pixels < tile.patch_side && tile.token_side != 0 &&
                     tile.side_patches % tile.token_side == 0 &&
                     tile.side_pixels() <= kMaxPicturePixels && tile.tokens() <= kMaxTileTokens &&
                     uint64_t{tile.token_patches()} * encoder.hidden_size() <= kMaxColumns,
                 "the encoder's patches do not make up its tile and tokens");
}

Status verify_weights(const schema::Model& model, const schema::Encoder& encoder) {
  const uint32_t hidden_size = encoder.hidden_size();
  const uint32_t intermediate = encoder.intermediate_size();
  for (const schema::EncoderLayer* layer : *encoder.layers()) {
    bool whole = fits(*layer->attention(), hidden_size) && fits(*layer->attended(), hidden_size) &&
                 fits(*layer->feed_forward(), hidden_size) &&
                 fits(*layer->hidden(), intermediate) &&
                 fits(model, *layer->up(), intermediate, hidden_size) &&
                 fits(model, *layer->down(), hidden_size, intermediate);
    for (const auto* square : {layer->query(), layer->key(), layer->value(), layer->output()})
      whole = whole && fits(model, *square, hidden_size, hidden_size);
    THIMBLE_TRY(
        require(whole, "a layer of the encoder has a part that is missing or does not fit"));
  }
  const TileShape tile(encoder);
  const uint32_t merged = tile.token_patches() * hidden_size;
  return require(fits(*encoder.pixels(), tile.patch_bytes()) &&
                     fits(model, *encoder.patch(), hidden_size, tile.patch_bytes()) &&
                     is_plain_matrix(model, encoder.positions(), tile.patches(), hidden_size) &&
                     !is_integer(shape_of(*model.matrices()->Get(encoder.positions())).type) &&
                     fits(*encoder.merged(), merged) &&
                     fits(model, *encoder.connector(), model.decoder()->hidden_size(), merged),
                 "the encoder's embeddings or connector are missing or do not fit");
}

Status verify_format(const schema::Model& model, const schema::Vision& vision) {
  const schema::ImageFormat& format = *vision.format();
  const uint32_t grid = most_grid_tiles(vision);
  THIMBLE_TRY(require(within(format.picture_pixels(), 1, kMaxPicturePixels) &&
                          format.picture_pixels() % 2 == 0 && grid <= kMaxGridTiles &&
                          format.tile_markers()->size() == grid * grid,
                      "the model's picture sizes or tile markers are out of range"));
  const uint32_t symbols = kFirstTemplateToken + model.tokenizer()->token_starts()->size() - 1;
  for (const auto* part :
       {format.opening(), format.closing(), format.tile_opening(), format.tile_markers(),
        format.row_closing(), format.grid_closing(), format.video_opening(), format.time_opening(),
        format.time_closing(), format.video_closing()}) {
    THIMBLE_TRY(
        require(part->size() <= kMaxImageTemplateSymbols && all_below(values_of(part), symbols),
                "the picture format is too long, or names a token that is missing"));
  }
  const auto closing = values_of(format.closing());
  return require(model.chat() != nullptr && !closing.empty() &&
                     std::ranges::min(closing) >= kFirstTemplateToken,
                 "a model with an encoder needs a chat format, and a token to close a picture");
}

}  // namespace

uint32_t frame_specials(const schema::Vision& vision) {
  const schema::ImageFormat& format = *vision.format();
  uint32_t count = 0;
  for (const auto* part :
       {format.time_opening(), format.time_closing(), format.opening(), format.closing()}) {
    for (const uint32_t symbol : *part) count += symbol >= kFirstTemplateToken ? 1 : 0;
  }
  return count;
}

uint32_t most_anchor_tokens(const schema::Model& model) {
  const schema::ChatFormat& chat = *model.chat();
  const schema::ImageFormat& format = *model.vision()->format();
  uint32_t count = kMaxTimeBytes + TileShape(*model.vision()->encoder()).tokens();
  for (const auto* part : {chat.stream_opening(), chat.default_system_turn(),
                           chat.user()->opening(), format.video_opening(), format.time_opening(),
                           format.time_closing(), format.opening(), format.closing()})
    count += part->size();
  return count;
}

Status verify_vision_tables(const schema::Model& model) {
  if (model.vision() == nullptr) return {};
  THIMBLE_TRY(verify_sizes(*model.vision()->encoder()));
  THIMBLE_TRY(verify_weights(model, *model.vision()->encoder()));
  return verify_format(model, *model.vision());
}

}  // namespace thimble
