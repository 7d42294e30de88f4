#include "tools/convert/calibrate/geometry.h"

#include <algorithm>
#include <cmath>

#include "format/vision_tables.h"
#include "platform/workers.h"
#include "tools/convert/calibrate/layerwise.h"
#include "tools/convert/calibrate/loaded_model.h"

namespace thimble::convert {
namespace {

// Frames depend on those before them, so the whole copy runs, with its other blocks skipped.
void quantize_stack(ModelBuilder& copy, Role role, std::span<const Tile> tiles, Packer& packer) {
  GeometryRun geometry(copy, packer.threads, THIMBLE_OUTPUT_POSE);
  std::vector<FloatMatrix> streams(tiles.size());
  LayerwiseQuantizer quantizer(packer, Rounding::gptq, streams);
  const Stack stack = role == Role::trunk ? Stack::trunk : Stack::encoder;
  const uint32_t last_block = copy.select({role}).back()->layer;
  for (uint32_t block = 0; block <= last_block; ++block) {
    const auto run = [&](size_t sample, const Tap& tap) {
      geometry.watch(tiles[sample], {tap.visit, tap.context, static_cast<int32_t>(block), stack});
    };
    quantizer.quantize_layer({copy.select({role}, block), run, stack});
  }
}

}  // namespace

uint32_t calibration_side_pixels(const ModelBuilder& builder) {
  const schema::PatchEncoderT& encoder = *builder.model.geometry->encoder;
  return divide_up(encoder.side_patches, 2) * encoder.patch_pixels;
}

GeometryRun::GeometryRun(ModelBuilder& builder, uint32_t threads, uint32_t outputs)
    : side_pixels_(calibration_side_pixels(builder)) {
  const api::File file(std::as_bytes(builder.seal()));
  const thimble_config config = {.struct_size = sizeof config,
                                 .threads = std::min(threads, platform::kMaxThreads),
                                 .in_place = true,
                                 .window_frames = 1};
  const thimble_view view = {.struct_size = sizeof view,
                             .outputs = outputs,
                             .width = side_pixels_,
                             .height = side_pixels_};
  thimble_plan plan;
  check(file.plan(config, view, plan));
  arena_.resize(addressable(plan.arena_bytes));
  check(stream_.create(file, config, view, std::as_writable_bytes(std::span(arena_))));
}

NamedOutputs GeometryRun::watch(const Tile& tile, const Tap& tap) {
  set_tap(stream_.get(), tap);
  stream_.clear();
  const size_t row_bytes = size_t{side_pixels_} * kPixelBytes;
  const size_t pixels = size_t{side_pixels_} * side_pixels_;
  NamedOutputs outputs;
  const auto keep = [&](const char* name, const float* values, size_t count) {
    if (values != nullptr) std::copy_n(values, count, std::back_inserter(outputs[name]));
  };
  for (const uint32_t margin : {0U, side_pixels_ / 8}) {
    const uint32_t side = side_pixels_ - margin;
    thimble_scene scene;
    check(stream_.watch({&tile[margin / 2 * row_bytes], side, side, THIMBLE_PIXELS_RGB, row_bytes},
                        scene));
    keep("pose", scene.translation, std::size(scene.translation));
    keep("pose", scene.rotation, std::size(scene.rotation));
    keep("depth", scene.depth, pixels);
    keep("points", scene.points, 3 * pixels);
  }
  return outputs;
}

void quantize_geometry(ModelBuilder& copy, std::span<const Tile> tiles, Rounding rounding,
                       Packer& packer, Progress& progress) {
  Groups rest = copy.select({Role::encoder_layer, Role::trunk, Role::head, Role::small});
  for (const Role role : {Role::encoder_layer, Role::trunk}) {
    const ModelBuilder& builder = packer.builder;
    if (rounding != Rounding::gptq || !builder.has_type(builder.select({role}), {WeightType::int4}))
      continue;
    quantize_stack(copy, role, tiles, packer);
    std::erase_if(rest, [&](const LinearGroup* group) { return group->role == role; });
  }
  GeometryRun run(copy, packer.threads);
  std::vector<FloatMatrix> streams(tiles.size());
  LayerwiseQuantizer(packer, Rounding::nearest, streams)
      .quantize_at_once({rest, [&](size_t sample, const Tap& tap) {
                           progress.update(Stage::calibrating, sample, tiles.size());
                           run.watch(tiles[sample], tap);
                           progress.update(Stage::calibrating, sample + 1, tiles.size());
                         }});
}

std::map<std::string, double> relative_errors(const NamedOutputs& outputs,
                                              const NamedOutputs& exact) {
  std::map<std::string, double> found;
  for (const auto& [name, values] : exact) {
    double errors = 0;
    double squares = 1e-30;
    for (size_t at = 0; at < values.size(); ++at) {
      errors += std::pow(double{outputs.at(name)[at]} - values[at], 2);
      squares += std::pow(values[at], 2);
    }
    found[name] = std::sqrt(errors / squares);
  }
  return found;
}

}  // namespace thimble::convert
