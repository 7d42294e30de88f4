#include "kernels/check/check.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include "platform/cpu.h"

namespace thimble::kernels {
namespace {

CheckReport run_check(const KernelSet& set, uint8_t stale = 0) {
  struct alignas(64) Scratch {
    std::array<uint8_t, kCheckScratchBytes> bytes;
  };
  const auto scratch = std::make_unique<Scratch>();
  scratch->bytes.fill(stale);
  const platform::FloatMode float_mode;
  return check_against_scalar(set, scratch->bytes);
}

std::string verdict(const KernelSet& set) {
  const char* wrong = run_check(set).wrong_kernel;
  return wrong != nullptr ? wrong : "passed";
}

TEST_CASE("every set of this CPU gives the scalar bits") {
  const CheckReport scalar = run_check(scalar_set(), 0xFF);
  for (uint32_t index = 0; supported_set(index) != &scalar_set(); ++index) {
    const KernelSet& set = *supported_set(index);
    const CheckReport report = run_check(set);
    INFO(std::string(set.name), " ", std::string(report.wrong_kernel ? report.wrong_kernel : ""));
    CHECK(report.wrong_kernel == nullptr);
    CHECK(report.comparisons == scalar.comparisons);
    CHECK(report.digest == scalar.digest);
  }
}

// Each set below is the scalar one, with one fault of a kind that vector code is prone to.

TEST_CASE("the check catches a sum in another order") {
  KernelSet set = scalar_set();
  set.dot = [](const float* a, const float* b, uint32_t count) {
    float sum = 0;
    for (uint32_t i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  };
  CHECK(verdict(set) == "dot");
}

TEST_CASE("the check catches a fused multiply-add") {
  KernelSet set = scalar_set();
  set.blend = [](float* out, float keep, const float* values, float weight, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) out[i] = std::fma(out[i], keep, values[i] * weight);
  };
  CHECK(verdict(set) == "blend");
}

TEST_CASE("the check catches a write past the end") {
  KernelSet set = scalar_set();
  set.hadamard = [](float* values, uint32_t count) {
    scalar_set().hadamard(values, count);
    values[count] = 0;
  };
  CHECK(verdict(set) == "hadamard");
}

TEST_CASE("the check catches a draft that leaves a trace on the delta rule's state") {
  KernelSet set = scalar_set();
  set.delta_rule = [](const DeltaRun& run, float* state, float* workspace) {
    DeltaRun keeping = run;
    keeping.kept_tokens = run.tokens;
    scalar_set().delta_rule(keeping, state, workspace);
  };
  CHECK(verdict(set) == "delta_rule");
}

TEST_CASE("the check catches a write past the workspace") {
  KernelSet set = scalar_set();
  set.multiply[0] = [](const Matrix& matrix, StripRange strips, const Input& input,
                       const Output& output, uint8_t* workspace) {
    scalar_set().multiply[0](matrix, strips, input, output, workspace);
    workspace[matmul_workspace_bytes(input.tokens)] = 0;
  };
  CHECK(verdict(set) == "multiply_fp32");
}

TEST_CASE("the check catches a last bit that is wrong for one size of tile") {
  KernelSet set = scalar_set();
  set.multiply[3] = [](const Matrix& matrix, StripRange strips, const Input& input,
                       const Output& output, uint8_t* workspace) {
    scalar_set().multiply[3](matrix, strips, input, output, workspace);
    float& last = output.values[(input.tokens - 1) * output.stride + matrix.rows - 1];
    if (input.tokens == 23) last = std::nextafter(last, 0.0F);
  };
  CHECK(verdict(set) == "multiply_int4");
}

TEST_CASE("the check catches a sum of keys that overflows only near the caps") {
  KernelSet set = scalar_set();
  set.qk_product = [](const PageRun& pages, const Queries& queries, const Weights& logits) {
    scalar_set().qk_product(pages, queries, logits);
    for (uint32_t column = 0; column < pages.count * kPageSlots; ++column) {
      const Page& page = pages[column / kPageSlots];
      const uint32_t slot = column % kPageSlots;
      if (page.key_precision == Precision::fp16 || slot >= page.slots) continue;
      for (uint32_t row = 0; row < queries.rows; ++row) {
        const float step = half_to_float(page.key_scales[slot]) * queries.headers[row].scale;
        float& logit = logits.row(row)[column];
        if (step > 0) logit = std::min(logit, 2 * 30000 * step);
      }
    }
  };
  CHECK(verdict(set) == "qk_product");
}

}  // namespace
}  // namespace thimble::kernels
