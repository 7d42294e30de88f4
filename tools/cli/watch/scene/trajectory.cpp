#include "tools/cli/watch/scene/trajectory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace thimble::host::cli {
namespace {

using Direction = std::array<double, 3>;

constexpr size_t kMostDrawnFrames = 4096;
constexpr size_t kMostHeadings = 40;
constexpr double kCanvasPixels = 640;
constexpr double kPathPixels = 520;
constexpr double kHeadingPixels = 18;

Direction cross(const Direction& a, const Direction& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

}  // namespace

CameraPose::CameraPose(const thimble_scene& scene)
    : orientation{-scene.rotation[0], -scene.rotation[1], -scene.rotation[2], scene.rotation[3]},
      position(rotate({-scene.translation[0], -scene.translation[1], -scene.translation[2]})) {}

Direction CameraPose::rotate(const Direction& direction) const {
  const Direction axis = {orientation[0], orientation[1], orientation[2]};
  const Direction once = cross(axis, direction);
  const Direction twice = cross(axis, once);
  Direction result = direction;
  for (size_t i = 0; i < result.size(); ++i) result[i] += 2 * (orientation[3] * once[i] + twice[i]);
  return result;
}

std::string CameraPose::tum_line(double seconds) const {
  return fmt::format("{:.3f} {:.7f} {:.7f}\n", seconds, fmt::join(position, " "),
                     fmt::join(orientation, " "));
}

void PathDrawing::add(const CameraPose& camera) {
  if (frames_ > 0 && (frames_ - 1) % spacing_frames_ != 0) kept_.pop_back();
  if (kept_.size() == kMostDrawnFrames) {
    for (size_t i = 0; i < kMostDrawnFrames / 2; ++i) kept_[i] = kept_[2 * i];
    kept_.resize(kMostDrawnFrames / 2, camera);
    spacing_frames_ *= 2;
  }
  kept_.push_back(camera);
  ++frames_;
}

std::string PathDrawing::svg() const {
  const auto extent = [&](size_t axis) {
    const auto [least, most] =
        std::ranges::minmax(kept_, {}, [axis](const CameraPose& at) { return at.position[axis]; });
    return std::pair(least.position[axis], most.position[axis]);
  };
  const std::pair<double, double> across = extent(0);
  const std::pair<double, double> ahead = extent(2);
  const double span = std::max({across.second - across.first, ahead.second - ahead.first, 1e-6});
  const double scale = kPathPixels / span;
  const auto x = [&](const CameraPose& at) {
    return kCanvasPixels / 2 + (at.position[0] - (across.first + across.second) / 2) * scale;
  };
  const auto y = [&](const CameraPose& at) {
    return kCanvasPixels / 2 - (at.position[2] - (ahead.first + ahead.second) / 2) * scale;
  };

  std::string path;
  std::string headings;
  for (size_t i = 0; i < kept_.size(); ++i) {
    const CameraPose& at = kept_[i];
    path += fmt::format("{:.1f},{:.1f} ", x(at), y(at));
    if (i % (kept_.size() / kMostHeadings + 1) != 0) continue;
    const Direction heading = at.rotate({0, 0, kHeadingPixels});
    headings += fmt::format("M{:.1f} {:.1f}l{:.1f} {:.1f}", x(at), y(at), heading[0], -heading[2]);
  }
  const double ruler = std::pow(10, std::floor(std::log10(span)));
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {0}" width="{0}" font-family="sans-serif" font-size="13">
<rect width="{0}" height="{0}" fill="white"/>
<text x="16" y="24">{1} frames from above: x to the right, z upward. Grey lines show where the camera looks.</text>
<path d="{2}" stroke="#a8adb3" fill="none"/>
<polyline points="{3}" stroke="#0b6e99" stroke-width="2" stroke-linejoin="round" fill="none"/>
<circle cx="{4:.1f}" cy="{5:.1f}" r="5" fill="#2e8b57"/><text x="{4:.1f}" y="{5:.1f}" dx="8" dy="16">first</text>
<circle cx="{6:.1f}" cy="{7:.1f}" r="5" fill="#c0392b"/><text x="{6:.1f}" y="{7:.1f}" dx="8" dy="-8">last</text>
<path d="M16 628h{8:.1f}" stroke="black" stroke-width="2"/><text x="16" y="621">{9:g} in the model's unit</text>
</svg>
)",
      kCanvasPixels, frames_, headings, path, x(kept_.front()), y(kept_.front()), x(kept_.back()),
      y(kept_.back()), ruler * scale, ruler);
}

}  // namespace thimble::host::cli
