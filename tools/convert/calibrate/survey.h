// A decoder's one pass in FP32, on a few short texts. All later passes are in INT8, and rest on
// what this one finds.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tools/convert/calibrate/prompts.h"
#include "tools/convert/write/packer.h"

namespace thimble::convert {

// A sample, and a row for each of its tokens as the checkpoint's head reads it.
struct ExactSample {
  Sample sample;
  FloatMatrix head_inputs;
};

struct Survey {
  // By the names of the groups. The sizes have no Hessians: they are for smoothing scales.
  std::map<std::string, InputStatistics> input_sizes;
  // About how much of a matrix's error outlasts GPTQ, which cancels it along the directions that
  // many inputs share.
  std::map<std::string, double> lasting_shares;

  std::vector<bool> fp16_keys;  // For each layer.
  ExactSample ranking;
  std::vector<ExactSample> held_out;  // Only if it `measures`.
};

// It also records each layer's attention in the model.
Survey survey_decoder(const Context& context, bool measures, ModelBuilder& builder);

// Packs a whole decoder with no more calibration than the survey's.
void pack_surveyed(const Survey& survey, Rounding rounding, Packer& packer);

}  // namespace thimble::convert
