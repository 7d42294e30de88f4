#include "kernels/scalar/scalar.h"

namespace thimble::kernels::scalar {
namespace {

float qk_slot(const PageMemory& memory, const Page& page, uint32_t slot, const Queries& queries,
              uint32_t row) {
  const size_t first = size_t{row} * memory.channels;
  if (page.key_precision == Precision::fp16) {
    const Half* key = memory.fp16_key(page, slot);
    float sum = 0;
    for (size_t i = 0; i < memory.channels; ++i) {
      sum += half_to_float(key[i * 8]) * queries.floats[first + i];
    }
    return sum;
  }
  const uint8_t* key = memory.int8_key(page, slot);
  int32_t sum = 0;
  for (size_t channel = 0; channel < memory.channels; channel += 4, key += kTileBytes) {
    for (size_t i = 0; i < 4; ++i) sum += (key[i] - 128) * queries.codes[first + channel + i];
  }
  return static_cast<float>(sum) * half_to_float(page.key_scales[slot]) *
         queries.headers[row].scale;
}

void pv_fp16_page(const PageMemory& memory, const Page& page, uint32_t slots, const float* weights,
                  float* out) {
  for (uint32_t slot = 0; slot < slots; ++slot) {
    const Half* value = memory.fp16_value(page, slot);
    for (uint32_t i = 0; i < memory.channels; ++i)
      out[i] += half_to_float(value[i]) * weights[slot];
  }
}

// Each weight takes in its slot's scale, and the page's weights are then quantized together.
void pv_integer_page(const PageMemory& memory, const Page& page, uint32_t slots,
                     const float* weights, float* out) {
  std::array<float, kPageSlots> scaled{};
  LaneSum sum;
  for (uint32_t slot = 0; slot < kPageSlots; ++slot) {
    scaled[slot] = weights[slot] * half_to_float(page.value_scales[slot]);
    sum.add(slot, scaled[slot]);
  }
  const float step = weight_step(largest_magnitude(scaled.data(), kPageSlots), sum.larger_half());

  std::array<int32_t, kMaxChannels> sums{};
  for (uint32_t slot = 0; slot < slots; ++slot) {
    const auto code = static_cast<uint8_t>(round_to_int(scaled[slot] * (1 / step)));
    if (code == 0) continue;
    for (uint32_t i = 0; i < memory.channels; ++i)
      sums[i] += code * value_code(memory, page, slot, i);
  }
  for (uint32_t i = 0; i < memory.channels; ++i) out[i] += static_cast<float>(sums[i]) * step;
}

}  // namespace

void prepare_query(const Queries& queries, uint32_t row, uint32_t channels, float scale) {
  float* query = queries.floats + size_t{row} * channels;
  int8_t* codes = queries.codes + size_t{row} * channels;
  for (uint32_t i = 0; i < channels; ++i) query[i] *= scale;

  QueryHeader& header = queries.headers[row];
  header = {query_step(largest_magnitude(query, channels), larger_half_squares(query, channels),
                       channels)};
  for (uint32_t i = 0; i < channels; ++i) {
    codes[i] = static_cast<int8_t>(round_to_int(query[i] * (1 / header.scale)));
    int16_t& sum = header.half_sums[i % 4 / 2];
    sum = static_cast<int16_t>(sum + codes[i]);
  }
}

void qk_product(const PageRun& pages, const Queries& queries, const Weights& logits) {
  for (uint32_t index = 0; index < pages.count; ++index) {
    const Page& page = pages[index];
    for (uint32_t row = 0; row < queries.rows; ++row) {
      float* out = logits.row(row) + size_t{index} * kPageSlots;
      for (uint32_t slot = 0; slot < kPageSlots; ++slot) {
        out[slot] = slot < pages.live_slots(index) ? qk_slot(pages.memory, page, slot, queries, row)
                                                   : kHiddenLogit;
      }
    }
  }
}

void exponentiate_logits(const PageRun& pages, const Weights& logits, float* peaks, float* sums) {
  const uint32_t columns = pages.count * kPageSlots;
  for (uint32_t row = 0; row < logits.rows; ++row) {
    float* values = logits.row(row);
    peaks[row] = larger(peaks[row], maximum(values, columns));
    LaneSum sum;
    for (uint32_t i = 0; i < columns; ++i) {
      values[i] = power_of_two<kCoarseExp2Polynomial>(values[i] - peaks[row]);
      sum.add(i, values[i]);
    }
    sums[row] = sum.total();
  }
}

void pv_product(const PageRun& pages, const Weights& weights, float* out) {
  const uint32_t channels = pages.memory.channels;
  std::fill_n(out, size_t{weights.rows} * channels, 0.0F);
  for (uint32_t index = 0; index < pages.count; ++index) {
    const Page& page = pages[index];
    const auto add_values =
        page.value_precision == Precision::fp16 ? pv_fp16_page : pv_integer_page;
    for (uint32_t row = 0; row < weights.rows; ++row) {
      add_values(pages.memory, page, pages.live_slots(index),
                 weights.row(row) + size_t{index} * kPageSlots, out + size_t{row} * channels);
    }
  }
}

void accumulate_scores(const PageRun& pages, const Weights& weights, const float* factors,
                       uint32_t group, Reduction reduction) {
  for (uint32_t column = 0; column < pages.count * kPageSlots; ++column) {
    uint32_t& score = pages[column / kPageSlots].scores[column % kPageSlots];
    for (uint32_t first = 0; first < weights.rows; first += group) {
      float share = 0;
      for (uint32_t row = first; row < first + group; ++row) {
        share += weights.row(row)[column] * factors[row];
      }
      const auto increment = static_cast<uint32_t>(round_to_int(share));
      score = reduction == Reduction::sum ? score + increment : std::max(score, increment);
    }
  }
}

}  // namespace thimble::kernels::scalar
