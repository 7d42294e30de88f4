#include <algorithm>
#include <functional>
#include <string_view>

#include "tools/cli/common/scorer.h"
#include "tools/cli/eval/eval.h"
#include "tools/cli/eval/recall_stream.h"
#include "tools/cli/eval/token_spool.h"
#include "tools/host/console.h"

namespace thimble::host::cli {
namespace {

constexpr uint32_t kDefaultTextTokens = 4096;

struct Tally {
  uint32_t recalled = 0;
  uint32_t recalled_unevicted = 0;

  Json json() const { return {{"recalled", recalled}, {"recalled_unevicted", recalled_unevicted}}; }
};

bool has_digit(const Model& model, std::span<const uint32_t> tokens) {
  return std::ranges::any_of(tokens, [&](uint32_t token) {
    return model.token_text(token).find_first_of("0123456789") != std::string_view::npos;
  });
}

RecallStream make_stream(Model& model, const EvalOptions& options) {
  if (options.ids_path.ends_with(".json")) {
    return read_recall_stream(options.ids_path, model.shape().vocabulary);
  }
  // Half of the context leaves room for the needles and their cues.
  const uint32_t usual_tokens = std::min(kDefaultTextTokens, model.shape().context_tokens / 2);
  TokenSpool text(model, options, options.most_tokens > 0 ? options.most_tokens : usual_tokens);
  return insert_needles(model, text.read(0, text.size()), options.needles, options.seed);
}

}  // namespace

Json describe_recall_stream(Model& model, const EvalOptions& options) {
  const RecallStream stream = make_stream(model, options);
  Json answers = Json::array();
  for (const auto& [first, end] : stream.answers) answers.push_back({first, end});
  return {{"ids", stream.ids}, {"text_end", stream.text_end}, {"answers", answers}};
}

Json measure_recall(Model& model, const EvalOptions& options) {
  const RecallStream stream = make_stream(model, options);
  const std::span<const uint32_t> ids = stream.ids;
  Scorer scorer(model);
  const bool against_itself = options.against_path.empty();
  scorer.compare_with(options.model, against_itself ? options.model.path : options.against_path,
                      ids.size());

  // Whether the token at each position was the argmax, for the model and for the reference.
  std::vector<uint8_t> predicted(ids.size());
  std::vector<uint8_t> predicted_unevicted(ids.size());
  Mean divergence;
  const size_t first_scored = stream.text_end / 2;
  scorer.restart();
  scorer.skip(ids.first(first_scored));
  scorer.score(ids.subspan(first_scored),
               [&](size_t row, const Prediction& prediction, const Prediction* reference) {
                 const size_t next = first_scored + row + 1;
                 if (next <= stream.text_end)
                   divergence.add(prediction.divergence_from(*reference));
                 if (next == ids.size()) return;
                 predicted[next] = prediction.argmax() == ids[next];
                 predicted_unevicted[next] = reference->argmax() == ids[next];
               });

  // A needle that the reference misses says nothing about the cache, so it does not count.
  Tally words;
  Tally numbers;
  for (const RecallStream::Answer& answer : stream.answers) {
    const auto whole = [&answer](const std::vector<uint8_t>& hits) {
      return std::all_of(&hits[answer.first], hits.data() + answer.end, std::identity());
    };
    if (!whole(predicted_unevicted)) continue;
    Tally& tally =
        has_digit(model, ids.subspan(answer.first, answer.end - answer.first)) ? numbers : words;
    ++tally.recalled_unevicted;
    if (whole(predicted)) ++tally.recalled;
  }
  const uint32_t recalled = words.recalled + numbers.recalled;
  const uint32_t recalled_unevicted = words.recalled_unevicted + numbers.recalled_unevicted;

  if (!options.json) {
    print(
        "facts       {} in a stream of {} tokens\n"
        "recalled    {} of the {} that an unevicted cache recalls\n"
        "  words     {} of {}\n"
        "  numbers   {} of {}\n"
        "KL          {:.6f} from that cache, over the second half of the text\n",
        stream.answers.size(), ids.size(), recalled, recalled_unevicted, words.recalled,
        words.recalled_unevicted, numbers.recalled, numbers.recalled_unevicted, divergence.value());
  }
  note("{} cache slots evicted", scorer.evicted_slots());
  return {{"tokens", ids.size()},     {"facts", stream.answers.size()},
          {"recalled", recalled},     {"recalled_unevicted", recalled_unevicted},
          {"words", words.json()},    {"numbers", numbers.json()},
          {"kl", divergence.value()}, {"evicted_slots", scorer.evicted_slots()}};
}

}  // namespace thimble::host::cli
