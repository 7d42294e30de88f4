#include <cmath>
#include <filesystem>

#include "tools/cli/bench/bench.h"
#include "tools/cli/common/session_file.h"
#include "tools/host/console.h"
#include "tools/host/files/temporary_folder.h"
#include "tools/host/interrupt.h"
#include "tools/host/json.h"
#include "tools/host/model/enum_names.h"
#include "tools/host/size.h"
#include "tools/host/stopwatch.h"

namespace thimble::host::cli {
namespace {

constexpr uint32_t kTurns = 10;
constexpr uint32_t kTurnTokens = 100;
constexpr uint32_t kShortTokens = 64;

using Timings = std::vector<double>;  // In seconds, one for each repeat.
using StoreStats = thimble_store_stats;

struct ChatTimings {
  uint64_t computed_tokens = 0;
  Timings whole;
  Timings last_turn;

  Json json() const {
    return {{"computed_tokens", computed_tokens},
            {"seconds", median(whole)},
            {"last_turn_seconds", median(last_turn)}};
  }
};

struct ParkingRuns {
  uint32_t tokens;
  thimble_park_level level;
  uint64_t fp16_bytes;           // Keys and values alone, without their records.
  std::vector<StoreStats> runs;  // A store keeps only totals and maxima, so each had its own.

  Json json() const {
    const auto seconds = [this](uint64_t StoreStats::*nanoseconds) {
      Timings timings;
      for (const StoreStats& run : runs) timings.push_back(to_seconds(run.*nanoseconds));
      return median(timings);
    };
    const StoreStats& sizes = runs.front();
    return {
        {"tokens", tokens},
        {"level", kParkLevelNames.at(level)},
        {"fp16_bytes", fp16_bytes},
        {"bytes_before_parking", sizes.bytes_before_parking},
        {"bytes_after_parking", sizes.bytes_after_parking},
        {"lz4_ratio",
         static_cast<double>(sizes.bytes_before_lz4) / static_cast<double>(sizes.bytes_after_lz4)},
        {"parking_seconds", seconds(&StoreStats::parking_nanoseconds)},
        {"longest_parking_step_seconds", seconds(&StoreStats::longest_parking_step_nanoseconds)},
        {"unparking_seconds", seconds(&StoreStats::unparking_nanoseconds)},
        {"longest_unparking_step_seconds",
         seconds(&StoreStats::longest_unparking_step_nanoseconds)}};
  }
};

// The machine drifts, so each run is compared with its neighbour in time.
double median_ratio(Timings one, const Timings& other) {
  for (size_t run = 0; run < one.size(); ++run) one[run] /= other[run];
  return median(one);
}

// Returns the last token.
uint32_t generate(api::Session& session, uint32_t tokens) {
  uint32_t last = 0;
  check(session.generate(reply_of_exactly(tokens)));
  step_until_idle(session, [&last](const thimble_event& event) {
    if (interrupted()) throw Finished();  // Ctrl-C is caught, so that the temporary folder goes.
    last = event.token;
  });
  return last;
}

// A turn is timed up to the first token of its reply, which is returned.
uint32_t time_turn(api::Session& session, std::span<const uint32_t> tokens, thimble_reuse reuse,
                   ChatTimings& chat) {
  const thimble_prompt whole = {.struct_size = sizeof(thimble_prompt),
                                .tokens = tokens.data(),
                                .token_count = tokens.size(),
                                .reuse = reuse,
                                .reply_tokens = 1};
  const Stopwatch stopwatch;
  check(session.prompt_whole(whole));
  const uint32_t token = generate(session, 1);
  chat.last_turn.back() = stopwatch.seconds();
  chat.whole.back() += chat.last_turn.back();
  chat.computed_tokens = statistics_of<thimble_session_stats>(session).computed_tokens;
  return token;
}

// The machine's speed drifts, so the two chats take turns.
Json time_chats(Model& model, uint32_t repeats) {
  ChatTimings with;
  ChatTimings without;
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
    std::vector<uint32_t> tokens = random_tokens(model, kTurns * kTurnTokens + 1);
    model.restart();
    api::Session other;
    check(other.open(model.runtime()));
    for (Timings* timings : {&with.whole, &with.last_turn, &without.whole, &without.last_turn})
      timings->push_back(0);
    for (size_t turn = 1; turn <= kTurns; ++turn) {
      const std::span prompt = std::span(tokens).first(turn * kTurnTokens);
      time_turn(other, prompt, THIMBLE_REUSE_OFF, without);
      tokens[prompt.size()] = time_turn(model.session(), prompt, THIMBLE_REUSE_EXACT, with);
    }
  }
  return {{"with_reuse", with.json()},
          {"without_reuse", without.json()},
          {"speedup", median_ratio(without.whole, with.whole)},
          {"last_turn_speedup", median_ratio(without.last_turn, with.last_turn)}};
}

Json time_snapshots(Model& model, const std::string& path, uint32_t repeats) {
  Timings loads;
  Timings saves;
  for (uint32_t repeat = 0; repeat < repeats; ++repeat) {
    const Stopwatch loading;
    load_session(model, path);
    loads.push_back(loading.seconds());
    const Stopwatch saving;
    check(model.session().save(path.c_str()), path);
    saves.push_back(saving.seconds());
  }
  return {{"bytes", std::filesystem::file_size(path)},
          {"save_seconds", median(saves)},
          {"load_seconds", median(loads)}};
}

// The worker must be running. Either way the saved session lies idle in the store.
double time_decode(Model& model, uint32_t tokens, const std::string& idle_path, bool parking_due) {
  constexpr const char* kIdleId = "idle";
  api::Session idle;
  check(idle.open(model.runtime(), kIdleId));
  check(idle.load(idle_path.c_str()), idle_path);
  idle.close();
  const std::vector<uint32_t> prompt = random_tokens(model, 1);
  model.restart();
  check(model.session().prompt(prompt));

  const Stopwatch stopwatch;
  if (parking_due) check(model.runtime().park(kIdleId, THIMBLE_PARK_HYBRID));
  generate(model.session(), tokens);
  const double seconds = stopwatch.seconds();
  check(model.runtime().remove(kIdleId));
  return seconds;
}

Json time_decodes(Model& model, const std::string& idle_path, const BenchOptions& options) {
  check(model.runtime().start_parking());
  Timings alone;
  Timings with_parking;
  for (uint32_t repeat = 0; repeat < options.repeats; ++repeat) {
    alone.push_back(time_decode(model, options.decode_tokens, idle_path, false));
    with_parking.push_back(time_decode(model, options.decode_tokens, idle_path, true));
  }
  return {{"tokens_per_s", per_second(options.decode_tokens, median(alone))},
          {"parking_due_tokens_per_s", per_second(options.decode_tokens, median(with_parking))},
          {"speed_ratio", median_ratio(alone, with_parking)}};
}

Json measure_store(const BenchOptions& options) {
  const CatchInterrupts catch_interrupts(CatchInterrupts::Times::once);
  const TemporaryFolder folder;
  const auto file_for = [&](uint32_t tokens) {
    return folder.path() + '/' + std::to_string(tokens);
  };
  std::optional<Model> model(options.model);
  const thimble_model_info& shape = model->shape();
  const uint64_t fp16_token_bytes =
      uint64_t{shape.layers} * shape.kv_heads * shape.head_size * 2 * sizeof(uint16_t);
  std::vector<ParkingRuns> parkings;
  for (const uint32_t count : {options.depth_tokens, kShortTokens}) {  // This also warms up.
    const std::vector<uint32_t> tokens = random_tokens(*model, count);
    const std::string path = file_for(count);
    model->restart();
    check(model->session().prompt(tokens));
    generate(model->session(), 1);
    check(model->session().save(path.c_str()), path);
    for (const auto level : {THIMBLE_PARK_LOSSLESS, THIMBLE_PARK_PRECISION, THIMBLE_PARK_HYBRID})
      parkings.push_back({count, level, count * fp16_token_bytes});
    if (count == kShortTokens) break;  // It may be the depth too.
  }

  const std::string deep_path = file_for(options.depth_tokens);
  Json report = {{"kernels", model->runtime().kernels()},
                 {"threads", model->runtime().threads()},
                 {"depth_tokens", options.depth_tokens}};
  report["chat"] = time_chats(*model, options.repeats);
  report["snapshot"] = time_snapshots(*model, deep_path, options.repeats);
  report["decode"] = time_decodes(*model, deep_path, options);
  for (uint32_t repeat = 0; repeat < options.repeats; ++repeat) {
    for (ParkingRuns& parking : parkings) {
      load_session(model.emplace(options.model), file_for(parking.tokens));
      model->park(parking.level);
      generate(model->session(), 1);
      parking.runs.push_back(model->store_stats());
    }
  }
  for (const ParkingRuns& parking : parkings) report["parking"].push_back(parking.json());
  return report;
}

void print_store_table(const Json& report) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  const auto real = [](const Json& value) { return value.get<double>(); };
  const auto ms = [](const Json& seconds) { return 1e3 * seconds.get<double>(); };
  print("kernels   {}, threads {}\n\n", text(report["kernels"]), report["threads"].dump());

  const Json& chat = report["chat"];
  print("{} turns of {}   computed      all ms  last turn ms\n", kTurns, kTurnTokens);
  for (const auto& [label, key] :
       {std::pair{"with reuse", "with_reuse"}, {"without", "without_reuse"}}) {
    print("{:<16}{:>10}{:>12.1f}{:>14.1f}\n", label, chat[key]["computed_tokens"].dump(),
          ms(chat[key]["seconds"]), ms(chat[key]["last_turn_seconds"]));
  }
  print("{:<26}{:>12.2f}{:>14.2f}\n\n", "times faster", real(chat["speedup"]),
        real(chat["last_turn_speedup"]));

  print(
      "tokens level        as FP16     before     parked    LZ4  park ms longest  unpark ms "
      "longest\n");
  for (const Json& row : report["parking"]) {
    const double lz4 = row["lz4_ratio"];
    print("{:>6} {:<9}{:>11}{:>11}{:>11}{:>7}{:>9.1f}{:>8.2f}{:>11.1f}{:>8.2f}\n",
          row["tokens"].dump(), text(row["level"]), format_size(row["fp16_bytes"]),
          format_size(row["bytes_before_parking"]), format_size(row["bytes_after_parking"]),
          std::isfinite(lz4) ? fmt::format("{:.3f}", lz4) : "-", ms(row["parking_seconds"]),
          ms(row["longest_parking_step_seconds"]), ms(row["unparking_seconds"]),
          ms(row["longest_unparking_step_seconds"]));
  }

  const Json& decode = report["decode"];
  print("\ndecode    {:.1f} tokens/s, and {:.1f} while parking is due: {:.3f} times\n",
        real(decode["tokens_per_s"]), real(decode["parking_due_tokens_per_s"]),
        real(decode["speed_ratio"]));
  const Json& snapshot = report["snapshot"];
  print("snapshot  {} for {} tokens, saved in {:.0f} ms and loaded in {:.0f} ms\n",
        format_size(snapshot["bytes"]), report["depth_tokens"].dump(), ms(snapshot["save_seconds"]),
        ms(snapshot["load_seconds"]));
}

}  // namespace

void bench_store(const BenchOptions& options) {
  const Json report = measure_store(options);
  options.json ? print_json(report) : print_store_table(report);
}

}  // namespace thimble::host::cli
