// Models that are small enough to run thousands of times a second.
#pragma once

#include <vector>

#include "tests/fuzz/choices.h"
#include "tests/support/tiny_model.h"

namespace thimble::testing {

constexpr TinyShape kSpecimenShape = {.hidden_size = 16,
                                      .intermediate_size = 16,
                                      .query_heads = 2,
                                      .kv_heads = 1,
                                      .head_size = 8,
                                      .context_tokens = 256};
constexpr TinyVision kSpecimenVision = {.patch_pixels = 1,
                                        .hidden_size = 8,
                                        .intermediate_size = 8,
                                        .heads = 1,
                                        .layers = 1,
                                        .picture_pixels = 24};

// One that soon compacts; one with sliding windows and every optional part; one with the delta
// rule; one with rings and shared keys; and one for images.
constexpr uint32_t kLanguageSpecimens = 5;
const std::vector<TinyModel>& language_specimens();
constexpr size_t kSeeingSpecimen = kLanguageSpecimens - 1;
const TinyModel& geometry_specimen();

// Any of these runs, with a cache that is small or the least.
thimble_config choose_config(const TinyModel& model, Choices& choices);

}  // namespace thimble::testing
