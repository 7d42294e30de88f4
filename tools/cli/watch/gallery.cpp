#include "tools/cli/watch/gallery.h"

#include <fmt/format.h>

#include <cinttypes>
#include <cmath>
#include <cstdio>

#include "tools/cli/failure.h"
#include "tools/cli/output.h"

namespace thimble::cli {
namespace {

namespace fs = std::filesystem;

// The latest frames are shown even if nothing is left of them.
constexpr uint64_t kLatestFrames = 100;
// Of 256, for a patch that every head has lost.
constexpr uint32_t kDimmest = 40;

std::string file_name(uint64_t frame) { return fmt::format("evicted-{:06}.png", frame); }

std::optional<uint64_t> frame_named(const std::string& name) {
  uint64_t frame = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nineteen digits fit.
  const bool ours = std::sscanf(name.c_str(), "evicted-%19" SCNu64, &frame) == 1;
  return ours && name == file_name(frame) ? std::optional(frame) : std::nullopt;
}

void write_png(const fs::path& path, const pictures::Picture& picture) {
  const std::vector<uint8_t> png = pictures::encode_png(picture);
  write_file(path, {reinterpret_cast<const char*>(png.data()), png.size()});
}

// The pictures are worth less than the watch.
template <class Work>
void or_skip(const Work& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    note(fmt::format("Skipped a picture of evicted patches: {}", error.what()));
  }
}

// A frame is stretched over one tile, whose tokens form a square.
void dim(pictures::Picture& picture, std::vector<uint32_t> holders,
         const thimble_model_info& shape) {
  holders.resize(shape.tile_tokens);
  const auto side = static_cast<size_t>(std::lround(std::sqrt(shape.tile_tokens)));
  const uint32_t heads = shape.layers * shape.kv_heads;
  auto sample = picture.rgb.begin();
  for (size_t y = 0; y < picture.height; ++y) {
    for (size_t x = 0; x < picture.width; ++x) {
      const size_t token = y * side / picture.height * side + x * side / picture.width;
      const uint32_t light = kDimmest + (256 - kDimmest) * holders[token] / heads;
      for (const auto end = sample + 3; sample != end; ++sample) {
        *sample = static_cast<uint8_t>(*sample * light / 256);
      }
    }
  }
}

}  // namespace

Gallery::Gallery(Model& model, const fs::path& folder, bool resumable)
    : model_(model), folder_(folder), originals_(folder / ".originals"), resumable_(resumable) {
  std::error_code error;
  fs::create_directories(originals_, error);
  if (error) throw system_failure("write", folder.native(), error.value());
}

Gallery::~Gallery() {
  if (resumable_) return;
  std::error_code ignored;
  for (fs::directory_iterator entry(originals_, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (frame_named(entry->path().filename())) fs::remove(*entry, ignored);
  }
  fs::remove(originals_, ignored);
}

void Gallery::add(uint64_t stream_frame, const pictures::Picture& picture) {
  or_skip([&] { write_png(originals_ / file_name(stream_frame), picture); });
  if ((stream_frame + 1) % kLatestFrames == 0)
    or_skip([&] { prune(originals_, take_census(model_)); });
}

void Gallery::draw() {
  Census census = take_census(model_);
  prune(folder_, census);
  for (const uint64_t frame : prune(originals_, census)) {
    or_skip([&] {
      pictures::Picture picture = pictures::read_picture(originals_ / file_name(frame));
      dim(picture, census[frame].by_tile_token, model_.shape());
      write_png(folder_ / file_name(frame), picture);
    });
  }
}

std::vector<uint64_t> Gallery::prune(const fs::path& folder, const Census& census) const {
  const uint64_t frames = model_.frame_stats().frames;
  std::vector<uint64_t> kept;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::optional<uint64_t> frame = frame_named(entry.path().filename());
    if (!frame) continue;
    const bool latest = *frame < frames && frames - *frame <= kLatestFrames;
    const auto slots = census.find(*frame);
    if (latest || (slots != census.end() && !slots->second.by_tile_token.empty())) {
      kept.push_back(*frame);
    } else {
      fs::remove(entry);
    }
  }
  return kept;
}

}  // namespace thimble::cli
