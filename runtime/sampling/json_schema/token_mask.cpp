#include "runtime/sampling/json_schema/token_mask.h"

namespace thimble::json_schema {
namespace {

uint8_t class_of(std::string_view text) {
  if (text.empty()) return kSilentClass;
  uint8_t characters = 0;
  for (; !text.empty(); ++characters) {
    const utf8::Character next = utf8::decode(text);
    if (next.form != utf8::Form::valid || next.code_point < ' ' || next.code_point == '"' ||
        next.code_point == '\\' || next.code_point == '\'' || next.code_point == '<' ||
        characters == kMostPlainCharacters)
      return kOtherClass;
    text.remove_prefix(next.bytes);
  }
  return characters;
}

}  // namespace

Vocabulary::Vocabulary(const schema::Model& model, uint8_t* token_classes)
    : tokenizer_(*model.tokenizer()), classes_(token_classes) {
  const uint32_t vocabulary = model.decoder()->vocabulary();
  for (uint32_t token = 0; token < vocabulary; ++token)
    token_classes[token] = class_of(token_text(tokenizer_, token));
  const auto set_class = [&](std::span<const uint32_t> tokens, uint8_t kind) {
    for (const uint32_t token : tokens) {
      if (token < vocabulary) token_classes[token] = kind;
    }
  };
  set_class(values_of(tokenizer_.control_tokens()), kSilentClass);
  set_class(values_of(model.stop_tokens()), kStopClass);
}

}  // namespace thimble::json_schema
