// The flags that every command which generates shares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "thimble/thimble.h"
#include "tools/cli/command_line.h"

namespace thimble::cli {

class ReplyOptions {
 public:
  void declare(CommandLine& line);

  // For one reply: without --seed, each call draws another. Its max_tokens is zero for -n 0, which
  // wants no reply. It points into this object.
  thimble_sampling sampling();

 private:
  // A small model rambles when hot and loops when cold, so: cool, with a light penalty.
  static constexpr float kUsualPenalty = 1.1F;
  thimble_sampling settings_ = {.struct_size = sizeof(thimble_sampling),
                                .max_tokens = 512,
                                .temperature = 0.3F,
                                .top_k = 40,
                                .top_p = 0.9F,
                                .min_p = 0.05F};
  std::optional<uint64_t> seed_;
  std::vector<std::string> stop_strings_;
  std::vector<const char*> stop_pointers_;
};

}  // namespace thimble::cli
