#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tests/fuzz/target.h"

namespace thimble::testing {

// Changes one value of a document to an odd one, or to any that a seed has, under any of their
// keys.
class JsonMutator {
 public:
  explicit JsonMutator(const Seeds& seeds);
  ~JsonMutator();

  std::string mutate(std::string_view text, uint32_t seed) const;  // Empty unless that is JSON.

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace thimble::testing
