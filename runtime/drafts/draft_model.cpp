#include "runtime/drafts/draft_model.h"

#include <algorithm>

#include "format/checksum.h"
#include "runtime/compute/bisect.h"
#include "runtime/layers/patch_token.h"

namespace thimble::drafts {
namespace {

using kv::kPageSlots;

constexpr uint32_t kCacheTokens = 256;

// How much of a stream it reads when it starts. Copying from further back is left to the lookup, so
// reading more would cost more time than its better guesses saved.
constexpr uint32_t kStartTokens = 96;

// A stream that has these tokens where the state has them is taken to be the same. A temporary
// fork shows only its recent tokens, which must take in those not read yet too.
constexpr uint32_t kHashedTokens = sampling::RecentTokens::kCapacity / 2;

// The probability of the top token from which each grade after the first starts.
constexpr std::array<float, kModelGrades - 1> kConfidences = {0.2F, 0.35F, 0.5F, 0.7F, 0.9F};

bool same_vocabulary(const schema::Tokenizer& one, const schema::Tokenizer& other) {
  return std::ranges::equal(values_of(one.token_starts()), values_of(other.token_starts())) &&
         std::ranges::equal(values_of(one.token_bytes()), values_of(other.token_bytes()));
}

kv::Shape cache_shape_for(const ModelFile& model) {
  const kv::Shape least(model.decoder(), {});
  const auto is_small = [&](uint32_t chunks) {
    return least.with_chunks(chunks).tokens_held(least.int8_row) <= kCacheTokens;
  };
  return least.with_chunks(last_passing(
      least.least_chunks, std::max(least.least_chunks, least.most_useful_chunks()), is_small));
}

Engine make_draft_engine(Arena& arena, const LoadOptions& load, uint64_t workspace_bytes) {
  return {*load.kernels, load.workers, arena.take<uint8_t>(Purpose::workspace, workspace_bytes),
          workspace_bytes};
}

}  // namespace

Result<DraftModel::Plan> DraftModel::plan(const ModelFile& model, const ModelFile& target,
                                          const LoadOptions& load, uint32_t batch_tokens) {
  if (model.has_geometry())
    return Status{Code::unsupported, "the draft model is a geometry model, which takes no text"};
  if (!same_vocabulary(*model.model().tokenizer(), *target.model().tokenizer()))
    return Status{Code::mismatch, "the draft model has another vocabulary"};
  Plan plan{load, batch_tokens, target.decoder().vocabulary()};
  plan.ledger = measure<DraftModel>(model, plan);
  return plan;
}

DraftModel::DraftModel(Arena& arena, const ModelFile& model, const Plan& plan)
    : model_(take_weights(arena, model, 0, model.end_block(), plan.load)),
      batch_tokens_(plan.batch_tokens),
      vocabulary_(std::min(plan.vocabulary, model.decoder().vocabulary())),
      cache_shape_(cache_shape_for(model)),
      engine_(make_draft_engine(arena, plan.load,
                                Decoder::workspace_bytes(model, cache_shape_, batch_tokens_))),
      decoder_(arena, engine_, model_, batch_tokens_),
      tokens_(arena.take<uint32_t>(Purpose::sessions, batch_tokens_)),
      logits_(arena.take<float>(Purpose::logits, model.decoder().vocabulary())),
      recent_(arena),
      pool_(arena, cache_shape_, cache_shape_.quota, engine_.kernels),
      state_(arena, cache_shape_, pool_) {}

Guess DraftModel::guess(const Lookback& text, const sampling::Sampler& sampler) {
  if (!has_read(text)) restart(text);
  Sequence sequence{&state_};
  decoder_.ready(sequence);
  const auto unread = static_cast<uint32_t>(text.end() - state_.position());
  const auto room =
      static_cast<uint32_t>(std::min<uint64_t>(batch_tokens_, state_.cache().step_limit_tokens()));
  const bool catches_up = unread <= room;
  const uint32_t sure_tokens = std::min(unread - text.drafts(), room);

  // The drafts are computed again for each guess. That costs little, and nothing is taken back.
  sequence.drafts = catches_up ? text.drafts() : 0;
  sequence.logit_rows = catches_up ? 1 : 0;
  sequence.tokens = {tokens_, sure_tokens + sequence.drafts};
  for (uint32_t index = 0; index < sequence.tokens.size(); ++index) {
    const uint32_t token = text.at_age(unread - 1 - index);
    tokens_[index] = token < vocabulary_ ? token : 0;  // It cannot see a picture.
  }
  decoder_.forward({&sequence, 1}, logits_);
  state_.commit(sure_tokens);
  read_hash_ = hash_of_read(text);
  return catches_up ? pick(text, sampler) : Guess{};
}

// At the start of a page, so that its pages end where the stream's do and a chain lies in one.
void DraftModel::restart(const Lookback& text) {
  const uint32_t most_tokens = std::min(text.size(), kStartTokens);
  uint32_t tokens = 1;
  while (tokens < most_tokens && !is_patch(text.at_age(tokens))) ++tokens;
  const uint64_t start = (text.end() - tokens) / kPageSlots * kPageSlots;
  state_.reset(text.end() - start <= text.size() ? start : start + kPageSlots);
}

bool DraftModel::has_read(const Lookback& text) const {
  const uint64_t position = state_.position();
  if (position >= text.end() || position > text.end() - text.drafts()) return false;
  const uint64_t unread = text.end() - position;
  return unread <= kCacheTokens && unread + hashed_tokens() <= text.size() && hashed_tokens() > 0 &&
         hash_of_read(text) == read_hash_;
}

uint32_t DraftModel::hashed_tokens() const {
  const uint64_t read_tokens = state_.position() - state_.cache().pins().prefix().first;
  return static_cast<uint32_t>(std::min<uint64_t>(read_tokens, kHashedTokens));
}

uint64_t DraftModel::hash_of_read(const Lookback& text) const {
  const auto unread = static_cast<uint32_t>(text.end() - state_.position());
  const uint32_t end_age = std::min(unread + hashed_tokens(), text.size());
  uint64_t hash = 0;
  for (uint32_t age = unread; age < end_age; ++age) hash = hash_more(hash, text.at_age(age));
  return hash;
}

Guess DraftModel::pick(const Lookback& text, const sampling::Sampler& sampler) {
  const kernels::KernelSet& kernels = engine_.kernels;
  const std::span logits(logits_, vocabulary_);
  if (!kernels.all_finite(logits_, vocabulary_)) return {};
  recent_.clear();
  for (uint32_t age = std::min(text.size(), sampling::RecentTokens::kCapacity); age-- > 0;)
    recent_.push(text.at_age(age));
  sampler.penalize(logits, recent_);

  const float top = kernels.maximum(logits_, vocabulary_);
  const auto token = static_cast<uint32_t>(std::ranges::find(logits, top) - logits.begin());
  const float confidence = 1 / kernels.exponentiate(logits_, vocabulary_, top, kernels::kLog2E);
  const auto passed = std::ranges::upper_bound(kConfidences, confidence) - kConfidences.begin();
  return {token, static_cast<Grade>(kFirstModelGrade + passed)};
}

}  // namespace thimble::drafts
