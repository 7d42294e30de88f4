#include "runtime/prompt/part_renderer.h"

#include <algorithm>
#include <utility>

#include "format/prefix.h"

namespace thimble::prompt {
namespace {

Status check_part(const thimble_prompt_part& part, const ImageCalls* images) {
  if (part.kind < THIMBLE_PART_TEXT || part.kind > THIMBLE_PART_IMAGE)
    return {Code::invalid_argument, "a part is not text, template or image"};
  if (part.text.read != nullptr && (part.kind != THIMBLE_PART_TEXT || part.pinned))
    return {Code::invalid_argument, "only text that is not pinned can have a read function"};
  if (part.kind != THIMBLE_PART_IMAGE) return {};
  if (part.pinned) return {Code::invalid_argument, "an image cannot be a pinned part"};
  return images->check(*part.image);
}

}  // namespace

PartRenderer::PartRenderer(const schema::Model& model, std::span<const thimble_prompt_part> parts,
                           const ImageCalls* images)
    : model_(&model), images_(images), parts_(parts) {
  const schema::Tokenizer& tokenizer = *model.tokenizer();
  for (const uint32_t token : values_of(tokenizer.control_tokens())) {
    const std::string_view spelling = token_text(tokenizer, token);
    if (!spelling.empty()) first_bytes_[static_cast<uint8_t>(spelling[0])] = true;
  }
}

Status PartRenderer::check(std::span<const thimble_prompt_part> parts, const ImageCalls* images) {
  if (parts.empty()) return {Code::invalid_argument, "a prompt needs at least one part"};
  if (!std::ranges::is_partitioned(parts, &thimble_prompt_part::pinned))
    return {Code::invalid_argument, "only a prompt's first parts can be pinned"};
  for (const thimble_prompt_part& part : parts) THIMBLE_TRY(check_part(part, images));
  return {};
}

PromptRenderer::Item PartRenderer::next(std::span<char> room) {
  if (!symbols_.empty()) return PromptRenderer::read_symbol(symbols_, room);
  if (kind_ == THIMBLE_PART_IMAGE && !image_renderer_.done()) {
    const ImageRenderer::Piece piece = image_renderer_.next();
    symbols_ = piece.symbols;
    return {.token = piece.tile ? PromptRenderer::kTile : kNoToken};
  }
  if (kind_ == THIMBLE_PART_TEMPLATE && text_.bytes > 0) return read_template_part(room);
  const uint32_t bytes = PromptRenderer::read_text(text_, room);
  if (bytes == 0) start_next_part();
  return {.bytes = bytes};
}

// A control token, or the bytes up to where one could start.
PromptRenderer::Item PartRenderer::read_template_part(std::span<char> room) {
  const auto may_start = [this](size_t at) {
    return static_cast<bool>(first_bytes_[static_cast<uint8_t>(text_.data[at])]);
  };
  const uint32_t token = may_start(0) ? find_control_token() : kNoToken;
  if (token == kNoToken) {
    size_t bytes = 1;
    while (bytes < std::min(text_.bytes, room.size()) && !may_start(bytes)) ++bytes;
    return {.bytes = PromptRenderer::read_text(text_, room.first(bytes))};
  }
  size_t bytes = token_text(*model_->tokenizer(), token).size();
  for (; bytes > text_.bytes; start_next_part()) bytes -= text_.bytes;
  text_.data += bytes;
  text_.bytes -= bytes;
  return {.token = token};
}

// The longest that starts here.
uint32_t PartRenderer::find_control_token() const {
  const schema::Tokenizer& tokenizer = *model_->tokenizer();
  uint32_t found = kNoToken;
  size_t found_bytes = 0;
  for (const uint32_t token : values_of(tokenizer.control_tokens())) {
    const std::string_view spelling = token_text(tokenizer, token);
    if (spelling.size() <= found_bytes || !template_goes_on_with(spelling)) continue;
    found = token;
    found_bytes = spelling.size();
  }
  return found;
}

// A spelling may run on into the next part, if that is the template's too.
bool PartRenderer::template_goes_on_with(std::string_view spelling) const {
  std::string_view text(text_.data, text_.bytes);
  for (auto part = parts_.begin(); text.size() < spelling.size(); ++part) {
    if (!starts_with(spelling, text) || part == parts_.end() || part->kind != THIMBLE_PART_TEMPLATE)
      return false;
    spelling.remove_prefix(text.size());
    text = {part->text.data, part->text.bytes};
  }
  return starts_with(text, spelling);
}

void PartRenderer::start_next_part() {
  done_ = parts_.empty();
  if (done_) return;
  const thimble_prompt_part& part = std::exchange(parts_, parts_.subspan(1)).front();
  kind_ = part.kind;
  text_ = kind_ == THIMBLE_PART_IMAGE ? thimble_text{} : part.text;
  if (kind_ != THIMBLE_PART_IMAGE) return;
  image_ = part.image;
  image_renderer_ = ImageRenderer(*model_->vision(), images_->grid(*model_->vision(), *image_));
}

}  // namespace thimble::prompt
