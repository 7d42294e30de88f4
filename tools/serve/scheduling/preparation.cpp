#include "tools/serve/scheduling/preparation.h"

namespace thimble::host::serve {

Preparation::Preparation(Request& request, const Model& model)
    : reservation_(request.reservation),
      reply_(request.reply),
      raw_text_(chat::as_template(request.text)),
      prompt_(request.composed.prompt.whole()) {
  reservation_.add(reply_.scratch_bytes());
  sampling_ = request.composed.reply.apply_to(reply_.sampling());
  prepare_prompt(request, model);
  reservation_.settle();
}

void Preparation::prepare_prompt(const Request& request, const Model& model) {
  if (request.parses_special && !request.text.empty()) {
    prompt_.parts = &raw_text_;
    prompt_.part_count = 1;
  } else if (!request.text.empty()) {
    prompt_.text = &raw_text_.text;
  }
  prompt_.tokens = request.tokens.data();
  prompt_.token_count = request.tokens.size();
  prompt_.reply_tokens = sampling_.max_tokens;

  const auto allocator = [](void* self, size_t bytes) {
    return static_cast<Preparation*>(self)->allocate(bytes);
  };
  ++under_way_;
  const api::Status status =
      thimble_prepare_prompt(model.runtime().get(), &prompt_, allocator, this, &prompt_tokens_);
  --under_way_;
  if (failure_) std::rethrow_exception(failure_);
  require_ok(status);
}

void* Preparation::allocate(size_t bytes) noexcept {
  if (failure_) return nullptr;
  try {
    reservation_.add(bytes + bytes / 8);  // The heap rounds sizes up.
    return blocks_.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get();
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
  }
}

}  // namespace thimble::host::serve
