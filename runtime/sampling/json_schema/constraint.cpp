#include "runtime/sampling/json_schema/constraint.h"

namespace thimble::json_schema {

uint32_t Constraint::mask(std::span<float> logits) { return walk().mask(paths_, logits); }

bool Constraint::take(uint32_t token) {
  paths_.assign(*walk().after(paths_, vocabulary_.text(token)));
  char next_byte = 0;
  return paths_.is_whole(grammar_) && walk().count_next_bytes(paths_, 1, next_byte) == 0;
}

sampling::Forecast Constraint::forecast(std::span<const uint32_t> tokens,
                                        tokenizer::Tokenizer& tokenizer) {
  return walk().forecast(paths_, tokens, tokenizer);
}

}  // namespace thimble::json_schema
