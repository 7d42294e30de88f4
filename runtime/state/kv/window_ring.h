// A head of a sliding layer, kept as a plain ring: the hot page, and as many warm pages as the
// window reaches. It needs no sinks, scores, budget or compaction, and the position alone says
// which slots it holds.
#pragma once

#include <cstdint>

#include "format/transfer.h"
#include "runtime/state/kv/head.h"

namespace thimble::kv {

// At each multiple of 32, in place of age().
void slide(const Head& head);

// The keys and values of a sequence of `now` tokens. Reading needs an empty head. Any bytes are
// keys and values, so it has nothing to check.
void transfer_ring(const Head& head, Transfer& transfer, uint64_t now);

// What that moves, for all the heads of a shape.
uint64_t ring_transfer_bytes(const Shape& shape, uint64_t now);

}  // namespace thimble::kv
