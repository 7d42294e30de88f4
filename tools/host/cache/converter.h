// The converter as a child process. Its memory, and libcurl's, thus never become ours.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace thimble::host {

// With this first, and then one of the jobs, the converter says why it failed on standard output.
inline constexpr const char* kChildFlag = "--child";
inline constexpr const char* kConvertJob = "convert";  // Takes the arguments of `thimble convert`.
// These take a source. The first two print the path of its model in the cache.
inline constexpr const char* kCacheJob = "cache";
inline constexpr const char* kUpdateJob = "update";
inline constexpr const char* kOutlineJob = "outline";  // Prints the outline's header and metadata.

struct ResolveOptions {
  std::filesystem::path converter;  // If empty, the one beside this program.
  bool quiet = false;               // No progress on standard error.
  // Called about ten times a second while the converter runs. If it throws, that is ended.
  std::function<void()> on_wait;
};

// A program that is installed beside this one, if it is installed at all.
std::filesystem::path sibling_program(const char* name);

// Throws a Failure that says what to do, unless it is installed.
std::filesystem::path find_converter(const ResolveOptions& options = {});

// Each returns the converter's standard output, or throws its Failure. Any thread may call them.
std::string run_converter_job(const char* job, const std::vector<std::string>& arguments,
                              const ResolveOptions& options);
inline std::string run_converter(const std::vector<std::string>& arguments,
                                 const ResolveOptions& options = {}) {
  return run_converter_job(kConvertJob, arguments, options);
}

}  // namespace thimble::host
