// The flags that every command which generates shares.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/host/model/model.h"
#include "tools/host/model/options.h"

namespace thimble::host {

class ReplyOptions {
 public:
  // A schema and drafts take memory, so they go to the model's options.
  void declare(CommandLine& line, ModelOptions& model);

  // Once the line is parsed: takes the model's own sampling for whatever no flag has set.
  void adopt(const CommandLine& line, const ModelFile& model);

  // For one reply: without a seed, each call draws another. Its max_tokens is zero for -n 0, which
  // wants no reply. It points into this object.
  thimble_sampling sampling();
  uint64_t scratch_bytes() const;  // What that allocates.

  // With top_logprobs, after a step that gives a token: that token's, and then the alternatives'.
  std::span<const thimble_logprob> logprobs() const { return logprobs_; }

  // A small model rambles when hot and loops when cold, so: cool, with a light penalty.
  static constexpr float kUsualPenalty = 1.1F;
  thimble_sampling settings = {.struct_size = sizeof(thimble_sampling),
                               .max_tokens = 512,
                               .temperature = 0.3F,
                               .top_k = 40,
                               .top_p = 0.9F,
                               .min_p = 0.05F};
  // Then kUsualPenalty is left out, since the prompt ends in the marker that a call starts with.
  bool may_call = false;
  std::optional<uint64_t> seed;
  std::vector<std::string> stop_strings;
  std::vector<thimble_logit_bias> logit_bias;
  std::optional<uint32_t> top_logprobs;  // If set, logprobs are wanted, with so many alternatives.

 private:
  uint32_t vocabulary_ = 0;
  std::vector<thimble_logprob> logprobs_;
  std::vector<uint64_t> scratch_;
  std::vector<const char*> stop_pointers_;
};

}  // namespace thimble::host
