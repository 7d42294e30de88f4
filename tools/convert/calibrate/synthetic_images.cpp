#include "tools/convert/calibrate/synthetic_images.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "format/vision_tables.h"
#include "kernels/numerics.h"

// Photographs have detail at every scale, and sharp edges where one thing hides another. Shapes
// whose sizes follow a power law, dropped on each other like dead leaves, have both. Noise whose
// amplitude falls as 1/f gives them texture, and rows of small strokes stand in for print.

namespace thimble::convert {
namespace {

using Colour = std::array<float, kPixelBytes>;

// Lengths are in sides of the tile.
struct Style {
  uint32_t leaves;
  float least_radius;
  float saturation;
  float blur_pixels;  // A tile is often an enlarged part of a picture.
  uint32_t text_lines;
};

constexpr std::array kStyles = {Style{500, 0.02F, 0.12F, 1.5F, 2}, Style{12, 0.1F, 0.2F, 1, 0},
                                Style{2000, 0.008F, 0.08F, 1, 0},  Style{80, 0.05F, 0.1F, 4, 1},
                                Style{4, 0.15F, 0.03F, 1, 14},     Style{200, 0.03F, 0.35F, 2, 0},
                                Style{40, 0.06F, 0, 1.5F, 3},      Style{600, 0.015F, 0.15F, 3, 0}};

constexpr float kLargestRadius = 0.45F;
constexpr float kSensorNoise = 0.008F;

struct Point {
  float x;
  float y;
};

// In pixels.
struct Figure {
  Point centre;
  Point axis;  // Of unit length.
  Point radii;
  bool round = false;
  Colour colour = {};
  Point shading = {0, 0};   // From its centre to its ends.
  float texture = 0;        // How much of the noise shows.
  uint32_t grain = 0;       // Which part of the noise.
  float stripe_pixels = 0;  // As of bricks, fences and windows. Zero for none.
};

// The standard fixes the generator's output but not its distributions', so this has its own. A
// braced list is the only place for two draws in one expression, as it alone fixes their order.
class ImageGenerator {
 public:
  ImageGenerator(uint32_t side_pixels, uint32_t seed)
      : side_(side_pixels),
        extent_(static_cast<float>(side_pixels)),
        style_(kStyles[seed % kStyles.size()]),
        random_(seed),
        noise_(size_t{side_} * side_),
        canvas_(noise_.size()) {}

  Tile generate() && {
    for (uint32_t cell = 1; cell <= side_; cell *= 2) add_octave(cell);
    // Sky, ground, and then what stands before them.
    for (const float y : {0.0F, between(1.3F, 1.7F)}) {
      draw({.centre = {extent_ / 2, y * extent_},
            .axis = {1, 0},
            .radii = {extent_, extent_},
            .colour = any_colour(),
            .shading = {between(-0.2F, 0.2F), between(-0.3F, 0.3F)},
            .texture = y == 0 ? 0.02F : 0.08F});
    }
    for (uint32_t leaf = 0; leaf < style_.leaves; ++leaf) draw(any_leaf());
    for (uint32_t line = 0; line < style_.text_lines; ++line) write_line();

    Tile tile;
    for (const Colour& pixel : canvas_) {
      const float noise = between(-kSensorNoise, kSensorNoise);
      for (const float value : pixel) {
        const int32_t byte = kernels::round_to_int(255 * std::clamp(value + noise, 0.0F, 1.0F));
        tile.push_back(static_cast<uint8_t>(byte));
      }
    }
    return tile;
  }

 private:
  float between(float least, float most) {
    return least + (most - least) * static_cast<float>(random_() >> 8U) * 0x1p-24F;
  }
  bool one_in(uint32_t count) { return random_() % count == 0; }

  Colour any_colour() {
    const float grey = between(0.05F, 0.95F);
    const float warmth = between(-1, 1) * style_.saturation;
    const float green = between(-0.5F, 0.5F) * style_.saturation;
    return {grey + warmth, grey + green, grey - warmth};
  }

  // The same amplitude in every octave makes a 1/f spectrum.
  void add_octave(uint32_t cell) {
    const uint32_t knots = side_ / cell + 2;
    std::vector<float> grid(size_t{knots} * knots);
    for (float& value : grid) value = between(-1, 1);
    const auto size = static_cast<float>(cell);
    const float amplitude = std::min(1.0F, size / (2 * style_.blur_pixels));
    for (uint32_t y = 0; y < side_; ++y) {
      const float down = static_cast<float>(y % cell) / size;
      for (uint32_t x = 0; x < side_; ++x) {
        const float across = static_cast<float>(x % cell) / size;
        const float* knot = &grid[y / cell * knots + x / cell];
        const float above = knot[0] + (knot[1] - knot[0]) * across;
        const float below = knot[knots] + (knot[knots + 1] - knot[knots]) * across;
        noise_[y * side_ + x] += amplitude * (above + (below - above) * down);
      }
    }
  }

  static float length(Point point) { return std::sqrt(point.x * point.x + point.y * point.y); }

  static Point direction(Point point) {
    const float size = length(point);
    return size > 0 ? Point{point.x / size, point.y / size} : Point{1, 0};
  }

  Figure any_leaf() {
    // A density that falls as the cube of the radius looks the same at every scale.
    const float radius =
        extent_ * std::min(kLargestRadius, style_.least_radius / std::sqrt(between(1e-4F, 1)));
    const float stretch = one_in(6) ? between(3, 8) : between(1, 1.8F);
    // Much of what people build is level or upright.
    const Point upright = one_in(2) ? Point{1, 0} : Point{0, 1};
    return {.centre = {between(0, extent_), between(0, extent_)},
            .axis = one_in(2) ? upright : direction({between(-1, 1), between(-1, 1)}),
            .radii = {radius * std::sqrt(stretch), radius / stretch},
            .round = one_in(2),
            .colour = any_colour(),
            .shading = {between(-0.15F, 0.15F), between(-0.15F, 0.15F)},
            .texture = one_in(3) ? between(0.05F, 0.16F) : between(0, 0.04F),
            .grain = static_cast<uint32_t>(random_() % noise_.size()),
            .stripe_pixels = one_in(8) ? between(3, 16) * style_.blur_pixels : 0};
  }

  // A label, and on it letters of three strokes each between the points of a 3 by 3 grid.
  void write_line() {
    const float height = extent_ * between(0.015F, 0.06F);
    const Point middle = {between(0.2F, 0.8F) * extent_, between(0, extent_)};
    const float half_width = between(0.1F, 0.45F) * extent_;
    const float ink = one_in(4) ? 0.95F : 0.08F;
    const float paper = 1 - ink;
    draw({middle, {1, 0}, {half_width + height, height}, false, {paper, paper, paper}});
    const auto letters = static_cast<uint32_t>(2 * half_width / (0.8F * height));
    for (uint32_t letter = 0; letter < letters; ++letter) {
      if (one_in(6)) continue;
      const float left = middle.x - half_width + 0.8F * height * static_cast<float>(letter);
      const auto any_point = [&] {
        return Point{left + static_cast<float>(random_() % 3) * 0.27F * height,
                     middle.y + (static_cast<float>(random_() % 3) - 1) * height / 2};
      };
      Point from = any_point();
      for (int stroke = 0; stroke < 3; ++stroke) {
        const Point to = any_point();
        const Point span = {to.x - from.x, to.y - from.y};
        draw({{from.x + span.x / 2, from.y + span.y / 2},
              direction(span),
              {length(span) / 2 + height / 14, height / 14},
              false,
              {ink, ink, ink}});
        from = to;
      }
    }
  }

  void draw(const Figure& shape) {
    const float radius = length(shape.radii) + style_.blur_pixels;
    const auto clip = [&](float at) {
      return static_cast<uint32_t>(std::clamp(at, 0.0F, extent_));
    };
    for (uint32_t y = clip(shape.centre.y - radius); y < clip(shape.centre.y + radius + 1); ++y) {
      for (uint32_t x = clip(shape.centre.x - radius); x < clip(shape.centre.x + radius + 1); ++x) {
        shade(shape, x, y);
      }
    }
  }

  void shade(const Figure& shape, uint32_t x, uint32_t y) {
    const Point from = {static_cast<float>(x) - shape.centre.x,
                        static_cast<float>(y) - shape.centre.y};
    const Point local = {from.x * shape.axis.x + from.y * shape.axis.y,
                         from.y * shape.axis.x - from.x * shape.axis.y};
    const Point unit = {local.x / shape.radii.x, local.y / shape.radii.y};
    const float depth = shape.round ? (1 - length(unit)) * shape.radii.y
                                    : std::min(shape.radii.x - std::abs(local.x),
                                               shape.radii.y - std::abs(local.y));
    const float cover = std::min(1.0F, 0.5F + depth / style_.blur_pixels);
    if (cover <= 0) return;

    const size_t at = size_t{y} * side_ + x;
    float light = shape.shading.x * unit.x + shape.shading.y * unit.y +
                  shape.texture * noise_[(at + shape.grain) % noise_.size()];
    if (shape.stripe_pixels > 0) {
      const float phase = local.x / shape.stripe_pixels;
      light += std::clamp(2 * std::abs(phase - std::floor(phase) - 0.5F) - 0.5F, -0.15F, 0.15F);
    }
    for (uint32_t colour = 0; colour < kPixelBytes; ++colour) {
      canvas_[at][colour] += cover * (shape.colour[colour] + light - canvas_[at][colour]);
    }
  }

  uint32_t side_;
  float extent_;
  Style style_;
  std::mt19937 random_;
  std::vector<float> noise_;
  std::vector<Colour> canvas_;
};

}  // namespace

Tile synthetic_tile(uint32_t side_pixels, uint32_t seed) {
  return ImageGenerator(side_pixels, seed).generate();
}

}  // namespace thimble::convert
