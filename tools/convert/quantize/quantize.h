#pragma once

#include <span>
#include <vector>

#include "format/tiles.h"
#include "tools/convert/quantize/gptq.h"
#include "tools/convert/quantize/panel_kernels.h"
#include "tools/convert/quantize/strip.h"

namespace thimble::convert {

constexpr uint32_t kPanelStrips = kPanelLanes / kStripRows;

// Chooses scales, zero points and codes for up to a panel of strips that are already scaled and
// transformed. Every int4 group is narrow.
std::vector<QuantizedStrip> quantize(std::span<const Strip> strips, const MatrixShape& shape,
                                     const Schedule& schedule);

}  // namespace thimble::convert
