// Tables that stay on storage.
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "format/model_file.h"
#include "tests/support/runner.h"

namespace thimble::testing {
namespace {

// Its embedding takes several blocks.
constexpr uint32_t kLongVocabulary = 4000;

const TinyModel& untied_model() {
  static const TinyModel model =
      make_tiny_model({.vocabulary = kLongVocabulary, .tied = false}, "fp32");
  return model;
}

// A file whose mapping has only its head. The weights can only be read.
struct Disk {
  explicit Disk(const TinyModel& model) : bytes(model.bytes), mapping(model.bytes) {
    head_bytes = static_cast<size_t>(ModelFile::open(bytes.data(), bytes.size())->head_bytes());
    std::ranges::fill(std::span(mapping).subspan(head_bytes), 0xFF);
  }

  thimble_file file() {
    const auto read = [](void* context, uint64_t offset, void* out, size_t count) {
      Disk& disk = *static_cast<Disk*>(context);
      disk.read_bytes += count;
      std::memcpy(out, &disk.bytes[static_cast<size_t>(offset)], count);
      return !disk.fails;
    };
    return {mapping.data(), mapping.size(), read, this};
  }

  convert::Bytes bytes;
  convert::Bytes mapping;
  size_t head_bytes = 0;
  std::atomic<uint64_t> read_bytes{0};
  bool fails = false;
};

struct PagedRun {
  PagedRun(const TinyModel& model, const thimble_config& config)
      : disk(model), plan(plan_of(model, config)), arena(static_cast<size_t>(plan.arena_bytes)) {
    const thimble_file file = disk.file();
    const thimble_config whole = sized(config);
    must(thimble_create(&file, &whole, arena.data(), arena.size(), &runtime));
    must(thimble_session_open(runtime, &session));
  }
  ~PagedRun() { thimble_destroy(runtime); }
  PagedRun(const PagedRun&) = delete;
  PagedRun& operator=(const PagedRun&) = delete;

  Disk disk;
  thimble_plan plan;
  convert::Bytes arena;
  thimble_runtime* runtime = nullptr;
  thimble_session* session = nullptr;
};

void check_paged(const TinyModel& model, int32_t paging) {
  Tokens tokens = random_tokens(150);
  for (uint32_t i = 0; i < tokens.size(); i += 2) tokens[i] = kLongVocabulary - 1 - i * 25;
  const Logits expected = Runner(model).evaluate(tokens);

  PagedRun run(model, {.batch_tokens = 512, .threads = 2, .paging = paging});
  REQUIRE(run.plan.paged_bytes > 2 * kChecksumBlockBytes);
  CHECK(run.disk.read_bytes + run.plan.paged_bytes == model.bytes.size());
  CHECK(run.plan.arena_bytes + run.plan.paged_bytes <
        plan_of(model, {.batch_tokens = 512}).arena_bytes + kChecksumBlockBytes + kKiB);
  Logits logits(expected.size());
  must(thimble_evaluate(run.session, tokens.data(), tokens.size(), logits.data()));
  CHECK(same_bits(logits, expected));
}

TEST_CASE("a paged embedding is not loaded, and gives the same logits") {
  check_paged(untied_model(), THIMBLE_PAGE_ALL);
}

TEST_CASE("so does a per-layer embedding, alone or with the other") {
  const TinyModel model = make_tiny_model(
      {.layers = 6, .vocabulary = kLongVocabulary, .tied = false, .family = "gemma4"}, "fp32");
  check_paged(model, THIMBLE_PAGE_PER_LAYER);
  check_paged(model, THIMBLE_PAGE_ALL);
}

TEST_CASE("nothing is paged unless it is asked for, and is only a table") {
  CHECK(plan_of(untied_model(), {}).paged_bytes == 0);
  CHECK(plan_of(untied_model(), {.paging = THIMBLE_PAGE_PER_LAYER}).paged_bytes == 0);
  const TinyModel tied = edited(untied_model(), [](schema::ModelT& model) {
    model.decoder->head = model.decoder->embedding;
  });
  CHECK(plan_of(tied, {.paging = THIMBLE_PAGE_ALL}).paged_bytes == 0);
  CHECK_THROWS(plan_of(tied, {.paging = THIMBLE_PAGE_ALL + 1}));
}

TEST_CASE("a row that is damaged or cannot be read fails its step, and empties the session") {
  PagedRun run(untied_model(), {.paging = THIMBLE_PAGE_ALL});
  const Tokens tokens(40, 1500);
  const auto position = [&] {
    auto stats = api::defaults<thimble_session_stats>();
    must(thimble_session_statistics(run.session, &stats));
    return stats.position;
  };
  const auto send = [&] {
    auto prompt = api::defaults<thimble_prompt>();
    prompt.tokens = tokens.data();
    prompt.token_count = tokens.size();
    uint64_t reused = 0;
    must(thimble_prompt_whole(run.session, &prompt, &reused));
    CHECK(reused == 0);
    auto event = api::defaults<thimble_event>();
    const int32_t code = thimble_step(run.session, &event).code;
    CHECK(event.state == THIMBLE_STATE_IDLE);
    if (code != THIMBLE_OK) CHECK(position() == 0);
    return code;
  };
  uint8_t& byte = run.disk.bytes[run.disk.head_bytes + kChecksumBlockBytes + 9];
  byte ^= 1U;
  CHECK(send() == THIMBLE_ERROR_CORRUPT);
  CHECK(thimble_evaluate(run.session, tokens.data(), 1, nullptr).code == THIMBLE_ERROR_CORRUPT);
  CHECK(position() == 0);
  byte ^= 1U;
  run.disk.fails = true;
  CHECK(send() == THIMBLE_ERROR_IO);
  run.disk.fails = false;
  CHECK(send() == THIMBLE_OK);
}

}  // namespace
}  // namespace thimble::testing
