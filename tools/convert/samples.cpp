#include "tools/convert/samples.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <random>
#include <string>

#include "tools/convert/draft.h"
#include "tools/convert/encode.h"
#include "tools/convert/failure.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kMarkupBytes = 256;  // Larger values are control tokens.

// BPE numbers its tokens roughly by frequency, so the first words are the common ones.
constexpr size_t kCommonWords = 4096;
constexpr size_t kFewestWords = 1024;

// Ample for any sample, and a bound on what a device or a huge file can cost.
constexpr size_t kMostTextBytes = 16 * kMiB;

// Sessions that write at once. More would be a little faster, but each needs a cache.
constexpr uint32_t kBatchSequences = 16;

Tokens stream_opening(const schema::TokenizerT& tokenizer) {
  return tokenizer.bos_token == THIMBLE_NO_TOKEN ? Tokens{} : Tokens{tokenizer.bos_token};
}

// Whole words; or, in a vocabulary that has few, every token that is text.
Tokens list_words(const schema::TokenizerT& tokenizer) {
  const auto is_letter = [](uint8_t byte) { return (byte | 0x20U) - 'a' < 26; };
  Tokens words;
  Tokens texts;
  for (uint32_t token = 0; token + 1 < tokenizer.token_starts.size(); ++token) {
    const std::span bytes(tokenizer.token_bytes.data() + tokenizer.token_starts[token],
                          tokenizer.token_bytes.data() + tokenizer.token_starts[token + 1]);
    if (bytes.empty() || std::ranges::binary_search(tokenizer.control_tokens, token)) continue;
    texts.push_back(token);
    if (words.size() < kCommonWords && bytes.size() > 3 && bytes.front() == ' ' &&
        std::ranges::all_of(bytes.subspan(1), is_letter)) {
      words.push_back(token);
    }
  }
  if (texts.empty()) fail("tokenizer.json has no tokens for text");
  return words.size() >= kFewestWords ? words : texts;
}

Tokens open_user_turn(const schema::ChatFormatT& chat, const Engine& engine) {
  Tokens tokens;
  std::string text;
  const auto flush_text = [&] {
    std::ranges::copy(engine.tokenize(text), std::back_inserter(tokens));
    text.clear();
  };
  for (const Tokens& markup : {chat.stream_opening, chat.default_system_turn, chat.user->opening}) {
    for (const uint32_t value : markup) {
      if (value < kMarkupBytes) {
        text += static_cast<char>(value);
      } else {
        flush_text();
        tokens.push_back(value - kMarkupBytes);
      }
    }
  }
  flush_text();
  return tokens;
}

// Even without calibration, INT8 writes much as the checkpoint would.
Bytes quick_model(const schema::ModelT& base, const Checkpoint& checkpoint, uint32_t threads) {
  Draft draft = lay_out(base, checkpoint, Recipe("int8"), checkpoint.config().layers);
  Encoder(checkpoint, draft, threads).encode_all_uncalibrated();
  return draft.whole_file();
}

// Continues each prompt to `length` tokens, and calls `on_token` for each that it adds.
void continue_prompts(const Engine& engine, std::span<Tokens> sequences, uint32_t length,
                      uint64_t seed, const std::function<void()>& on_token) {
  for (size_t index = 0; index < sequences.size(); ++index) {
    thimble_session* session = engine.sessions()[index];
    Tokens& tokens = sequences[index];
    tokens.reserve(length);  // The session borrows the prompt, so it must not move.
    thimble_sampling sampling = THIMBLE_INIT(thimble_sampling);
    sampling.max_tokens = length - static_cast<uint32_t>(tokens.size());
    sampling.temperature = 1;
    sampling.seed = seed + index;
    sampling.ignore_stop_tokens = true;
    thimble_session_reset(session);
    check(thimble_prompt_tokens(session, tokens.data(), tokens.size()));
    check(thimble_generate(session, &sampling));
  }
  std::vector<thimble_event> events(sequences.size(), THIMBLE_INIT(thimble_event));
  do {
    check(thimble_step_batch(engine.sessions().data(), sequences.size(), events.data()));
    for (size_t index = 0; index < sequences.size(); ++index) {
      if (events[index].token == THIMBLE_NO_TOKEN) continue;
      sequences[index].push_back(events[index].token);
      on_token();
    }
  } while (std::ranges::any_of(
      events, [](const thimble_event& event) { return event.state != THIMBLE_STATE_IDLE; }));
}

}  // namespace

Tokens shuffled_words(const schema::TokenizerT& tokenizer, uint32_t count) {
  Tokens words = list_words(tokenizer);
  Tokens tokens = stream_opening(tokenizer);
  // The standard fixes this generator's output, but not what std::shuffle does with it.
  std::mt19937 random;
  for (size_t drawn = 0; drawn < count; ++drawn) {
    const size_t at = drawn % words.size();
    std::swap(words[at], words[at + random() % (words.size() - at)]);
    tokens.push_back(words[at]);
  }
  return tokens;
}

std::vector<Tokens> read_samples(const std::filesystem::path& file, const schema::ModelT& base,
                                 const Checkpoint& checkpoint, SampleShape shape) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(kMostTextBytes, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());

  // A model with one layer of zeros is enough to tokenize.
  const Engine engine(lay_out(base, checkpoint, Recipe(), 1).whole_file(), 1, shape.tokens, 1);
  const Tokens tokens = engine.tokenize(text);
  if (tokens.empty()) {
    fail("cannot read any text from {}; give --calibration a text file, or none", file.string());
  }

  const Tokens opening = stream_opening(*base.tokenizer);
  const size_t piece = shape.tokens - opening.size();
  const size_t stride = std::max(piece, tokens.size() / shape.sequences);
  std::vector<Tokens> samples;
  for (size_t first = 0; first < tokens.size() && samples.size() < shape.sequences;
       first += stride) {
    std::copy_n(&tokens[first], std::min(piece, tokens.size() - first),
                std::back_inserter(samples.emplace_back(opening)));
  }
  return samples;
}

std::vector<Tokens> write_samples(const schema::ModelT& base, const Checkpoint& checkpoint,
                                  SampleShape shape, uint32_t threads, Progress& progress) {
  constexpr std::string_view kTask = "writing calibration text";
  progress.update(kTask, 0, 1);
  const Engine engine(quick_model(base, checkpoint, threads), kBatchSequences, shape.tokens,
                      threads);

  const Tokens words = shuffled_words(*base.tokenizer, shape.sequences);
  const Tokens user_turn = base.chat ? open_user_turn(*base.chat, engine) : Tokens{};
  std::vector<Tokens> samples(shape.sequences, stream_opening(*base.tokenizer));
  uint64_t missing = 0;
  for (uint32_t index = 0; index < shape.sequences; ++index) {
    if (index % 2 == 0 && !user_turn.empty() && user_turn.size() < shape.tokens) {
      samples[index] = user_turn;
    } else {
      samples[index].push_back(words[words.size() - 1 - index]);
    }
    missing += shape.tokens - samples[index].size();
  }

  uint64_t written = 0;
  for (uint32_t first = 0; first < shape.sequences; first += kBatchSequences) {
    const uint32_t count = std::min(kBatchSequences, shape.sequences - first);
    continue_prompts(engine, std::span(samples).subspan(first, count), shape.tokens, first + 1,
                     [&] { progress.update(kTask, ++written, missing); });
  }
  return samples;
}

}  // namespace thimble::convert
