// Any other architecture runs the scalar kernels, in the floating-point mode that it finds.
#include "platform/cpu.h"

namespace thimble::platform {

CpuFeatures cpu_features() { return {}; }

FloatMode::FloatMode() : saved_(0) {}
FloatMode::~FloatMode() = default;

}  // namespace thimble::platform
