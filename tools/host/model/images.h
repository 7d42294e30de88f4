// The pictures of a prompt.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "thimble/thimble.h"
#include "tools/host/flags/command_line.h"
#include "tools/host/model/picture_loader.h"
#include "tools/host/pictures/picture.h"

namespace thimble::host {

struct ImageOptions {
  std::vector<std::string> paths;
  bool no_tiles = false;

  void declare(CommandLine& line) {
    line.paths("--image", paths, "A JPEG, PNG or WebP, before the prompt; may be repeated");
    line.flag("--no-tiles", no_tiles, "Show each picture only whole: faster, but with less detail");
  }
};

// The result points into the picture.
inline thimble_image borrow(const pictures::Picture& picture) {
  return {picture.rgb.data(), picture.width, picture.height, THIMBLE_PIXELS_RGB};
}

// Those of one message, which borrows them.
class Images {
 public:
  Images() = default;
  // They come before the text.
  Images(const ImageOptions& options, PictureLoader& loader) {
    for (const std::string& path : options.paths) add(loader.add_file(path), 0, options.no_tiles);
  }
  Images(Images&&) = default;  // A copy would point into the original.
  Images& operator=(Images&&) = default;

  void add(pictures::Picture picture, size_t text_offset, bool no_tiles) {
    pictures_.push_back(std::move(picture));  // A move leaves the pixels where they are.
    add(borrow(pictures_.back()), text_offset, no_tiles);
  }

  void add(const thimble_image& borrowed, size_t text_offset, bool no_tiles) {
    thimble_image& image = images_.emplace_back(borrowed);
    image.text_offset = text_offset;
    image.no_tiles = no_tiles;
  }

  std::span<const thimble_image> all() const { return images_; }

  thimble_message with(thimble_role role, const thimble_text& text) const {
    return {role, text, images_.data(), images_.size()};
  }

 private:
  std::vector<pictures::Picture> pictures_;
  std::vector<thimble_image> images_;
};

}  // namespace thimble::host
