#include "tests/fuzz/random_calls.h"

#include <algorithm>

#include "runtime/tokenizer/utf8.h"
#include "tests/fuzz/expect.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

constexpr uint64_t kMostArenaBytes = 8 * kMiB;
constexpr uint32_t kMostVocabulary = 4096;
constexpr uint32_t kStepsToFinish = 400;
constexpr std::array kIds = {"a", "b", "c", "d", "e", "f"};

const char* choose_id(Choices& choices) { return kIds[choices.below(kIds.size())]; }

}  // namespace

std::unique_ptr<RandomCalls> RandomCalls::start(const TinyModel& model,
                                                const thimble_config& config, Trust trust,
                                                Achievements& done) {
  const thimble_file file = model.file();
  auto info = api::defaults<thimble_model_info>();
  auto plan = api::defaults<thimble_plan>();
  if (!worked(thimble_describe(&file, &info)) ||
      !worked(thimble_plan_memory(&file, &config, &plan)) || plan.arena_bytes > kMostArenaBytes ||
      info.vocabulary > kMostVocabulary)
    return nullptr;
  DirtyArena arena(plan.arena_bytes);
  thimble_runtime* runtime = nullptr;
  if (!worked(thimble_create(&file, &config, arena.data(), arena.size(), &runtime))) return nullptr;
  return std::unique_ptr<RandomCalls>(
      new RandomCalls(std::move(arena), runtime, info, trust, done));
}

RandomCalls::RandomCalls(DirtyArena arena, thimble_runtime* runtime,
                         const thimble_model_info& model, Trust trust, Achievements& done)
    : arena_(std::move(arena)),
      runtime_(runtime),
      model_(model),
      trust_(trust),
      done_(done),
      inspector_(runtime),
      flash_(512 * kKiB) {
  logits_.fill(std::vector<float>(size_t{kProbeTokens} * model.vocabulary));
  if (model.tile_pixels > 0) expect_ok(thimble_enable_images(runtime));
  expect_ok(thimble_session_open(runtime, sessions_.data()));
}

RandomCalls::~RandomCalls() { thimble_destroy(runtime_); }

void RandomCalls::call(Choices& choices, uint32_t patience) {
  const uint32_t seat = choices.below(kSeats);
  thimble_session* session = sessions_[seat];
  const uint32_t kind = choices.below(24);
  const bool ends_stream = kind >= 17;
  if (session == nullptr) {
    open(seat, choices);
  } else if (!ends_stream || choices.one_in(patience)) {
    switch (kind) {
      case 0:
      case 1:
      case 2: append(seat, choices); break;
      case 3:
      case 4: chat(seat, choices, false); break;
      case 5:
      case 6: reply(seat, choices); break;
      case 7:
      case 8: watch(seat, choices); break;
      case 9: ask(seat, choices); break;
      case 10: undo(seat); break;
      case 11: pin(seat, choices); break;
      case 12: thimble_cancel(session); break;
      case 13: save(seat); break;
      case 14: use_store(choices); break;
      case 15: report(seat, choices); break;
      case 16: close(seat); break;
      case 17:
      case 18:
      case 19: chat(seat, choices, true); break;
      case 20: replace(seat, choices); break;
      case 21: load(seat); break;
      case 22: make_twin(seat, (seat + 1) % kSeats); break;
      default: thimble_session_reset(session);
    }
  }
  inspect();
  step(choices.among({kStepsToFinish, kStepsToFinish, kStepsToFinish, 0U, 1U, 3U}));
}

void RandomCalls::empty() {
  for (thimble_session*& session : sessions_)
    thimble_session_close(std::exchange(session, nullptr));
  for (const char* id : kIds) worked(thimble_store_remove(runtime_, id));
  inspect();
  auto store = api::defaults<thimble_store_stats>();
  worked(thimble_store_statistics(runtime_, &store));
  expect(store.sessions == 0 &&
             (store.shared_prefixes > 0 || unwrap(runtime_).context().pool.taken().chunks == 0),
         "with no session, no page is taken");
}

template <class Call>
bool RandomCalls::attempt(uint32_t seat, const Call& call) {
  const thimble_session_stats before = statistics(seat);
  const thimble_status status = call(sessions_[seat]);
  const thimble_session_stats after = statistics(seat);
  done_.computed_tokens +=
      after.computed_tokens - std::min(after.computed_tokens, before.computed_tokens);
  if (worked(status) || trust_ == Trust::forged) return worked(status);
  expect(status.code != THIMBLE_ERROR_NOT_FINITE && status.code != THIMBLE_ERROR_CORRUPT,
         status.reason);
  expect(after.position == before.position, "a call that is refused leaves the stream alone");
  return false;
}

thimble_session_stats RandomCalls::statistics(uint32_t seat) const {
  auto stats = api::defaults<thimble_session_stats>();
  expect_ok(thimble_session_statistics(sessions_[seat], &stats));
  return stats;
}

void RandomCalls::inspect() {
  inspector_.check_pool(sessions_);
  for (uint32_t seat = 0; seat < kSeats; ++seat) {
    if (sessions_[seat] == nullptr) continue;
    Inspector::check_indices(sessions_[seat], model_);
    if (trust_ == Trust::forged) continue;
    Inspector::check_stream(sessions_[seat]);
    done_.longest_stream_tokens = std::max(done_.longest_stream_tokens, statistics(seat).position);
  }
}

// ---- Sessions ----

void RandomCalls::open(uint32_t seat, Choices& choices) {
  const bool stored = unwrap(runtime_).plan().settings.stored_sessions > 0 && !choices.one_in(8);
  worked(stored ? thimble_store_open(runtime_, choose_id(choices), &sessions_[seat])
                : thimble_session_open(runtime_, &sessions_[seat]));
}

// Without a store that would end the stream, which a reset does too.
void RandomCalls::close(uint32_t seat) {
  if (unwrap(runtime_).plan().settings.stored_sessions == 0) return;
  thimble_session_close(std::exchange(sessions_[seat], nullptr));
}

void RandomCalls::use_store(Choices& choices) {
  const char* id = choose_id(choices);
  switch (choices.below(12)) {
    case 0: worked(thimble_store_copy(runtime_, id, choose_id(choices))); return;
    case 1: worked(thimble_store_touch(runtime_, id)); return;
    case 2: worked(thimble_store_reset(runtime_, id)); return;
    case 3: worked(thimble_store_remove(runtime_, id)); return;
    default: break;
  }
  // Nothing becomes due by age, so that a run depends on its choices alone.
  const thimble_parking parking = {.struct_size = sizeof parking,
                                   .idle_milliseconds = UINT32_MAX,
                                   .step_bytes = choices.among({0U, 1U, 5000U})};
  worked(thimble_parking_configure(runtime_, &parking));
  worked(thimble_park(runtime_, id, static_cast<int32_t>(choices.below(THIMBLE_PARK_AUTO))));
  bool parked = true;
  for (uint32_t left = choices.among({1U, 3U, 100U}); left > 0 && parked; --left) {
    parked = worked(thimble_parking_step(runtime_, &parked)) && parked;
    done_.parking_steps += parked ? 1 : 0;
  }
}

// ---- Prompts ----

void RandomCalls::append(uint32_t seat, Choices& choices) {
  const uint32_t way = choices.below(4);
  const auto tokens = choose_tokens(choices, statistics(seat).position, choices.among({70U, 700U}));
  const thimble_text text = choose_text(choices);
  done_.appends += attempt(seat, [&](thimble_session* session) {
    if (way == 0) return thimble_evaluate(session, tokens.data(), tokens.size(), nullptr);
    if (way == 1) return thimble_prompt_text(session, &text);
    return thimble_prompt_tokens(session, tokens.data(), tokens.size());
  });
}

void RandomCalls::chat(uint32_t seat, Choices& choices, bool whole) {
  Seat& own = seats_[seat];
  Chat& next = own.chats[1 - own.borrowed] = own.chats[own.borrowed];
  next.go_on(choices, model_.tile_pixels > 0);
  const std::span messages = next.messages();
  const thimble_prompt prompt = {.struct_size = sizeof prompt,
                                 .messages = messages.data(),
                                 .message_count = messages.size(),
                                 .reuse = choices.among<int32_t>({0, 0, 3, 3, 2})};
  const uint64_t before = statistics(seat).position;
  const bool accepted = attempt(seat, [&](thimble_session* session) {
    return whole ? thimble_prompt_whole(session, &prompt, nullptr)
                 : thimble_prompt_chat(session, &messages.back(), 1);
  });
  if (!accepted) return;
  own.borrowed = 1 - own.borrowed;
  const uint64_t after = statistics(seat).position;
  done_.rewinds += after > 0 && after < before ? 1 : 0;
  if (!choices.one_in(4)) reply(seat, choices);
}

void RandomCalls::replace(uint32_t seat, Choices& choices) {
  const auto tokens = choose_tokens(choices, 0, 1500);
  const thimble_text text = choose_text(choices);
  const thimble_prompt prompt = {.struct_size = sizeof prompt,
                                 .text = tokens.empty() ? &text : nullptr,
                                 .tokens = tokens.data(),
                                 .token_count = tokens.size()};
  attempt(seat, [&](thimble_session* session) {
    return thimble_prompt_whole(session, &prompt, nullptr);
  });
}

void RandomCalls::undo(uint32_t seat) { done_.rewinds += attempt(seat, thimble_undo); }

void RandomCalls::reply(uint32_t seat, Choices& choices) {
  if (choices.one_in(8)) {
    worked(thimble_predict(sessions_[seat], logits_[0].data()));
    return;
  }
  const std::string_view schema = choose_schema(choices);
  const thimble_sampling sampling = choose_sampling(choices);
  worked(thimble_constrain(sessions_[seat], schema.data(), schema.size(), nullptr));
  attempt(seat, [&](thimble_session* session) { return thimble_generate(session, &sampling); });
}

void RandomCalls::watch(uint32_t seat, Choices& choices) {
  for (uint32_t left = 1 + choices.below(4); left > 0; --left) {
    milliseconds_ += choices.among({1000U, 1000U, 1000U, 600'000U});
    const thimble_frame frame = {sizeof frame, choose_image(choices), milliseconds_,
                                 choices.one_in(2)};
    auto report = api::defaults<thimble_frame_report>();
    if (!attempt(seat,
                 [&](thimble_session* session) { return thimble_watch(session, &frame, &report); }))
      return;
    done_.frames += report.frame != THIMBLE_NO_FRAME ? 1 : 0;
    done_.evicted_slots += report.evicted_slots;
  }
}

void RandomCalls::ask(uint32_t seat, Choices& choices) {
  const thimble_text text = choose_text(choices);
  // By its length, which takes no further choice.
  const auto put = text.bytes % 3 == 0 ? thimble_prompt_frame_question : thimble_prompt_question;
  const std::array judged = {api::text("Rain?"), api::text("Who is there?")};
  std::array<float, judged.size()> probabilities{};
  if (text.bytes % 2 == 0)
    worked(
        thimble_judge_frame(sessions_[seat], judged.data(), judged.size(), probabilities.data()));
  if (!attempt(seat, [&](thimble_session* session) { return put(session, &text); })) return;
  ++done_.questions;
  if (!choices.one_in(4)) reply(seat, choices);
}

void RandomCalls::pin(uint32_t seat, Choices& choices) {
  const uint64_t now = statistics(seat).position;
  const uint64_t first = std::max<uint64_t>(now + choices.below(160), 120) - 120;
  const uint32_t tokens = choices.among({1U, 1U, 5U, 33U, 150U});
  done_.pins +=
      attempt(seat, [&](thimble_session* session) { return thimble_pin(session, first, tokens); });
}

// ---- Computing ----

void RandomCalls::step(uint32_t most_steps) {
  std::array<thimble_session*, kSeats> batch{};
  const auto count = static_cast<size_t>(
      std::ranges::remove_copy(sessions_, batch.begin(), nullptr).out - batch.begin());
  for (bool busy = true; busy && most_steps > 0; --most_steps) {
    std::array<thimble_event, kSeats> events{api::defaults<thimble_event>()};
    for (size_t i = 0; i < count; ++i)
      done_.computed_tokens -= session::unwrap(batch[i]).statistics().computed_tokens;
    const thimble_status status = thimble_step_batch(batch.data(), count, events.data());
    expect(
        worked(status) || trust_ == Trust::forged || status.code == THIMBLE_ERROR_INVALID_ARGUMENT,
        "a step fails only for an empty prompt");
    busy = false;
    for (size_t i = 0; i < count; ++i) {
      const thimble_event& event = events[i];
      expect(utf8::is_valid({event.text, event.text_bytes}), "a reply is in whole characters");
      Seat& seat = seats_[std::ranges::find(sessions_, batch[i]) - sessions_.begin()];
      seat.chats[seat.borrowed].add_reply_text(event);
      done_.computed_tokens += session::unwrap(batch[i]).statistics().computed_tokens;
      done_.evicted_slots += event.evicted_slots;
      done_.cancellations += event.finish == THIMBLE_FINISH_CANCELLED ? 1 : 0;
      busy = busy || event.state != THIMBLE_STATE_IDLE;
    }
    inspector_.check_pool(sessions_);
  }
  inspect();
}

// ---- Snapshots and reports ----

void RandomCalls::save(uint32_t seat) {
  const thimble_storage storage = flash_.storage();
  done_.saves += attempt(
      seat, [&](thimble_session* session) { return thimble_session_save(session, &storage); });
}

void RandomCalls::load(uint32_t seat) {
  const thimble_storage storage = flash_.storage();
  const thimble_status status = thimble_session_load(sessions_[seat], &storage);
  expect(worked(status) || trust_ == Trust::forged || status.code == THIMBLE_ERROR_WRONG_STATE ||
             status.code == THIMBLE_ERROR_NOT_FOUND,
         "what was saved loads");
}

void RandomCalls::make_twin(uint32_t seat, uint32_t other) {
  const uint64_t saves = done_.saves;
  save(seat);
  if (done_.saves == saves || sessions_[other] == nullptr || trust_ == Trust::forged) return;
  thimble_session_reset(sessions_[other]);
  load(other);
  expect(probe(seat, logits_[0]) && probe(other, logits_[1]) && same_bits(logits_[0], logits_[1]),
         "a loaded session goes on as the saved one does");
  ++done_.twins;
}

// Enough tokens to age the rings, after a question if the stream is of frames.
bool RandomCalls::probe(uint32_t seat, std::vector<float>& logits) {
  static constexpr std::array<uint32_t, kProbeTokens> kTokens = {50, 60, 70};
  const thimble_text question = api::text("Who?");
  if (worked(thimble_prompt_question(sessions_[seat], &question)))
    expect_ok(thimble_predict(sessions_[seat], logits.data()));
  return attempt(seat, [&](thimble_session* session) {
    return thimble_evaluate(session, kTokens.data(), kTokens.size(), logits.data());
  });
}

void RandomCalls::report(uint32_t seat, Choices& choices) {
  thimble_session* session = sessions_[seat];
  const uint32_t layer = choices.among({THIMBLE_ALL_LAYERS, 0U, 1U, 2U});
  auto cache = api::defaults<thimble_cache_stats>();
  auto frames = api::defaults<thimble_frame_stats>();
  std::array<uint64_t, THIMBLE_KIND_COUNT> kinds{};
  const thimble_text text = choose_text(choices);
  worked(thimble_cache_statistics(session, layer, &cache));
  expect_ok(thimble_frame_statistics(session, &frames));
  worked(thimble_count_frame_slots(session, layer, frames.frames / 2, kinds.data()));
  worked(thimble_tokenize(
      session, &text, [](void*, const uint32_t*, size_t) {}, nullptr));
  worked(thimble_store_list(
      runtime_, [](void*, const thimble_stored_session*) {}, nullptr));
  thimble_profile(runtime_, choices.one_in(2));
}

}  // namespace thimble::testing
