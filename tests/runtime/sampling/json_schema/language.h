#pragma once

#include <doctest/doctest.h>

#include "tests/runtime/sampling/json_schema/compiled.h"

namespace thimble::testing {

using Texts = std::vector<std::string>;

inline void check_language(std::string_view schema, const Texts& accepted, const Texts& refused,
                           const json_schema::Options& options = {}) {
  CAPTURE(schema);
  const Compiled compiled(schema, 1 << 17, options);
  REQUIRE_MESSAGE(compiled.status().ok(), std::string(compiled.status().reason), compiled.fault());
  for (const std::string& text : accepted) CHECK_MESSAGE(compiled.accepts(text), text);
  for (const std::string& text : refused) CHECK_MESSAGE(!compiled.accepts(text), text);
}

inline void check_refusal(const std::string& schema, Code code, std::string_view fault) {
  CAPTURE(schema.substr(0, 200));
  const Compiled compiled(schema, 1 << 19);
  CHECK_MESSAGE(compiled.status().code == code, std::string(compiled.status().reason));
  CHECK(compiled.fault().substr(0, fault.size()) == fault);
}

}  // namespace thimble::testing
