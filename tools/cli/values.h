// Numbers and sizes as people type and read them. A parser throws a usage Failure.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thimble::cli {

std::string_view trimmed(std::string_view text);

// For example "the text is empty".
void refuse_empty(std::string_view text, std::string_view subject);

// Both ends of a range are allowed.
uint64_t parse_count(std::string_view text, uint64_t least, uint64_t most);
float parse_real(std::string_view text, float least, float most);

// Returns its index.
int32_t parse_choice(const std::string& typed, const std::vector<std::string>& choices);

uint64_t parse_size(std::string_view text);

std::string format_size(uint64_t bytes);

}  // namespace thimble::cli
