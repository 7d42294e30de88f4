#pragma once

#include <bitset>
#include <cstdint>
#include <span>

#include "format/text_tables.h"
#include "platform/status.h"
#include "runtime/prompt/image_renderer.h"
#include "runtime/prompt/prompt_renderer.h"
#include "thimble/thimble.h"

namespace thimble::prompt {

// As PromptRenderer, for a prompt whose chat template the caller has rendered.
class PartRenderer {
 public:
  PartRenderer(const schema::Model& model, std::span<const thimble_prompt_part> parts,
               const ImageCalls* images);

  static Status check(std::span<const thimble_prompt_part> parts, const ImageCalls* images);

  PromptRenderer::Item next(std::span<char> room);
  const thimble_image* image() const { return image_; }
  uint32_t tile() const { return image_renderer_.tile(); }
  bool done() const { return done_; }

 private:
  PromptRenderer::Item read_template_part(std::span<char> room);
  uint32_t find_control_token() const;
  bool template_goes_on_with(std::string_view spelling) const;
  void start_next_part();

  const schema::Model* model_;
  const ImageCalls* images_;
  std::span<const thimble_prompt_part> parts_;  // After the one that is being read.
  thimble_text text_{};                         // What is left of that one.
  const thimble_image* image_ = nullptr;
  ImageRenderer image_renderer_;
  std::span<const uint32_t> symbols_;     // Around a picture's tiles.
  std::bitset<kByteValues> first_bytes_;  // Of the control tokens.
  int32_t kind_ = THIMBLE_PART_TEXT;
  bool done_ = false;
};

}  // namespace thimble::prompt
