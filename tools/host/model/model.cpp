#include "tools/host/model/model.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "tools/host/cache/hub_name.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/size.h"

namespace thimble::host {
namespace {

constexpr const char* kSessionId = "main";

// A smaller cache evicts sooner, and so may give other replies.
void note_cut_cache(const thimble_plan& plan, const ModelOptions& options) {
  // With --cache there would be room for patches, or for more sessions.
  const bool by_budget =
      options.settings.store || (options.settings.remember_patches && !plan.remembers_patches);
  note(
      "This machine is short of memory, so the cache is cut to {}, or {} tokens; {} {} gives the "
      "same results anywhere.",
      format_size(plan.cache_bytes), plan.cache_tokens, by_budget ? "--budget" : "--cache",
      by_budget ? plan.arena_bytes : plan.cache_bytes);
}

// With no size given, the cache is at its least by now, so a lower budget is no cure.
[[noreturn]] void refuse_too_large(const ModelFile& model, ModelOptions options,
                                   uint64_t needed_bytes) {
  const bool copies = !std::exchange(options.settings.in_place, true);
  const std::optional<thimble_plan> in_place = model.try_plan(options);
  const bool helps = copies && in_place && in_place->arena_bytes <= unclaimed_bytes();
  fail(Exit::over_budget,
       "{} needs {} bytes ({}) of memory, but this machine or its control group can supply only {} "
       "({}); choose a smaller model{}",
       model.path, needed_bytes, format_size(needed_bytes), unclaimed_bytes(),
       format_size(unclaimed_bytes()),
       helps ? ", or add --in-place, which leaves the weights in their file and is slower" : "");
}

}  // namespace

ModelFile::ModelFile(std::string file_path) {
  const std::optional<std::string> source = source_of(file_path);
  // The library's statuses have no room for the system's reason.
  if (access(file_path.c_str(), R_OK) != 0) {
    const Failure failure = system_failure("read", file_path, errno);
    fail("{}{}", failure.what(), suggest_hub_name(file_path));
  }
  if (source) cached_path = file_path;
  const api::Status status = file.open(file_path.c_str());
  path = source.value_or(std::move(file_path));
  check_file(status);
  check_file(file.describe(shape));
}

void ModelFile::check_file(const thimble_status& status) const {
  if (!cached_path.empty() && status.code == THIMBLE_ERROR_CORRUPT) {
    fail("{}: its file in the cache is damaged; run `thimble models --remove {}`, and try again",
         path, cached_path);
  }
  check(status, path);
}

void ModelFile::require_text() const {
  if (shape.geometry)
    fail("{} is a geometry model, which takes no text; use `thimble watch`", path);
}

void ModelFile::require_encoder() const {
  if (shape.tile_pixels > 0) return;
  fail(
      "{} takes only text; for images, use a vision model such as "
      "hf:HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
      path);
}

thimble_plan ModelFile::plan(const ModelOptions& options, const thimble_view* view) const {
  thimble_plan plan;
  const ModelConfig config(options);
  const api::Status status =
      view != nullptr ? file.plan(config.get(), *view, plan) : file.plan(config.get(), plan);
  if (status.code == THIMBLE_ERROR_INVALID_ARGUMENT) {
    const size_t shares = options.layer_shares.size();
    if (shares == 0 || shares == shape.layers) fail(Exit::usage, "{}", status.reason);
    fail(Exit::usage, "--layer-shares: {} weights for a model of {} layers", shares, shape.layers);
  }
  config.check_against(*this, status);
  plan.minimum_bytes = options.least_budget_bytes.value_or(plan.minimum_bytes);
  if (plan.cut_to_fit_machine_bytes > 0 && plan.arena_bytes <= unclaimed_bytes())
    note_cut_cache(plan, options);
  return plan;
}

std::optional<thimble_plan> ModelFile::try_plan(const ModelOptions& options) const {
  thimble_plan plan;
  return api::ok(file.plan(ModelConfig(options).get(), plan)) ? std::optional(plan) : std::nullopt;
}

std::vector<thimble_tensor_info> ModelFile::tensors() const {
  std::vector<thimble_tensor_info> all;
  check(file.for_each_tensor([&all](const thimble_tensor_info& one) { all.push_back(one); }), path);
  return all;
}

ModelConfig::ModelConfig(const ModelOptions& options) : config_(options.config()) {
  if (options.draft_path.empty()) return;
  with_error_context("--draft", [&] { draft_.emplace(options.draft_path); });
  if (draft_->shape.geometry)
    fail("--draft: {} is a geometry model, which has no tokens to draft", draft_->path);
  config_.draft_model = draft_->file.get();
}

void ModelConfig::check_against(const ModelFile& model, const thimble_status& status) const {
  if (api::ok(status) || !draft_) return model.check_file(status);
  if (status.code == THIMBLE_ERROR_MISMATCH)
    fail("--draft: {} cannot draft for {}: their vocabularies differ", draft_->path, model.path);
  if (status.code == THIMBLE_ERROR_BUDGET)
    return check(status, fmt::format("{} with --draft {}", model.path, draft_->path));

  // The status does not say whose fault it is, so the draft model is tried alone.
  const std::string subject = "--draft: " + draft_->path;
  with_error_context("--draft", [&] { draft_->check_file(draft_->file.verify()); });
  thimble_plan alone;
  check(draft_->file.plan(api::defaults<thimble_config>(), alone), subject);
  model.check_file(status);
}

Model::Model(const ModelOptions& options)
    : file_(options.path),
      options_(options),
      name_(file_.shape.name),
      has_chat_format_(file_.shape.chat_format != nullptr),
      file_bytes_(file_.file.bytes()) {
  file_.require_text();
  file_.shape.name = file_.shape.architecture = file_.shape.chat_format = nullptr;
  if (options.takes_frames) file_.require_encoder();
  plan_ = file_.plan(options);
  if (!options.has_size() && plan_.minimum_bytes > unclaimed_bytes())
    refuse_too_large(file_, options, plan_.minimum_bytes);
  arena_.emplace(plan_.arena_bytes);
  config_.emplace(options_);
  // Mapped weights are not counted: the system drops them, and reads them again.
  if (options.settings.in_place &&
      file_bytes_ - plan_.paged_bytes + config_->draft_file_bytes() > unclaimed_bytes())
    note("{} does not fit in the memory that is left, so reading it may be slow.", file_.path);
  config_->check_against(file_, runtime_.create(file_.file, config_->get(), arena_->span()));
  check(runtime_.memory_used(plan_));
  // What was read through the mapping would stay resident beside its copy.
  if (!options.settings.in_place) {
    if (plan_.paged_bytes == 0) {
      file_.file.close();
    } else {
      madvise(const_cast<void*>(file_.file.get()->data), static_cast<size_t>(file_bytes_),
              MADV_DONTNEED);
    }
    config_.reset();
  }
  if (options.serves) return;
  check(options.settings.store ? session_.open(runtime_, kSessionId) : session_.open(runtime_));
  if (has_schema()) hold_to_schema();
}

void Model::hold_to_schema() {
  const Compiled schema = compile_schema(options_.reply_schema(), THIMBLE_MAX_SCHEMA_BYTES, false);
  check(thimble_constrain_compiled(session_.get(), schema.data(), schema.size()));
}

void Model::restart() {
  session_.reset();
  apply_pins();
}

void Model::enable_images() {
  file_.require_encoder();
  check(runtime_.enable_images(), file_.path);
}

void Model::finish_work() {
  step_until_idle(session_, [](const thimble_event& /*event*/) {});
}

void Model::abandon_work() {
  session_.cancel();
  finish_work();
}

void Model::park(thimble_park_level level) {
  session_.close();
  check(runtime_.park(kSessionId, level));
  for (bool worked = true; worked;) check(runtime_.parking_step(worked));
  thimble_stored_session stored;
  check(runtime_.describe(kSessionId, stored));
  if (stored.parked != level)
    fail(Exit::over_budget, "there is no room to park; raise --budget or --cache");
  check(session_.open(runtime_, kSessionId));
}

void Model::check_pinned(const thimble_status& status, std::string_view subject) const {
  if (status.code != THIMBLE_ERROR_BUDGET) return check(status, subject);
  // The workspace grows with the cache, so the budget comes from a plan.
  ModelOptions larger = options_;
  larger.settings.budget_bytes = 0;
  larger.settings.cache_tokens = 0;
  larger.settings.cache_bytes = status.needed;
  if (larger.draft_path.empty()) larger.drop_drafts();  // A budget sets nothing aside for lookup.

  fail(Exit::over_budget,
       "{}{}{}: needs {} bytes ({}), has {}; give that as --cache, or --budget {}", subject,
       subject.empty() ? "" : ": ", status.reason, status.needed, format_size(status.needed),
       status.available, ModelFile(larger.path).plan(larger).arena_bytes);
}

void Model::apply_pins() {
  for (const Pin& pin : options_.pins) {
    check_pinned(session_.pin(pin.first_position, pin.tokens),
                 fmt::format("--pin {}:{}", pin.first_position, pin.tokens));
  }
}

std::vector<uint32_t> Model::tokenize(std::string_view text) {
  std::vector<uint32_t> tokens;
  check(session_.tokenize(api::text(text), [&tokens](std::span<const uint32_t> more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
  }));
  return tokens;
}

std::string_view Model::token_text(uint32_t token) const {
  std::string_view text;
  check(runtime_.token_text(token, text));
  return text;
}

}  // namespace thimble::host
