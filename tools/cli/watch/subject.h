// What a question about a stream of frames is shown. A small model answers from whichever frame
// suits the question best, however old, so one about the present must see no other.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace thimble::host::cli {

enum class Subject : uint8_t { stream, latest };
inline constexpr std::array kSubjectNames = {"stream", "latest"};

// By its English words. The stream, if they do not say.
Subject subject_of(const std::string& question);

}  // namespace thimble::host::cli
