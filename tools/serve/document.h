#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace thimble::serve {

// The order of a schema's properties is the order in which a reply gives them.
using Document = nlohmann::ordered_json;

// An error may quote a client's bytes, which need not be UTF-8.
inline std::string to_text(const Document& document) {
  return document.dump(-1, ' ', /*ensure_ascii=*/false, Document::error_handler_t::replace);
}

}  // namespace thimble::serve
