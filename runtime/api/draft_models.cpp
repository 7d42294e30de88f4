#include "runtime/api/draft_models.h"

namespace thimble {

using drafts::DraftModel;

Result<uint64_t> measure_draft_model(const thimble_file* file, const ModelFile& target,
                                     const Plan& plan) {
  if (!session::kHasDrafts)
    return Status{Code::unsupported, "a microcontroller's build takes no draft model"};
  const Result<ModelFile> model = open_model(file);
  THIMBLE_TRY(model.status());
  const Result<DraftModel::Plan> own =
      DraftModel::plan(*model, target, plan.load, plan.settings.batch_tokens);
  THIMBLE_TRY(own.status());
  return own->ledger.total_bytes();
}

Status load_draft_model(const thimble_file* file, Runtime& runtime) {
  const Result<ModelFile> model = open_model(file);
  THIMBLE_TRY(model.status());
  session::Context& context = runtime.context();
  // The runtime's plan has checked and measured it already.
  DraftModel::Plan plan{runtime.plan().load, context.settings.batch_tokens, context.vocabulary()};
  plan.load.workers = context.engine.workers;
  plan.ledger.charge(Purpose::drafts, runtime.plan().draft_model_bytes);
  const Result<DraftModel*> loaded =
      load<DraftModel>(*file, *model, plan, runtime.draft_model_memory());
  context.speculation.model = *loaded;
  return loaded.status();
}

}  // namespace thimble
