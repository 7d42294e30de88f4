#include "runtime/api/paging.h"

#include <algorithm>

#include "format/layer_tables.h"
#include "format/model_tables.h"
#include "runtime/models/decoder/decoder_layer.h"
#include "thimble/thimble.h"

namespace thimble {
namespace {

// A file may name one matrix for several uses, as it does when the head is tied.
bool embedding_is_only_a_table(const ModelFile& model) {
  const schema::Matrix& head = *model.model().matrices()->Get(model.decoder().head());
  const auto embedding = static_cast<int32_t>(model.decoder().embedding());
  return !model.has_encoder() && !LayerSizes(model, 1).multiplies_by_embedding &&
         head.residual() != embedding && head.common_residual() != embedding;
}

}  // namespace

Result<Residency> find_residency(const ModelFile& model, int32_t paging) {
  if (paging < THIMBLE_PAGE_NONE || paging > THIMBLE_PAGE_ALL)
    return Status{Code::invalid_argument, "there is no such kind of paging"};
  if (kLlamaOnly && paging == THIMBLE_PAGE_ALL)
    return Status{Code::unsupported, "a microcontroller's build pages no tables"};
  const bool pages_embedding =
      !kLlamaOnly && paging == THIMBLE_PAGE_ALL && embedding_is_only_a_table(model);
  if (!pages_embedding && (paging == THIMBLE_PAGE_NONE || !has_per_layer_inputs(model.decoder())))
    return Residency{0, model.end_block()};

  uint64_t first = UINT64_MAX;
  uint64_t end = 0;
  for (uint32_t index = 0; index < model.model().matrices()->size(); ++index) {
    if (is_paged(model.model(), index) || (pages_embedding && index == model.decoder().embedding()))
      continue;
    const schema::Matrix& matrix = *model.model().matrices()->Get(index);
    first = std::min(first, matrix.offset());
    end = std::max(end, matrix.offset() + shape_of(matrix).bytes());
  }
  const auto first_block = static_cast<uint32_t>(first / kChecksumBlockBytes);
  const auto end_block = static_cast<uint32_t>(divide_up(end, kChecksumBlockBytes));
  return Residency{first_block, end_block,
                   model.weight_bytes() - model.part(first_block, end_block, {}).weight_bytes()};
}

}  // namespace thimble
