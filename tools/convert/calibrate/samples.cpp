#include "tools/convert/calibrate/samples.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <random>
#include <string>

#include "tools/convert/base/failure.h"
#include "tools/convert/calibrate/fixed_texts.h"
#include "tools/convert/calibrate/layerwise.h"
#include "tools/convert/write/packer.h"
#include "tools/host/files/text_decoder.h"

namespace thimble::convert {
namespace {

// BPE numbers its tokens roughly by frequency, so the first words are the common ones.
constexpr size_t kCommonWords = 4096;
constexpr size_t kFewestWords = 1024;

// Ample for any sample, and a bound on what a device or a huge file can cost.
constexpr size_t kMostTextBytes = 16 * kMiB;

constexpr uint32_t kFewestSampleTokens = 16;

// Sessions that write at once, which share each read of the weights, and the most that their caches
// take.
constexpr uint32_t kBatchSequences = 32;
constexpr uint64_t kMostWriterBytes = 640 * kMiB;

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

// Of every eight, three open a document, two make a request, and one opens a user's turn. The rest
// are empty, as are those that need a chat format where there is none.
Sample choose_prompt(const schema::ModelT& base, uint32_t index, const LoadedModel& model) {
  const uint32_t round = index / 8;
  const uint32_t place = index % 8;
  if (place < 3) {
    const auto openings = document_openings();
    Sample sample = {stream_opening(*base.tokenizer)};
    std::ranges::copy(model.tokenize(openings[(3 * round + place) % openings.size()]),
                      std::back_inserter(sample.tokens));
    return sample;
  }
  if (!base.chat || place > 5) return {};
  if (place == 5) return open_user_turn(*base.chat, model);
  const auto requests = user_requests();
  return make_request(*base.chat, requests[(2 * round + place - 3) % requests.size()], model);
}

// Computes a prompt up to the end of its last picture, and returns how many tokens that took.
size_t show_pictures(const LoadedModel& model, thimble_session* session, const Sample& sample) {
  if (sample.picture_rows.empty()) return 0;
  uint32_t position = 0;
  const auto overwrite = [&](const TappedRows& shown) {
    if (shown.layer != 0 || shown.site != Site::layer_input) return;
    for (uint32_t token = 0; token < shown.tokens; ++token) {
      const auto found = sample.picture_rows.find(position++);
      if (found != sample.picture_rows.end()) std::ranges::copy(found->second, shown.rows[token]);
    }
  };
  const size_t count = sample.picture_rows.rbegin()->first + 1;
  with_tap(overwrite, [&](const Tap& tap) {
    model.evaluate(session, {sample.tokens.data(), count}, tap);
  });
  return count;
}

// Continues each prompt to its length, and calls `on_token` for each token that it adds.
void continue_prompts(const LoadedModel& model, std::span<Sample> sequences,
                      std::span<const uint32_t> lengths, uint64_t seed,
                      const std::function<void()>& on_token) {
  for (size_t index = 0; index < sequences.size(); ++index) {
    thimble_session* session = model.sessions()[index];
    Tokens& tokens = sequences[index].tokens;
    tokens.reserve(lengths[index]);  // The session borrows the prompt, so it must not move.
    thimble_sampling sampling = THIMBLE_INIT(thimble_sampling);
    sampling.max_tokens = lengths[index] - static_cast<uint32_t>(tokens.size());
    sampling.temperature = 1.0F;
    sampling.seed = seed + index;
    sampling.ignore_stop_tokens = true;
    thimble_session_reset(session);
    const size_t shown = show_pictures(model, session, sequences[index]);
    check(thimble_prompt_tokens(session, &tokens[shown], tokens.size() - shown));
    check(thimble_generate(session, &sampling));
  }
  std::vector<thimble_event> events(sequences.size(), THIMBLE_INIT(thimble_event));
  do {
    check(thimble_step_batch(model.sessions().data(), sequences.size(), events.data()));
    for (size_t index = 0; index < sequences.size(); ++index) {
      if (events[index].token == THIMBLE_NO_TOKEN) continue;
      sequences[index].tokens.push_back(events[index].token);
      on_token();
    }
  } while (std::ranges::any_of(
      events, [](const thimble_event& event) { return event.state != THIMBLE_STATE_IDLE; }));
}

std::string read_start_of_text(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(kMostTextBytes, '\0');
  bytes.resize(stream.read(bytes.data(), std::ssize(bytes)).gcount());
  return host::decode_text(bytes, {file}, /*whole=*/stream.peek() == EOF);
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

uint32_t sample_tokens(const Context& context, uint32_t wanted) {
  return std::clamp(context.checkpoint.config().context_tokens, kFewestSampleTokens, wanted);
}

std::vector<Sample> cut_samples(const Context& context, std::string_view text, SampleShape shape) {
  // A model with one layer of zeros is enough to tokenize.
  ModelBuilder empty(context.checkpoint.map(context.base, {0, 1}), Recipe());
  const Tokens tokens = LoadedModel(empty.seal(), 1, shape.tokens, 1).tokenize(text);
  const Tokens opening = stream_opening(*context.base.tokenizer);
  const size_t piece = shape.tokens - opening.size();
  const size_t stride = std::max(piece, tokens.size() / shape.sequences);
  std::vector<Sample> samples;
  for (size_t first = 0; first < tokens.size() && samples.size() < shape.sequences;
       first += stride) {
    std::copy_n(&tokens[first], std::min(piece, tokens.size() - first),
                std::back_inserter(samples.emplace_back(Sample{opening}).tokens));
  }
  // A lone token would be all attention sink, with nothing to scale it by.
  if (samples.size() > 1 && samples.back().tokens.size() == 1) samples.pop_back();
  return samples;
}

std::vector<Sample> read_samples(const Context& context, const std::filesystem::path& file,
                                 SampleShape shape) {
  std::vector<Sample> samples = cut_samples(context, read_start_of_text(file), shape);
  if (samples.empty()) {
    fail("cannot read any text from {}; give --calibration a text file, or none", file.string());
  }
  return samples;
}

std::vector<Sample> write_samples(const Context& context, const Survey& survey, SampleShape shape,
                                  const EncodedPictures& pictures) {
  context.progress.update(Stage::writing, 0, 1);
  const Checkpoint& checkpoint = context.checkpoint;
  const schema::ModelT& base = context.base;
  const uint32_t layers = checkpoint.config().layer_count();
  ModelBuilder copy(checkpoint.map(base, {0, layers}), Recipe("int8"));
  if (context.spill_if_large) context.spill_if_large(copy.buffer);
  Packer packer = {checkpoint.tensors(), copy, context.threads};
  pack_surveyed(survey, Rounding::as_inputs, packer);
  for (uint32_t layer = 0; layer < layers; ++layer)
    copy.model.decoder->layers[layer]->fp16_keys = survey.fp16_keys[layer];
  const uint32_t most_tokens =
      shape.picture_sequences > 0 ? sample_tokens(context, kMostSampleTokens) : shape.tokens;
  const LoadedModel model(copy.seal(), std::min(kBatchSequences, shape.sequences), most_tokens,
                          context.threads, THIMBLE_CACHE_TIERED, kMostWriterBytes);

  const Tokens words = shuffled_words(*base.tokenizer, shape.sequences);
  std::vector<Sample> samples;
  std::vector<uint32_t> lengths;
  uint64_t missing = 0;
  for (uint32_t index = 0; index < shape.sequences; ++index) {
    const bool shows = index < shape.picture_sequences;
    Sample sample = shows ? ask_about_pictures(base, pictures, index, model)
                          : choose_prompt(base, index - shape.picture_sequences, model);
    const auto prompt_tokens = static_cast<uint32_t>(sample.tokens.size());
    lengths.push_back(std::min(most_tokens, shape.tokens + (shows ? prompt_tokens : 0)));
    if (prompt_tokens == 0 || prompt_tokens >= lengths.back()) {
      sample = {stream_opening(*base.tokenizer)};
      sample.tokens.push_back(words[words.size() - 1 - index]);
    }
    missing += lengths.back() - sample.tokens.size();
    samples.push_back(std::move(sample));
  }

  uint64_t written = 0;
  const auto batch = static_cast<uint32_t>(model.sessions().size());
  for (uint32_t first = 0; first < shape.sequences; first += batch) {
    const uint32_t count = std::min(batch, shape.sequences - first);
    continue_prompts(model, std::span(samples).subspan(first, count),
                     std::span(lengths).subspan(first), first + 1,
                     [&] { context.progress.update(Stage::writing, ++written, missing); });
  }
  return samples;
}

}  // namespace thimble::convert
