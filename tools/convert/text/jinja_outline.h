#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace thimble::convert {

// Rewrites a Jinja template so that the usual ways to spell one template come out the same:
// - what it prints literally stands bare, with white space trimmed as transformers would trim it;
// - every other term of a printed sum stands alone, as in {{message.role}};
// - tags have no spaces, their strings have single quotes, and a['b'] becomes a.b.
// Nothing if a tag or a string is left open, or if literal text could be taken for a tag.
std::optional<std::string> outline_jinja(std::string_view source);

}  // namespace thimble::convert
