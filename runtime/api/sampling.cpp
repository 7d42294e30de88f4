// The part of the C API that sizes the memory which a reply's sampling borrows.
#include "runtime/api/boundary.h"
#include "runtime/sampling/adjustments.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

thimble_status thimble_sampling_scratch(const thimble_sampling* sampling, uint32_t vocabulary,
                                        uint64_t* bytes) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(bytes));
    const Result<thimble_sampling> whole = read_struct(sampling);
    THIMBLE_TRY(whole.status());
    THIMBLE_TRY(sampling::check_build_adjusts(*whole));
    *bytes = kLlamaOnly ? 0 : sampling::Adjustments::scratch_bytes(*whole, vocabulary);
    return {};
  });
}
