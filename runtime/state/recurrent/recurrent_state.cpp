#include "runtime/state/recurrent/recurrent_state.h"

#include <algorithm>

namespace thimble {
namespace {

uint32_t recurrent_floats(const schema::Decoder& decoder, uint32_t index) {
  const RecurrentLayer layer = recurrent_layer(decoder, index);
  return layer.convolution_floats() + layer.delta_rule_floats();
}

}  // namespace

RecurrentState::RecurrentState(Arena& arena, const schema::Decoder& decoder)
    : decoder_(decoder),
      starts_(arena.take<uint64_t>(Purpose::sessions, decoder.layers()->size())) {
  constexpr uint32_t kLineFloats = kArenaAlignment / sizeof(float);
  uint64_t floats = 0;
  for (uint32_t layer = 0; layer < decoder.layers()->size(); ++layer) {
    if (arena.placing()) starts_[layer] = floats;
    floats += round_up(recurrent_floats(decoder, layer), kLineFloats);
  }
  floats_ = arena.take<float>(Purpose::recurrent, floats);
  if (arena.placing()) reset();
}

uint64_t RecurrentState::transfer_bytes(const schema::Decoder& decoder) {
  uint64_t floats = 0;
  for (uint32_t layer = 0; layer < decoder.layers()->size(); ++layer)
    floats += recurrent_floats(decoder, layer);
  return floats * sizeof(float);
}

void RecurrentState::reset() const {
  for (uint32_t layer = 0; layer < decoder_.layers()->size(); ++layer)
    std::fill_n(of_layer(layer), recurrent_floats(decoder_, layer), 0.0F);
}

void RecurrentState::transfer(Transfer& transfer) const {
  for (uint32_t layer = 0; layer < decoder_.layers()->size(); ++layer)
    transfer.array(of_layer(layer), recurrent_floats(decoder_, layer));
}

}  // namespace thimble
