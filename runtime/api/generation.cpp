// The part of the C API that hands on a model's templates and sampling defaults.
#include "format/header.h"
#include "format/text_tables.h"
#include "runtime/api/boundary.h"
#include "runtime/compute/loader.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

using NamedTextVisitor = void (*)(void* context, const thimble_named_text* text);

Result<const schema::Generation*> open_generation(const thimble_file* file) {
  const Result<ModelFile> model = open_model(file);
  THIMBLE_TRY(model.status());
  const std::span head(static_cast<const uint8_t*>(file->data),
                       static_cast<size_t>(model->head_bytes()));
  return verified_generation(model->model(), head.subspan(sizeof(ModelHeader)));
}

template <class List>
Status list_named_texts(const thimble_file* file, List list, NamedTextVisitor visit,
                        void* context) {
  THIMBLE_TRY(require(visit));
  const Result<const schema::Generation*> generation = open_generation(file);
  THIMBLE_TRY(generation.status());
  const auto* texts = *generation != nullptr ? (*generation->*list)() : nullptr;
  if (texts == nullptr) return {};
  for (const schema::NamedText* named : *texts) {
    const thimble_named_text shown = {named->name()->c_str(), named->text()->c_str(),
                                      named->text()->size()};
    visit(context, &shown);
  }
  return {};
}

}  // namespace

thimble_status thimble_list_chat_templates(const thimble_file* file, NamedTextVisitor visit,
                                           void* context) {
  return call(
      [&] { return list_named_texts(file, &schema::Generation::templates, visit, context); });
}

thimble_status thimble_list_special_tokens(const thimble_file* file, NamedTextVisitor visit,
                                           void* context) {
  return call(
      [&] { return list_named_texts(file, &schema::Generation::special_tokens, visit, context); });
}

thimble_status thimble_list_control_tokens(const thimble_file* file,
                                           void (*visit)(void* context, uint32_t token,
                                                         const char* text, size_t bytes),
                                           void* context) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(visit));
    const Result<ModelFile> model = open_model(file);
    THIMBLE_TRY(model.status());
    if (model->has_geometry()) return {};
    const schema::Tokenizer& tokenizer = *model->model().tokenizer();
    for (const uint32_t token : values_of(tokenizer.control_tokens())) {
      const std::string_view text = token_text(tokenizer, token);
      visit(context, token, text.data(), text.size());
    }
    return {};
  });
}

thimble_status thimble_model_sampling(const thimble_file* file, thimble_sampling* sampling) {
  return call([&]() -> Status {
    THIMBLE_TRY(require_sized(sampling));
    const Result<const schema::Generation*> generation = open_generation(file);
    THIMBLE_TRY(generation.status());
    const schema::Sampling* stated = *generation != nullptr ? (*generation)->sampling() : nullptr;
    if (stated == nullptr) return {};
    thimble_sampling ours = *read_struct(sampling);
    ours.temperature = stated->temperature().value_or(ours.temperature);
    ours.top_k = stated->top_k().value_or(ours.top_k);
    ours.top_p = stated->top_p().value_or(ours.top_p);
    ours.min_p = stated->min_p().value_or(ours.min_p);
    ours.repetition_penalty = stated->repetition_penalty().value_or(ours.repetition_penalty);
    ours.repetition_tokens = stated->repetition_tokens().value_or(ours.repetition_tokens);
    return write_struct(ours, sampling);
  });
}
