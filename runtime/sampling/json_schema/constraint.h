#pragma once

#include <cstdint>
#include <span>

#include "runtime/sampling/json_schema/token_mask.h"

namespace thimble::json_schema {

// Holds a reply's tokens to a grammar.
class Constraint final : public sampling::TokenFilter {
 public:
  using Walk = TokenWalk<Paths, Grammar>;
  using Scratch = Walk::Scratch;

  // `token_classes` has a byte for each of the model's tokens, which this fills in.
  Constraint(const Grammar& grammar, const schema::Model& model, uint8_t* token_classes,
             Scratch* scratch)
      : grammar_(grammar), vocabulary_(model, token_classes), scratch_(scratch) {}

 private:
  void restart() override { paths_.restart(); }
  uint32_t mask(std::span<float> logits) override;
  bool take(uint32_t token) override;
  sampling::Forecast forecast(std::span<const uint32_t> tokens,
                              tokenizer::Tokenizer& tokenizer) override;

  Walk walk() const { return {grammar_, vocabulary_, scratch_}; }

  Grammar grammar_;
  Vocabulary vocabulary_;
  Scratch* scratch_;
  Paths paths_;
};

}  // namespace thimble::json_schema
