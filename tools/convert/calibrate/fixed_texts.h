// The texts that are the same for every model and recipe.
#pragma once

#include <span>
#include <string_view>

namespace thimble::convert {

// For the report's KL: prose, instructions, a dialogue and code. Nothing is fitted to it.
std::string_view held_out_text();

// For ranking matrices. It changes its subject often, since only its start is used.
std::string_view ranking_text();

// Left to itself, a model keeps to one kind of text. These start it on many kinds: the first as
// documents to continue, and the second as a user's turns.
std::span<const std::string_view> document_openings();
std::span<const std::string_view> user_requests();

}  // namespace thimble::convert
