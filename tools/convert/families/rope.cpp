#include "tools/convert/families/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "format/model_file.h"
#include "tools/convert/base/failure.h"
#include "tools/convert/base/json_file.h"

namespace thimble::convert {
namespace {

using nlohmann::json;

constexpr double kCircle = 2 * std::numbers::pi;
constexpr double kDefaultBase = 10000;

// Both kinds of scaling leave fast channels alone, slow the slow ones by the factor, and blend
// between. These give the share of a pair's speed that is left alone.

double llama3_kept(const JsonConfig& rope, double rotations_in_context) {
  const double low = rope.number("low_freq_factor", 0);
  const double high = rope.number("high_freq_factor", low);
  if (rotations_in_context >= high) return 1;
  return rotations_in_context <= low ? 0 : (rotations_in_context - low) / (high - low);
}

double yarn_kept(const JsonConfig& rope, uint32_t pair, double head_size, double base,
                 double context) {
  const auto pair_that_rotates = [&](double rotations) {
    return head_size * std::log(context / (rotations * kCircle)) / (2 * std::log(base));
  };
  double first = pair_that_rotates(rope.number("beta_fast", 1e-3, 32));
  double last = pair_that_rotates(rope.number("beta_slow", 1e-3, 1));
  if (rope["truncate"] != false) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, head_size - 1);
  return 1 - std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

double read_length(const JsonConfig& rope, double usual) {
  const double length = rope.number("attention_factor", 0, usual);
  if (length > 1000 || length < 1e-3) rope.refuse("attention_factor", "it must be near 1");
  return length;
}

// The settings of one kind of layer.
class RopeReader {
 public:
  RopeReader(const JsonConfig& root, const Config& config, bool slides, bool long_context,
             Progress& progress)
      : root_(root),
        parameters_(find_parameters(root, config, slides)),
        // Newer files keep everything in rope_parameters. Older ones have rope_scaling, which wins.
        rope_(!root["rope_scaling"].empty() && !slides ? flat_section(root, "rope_scaling")
                                                       : parameters_),
        type_(read_type()),
        long_context_(long_context),
        stated_context_(config.context_tokens) {
    base_ = read_base(config.two_ropes, slides, progress);
    const char* key = "original_max_position_embeddings";
    context_ = (root.has(key) && !config.two_ropes ? root : rope_).number(key, 1, stated_context_);
    const JsonConfig& holder = rope_.has(kPartial) ? rope_ : root;
    if (!config.partial_rope && type_ != "proportional") holder.allow_only(kPartial, 1);
    share_ = holder.number(kPartial, 0, 1);
    if (share_ > 1) holder.refuse(kPartial, "it must be at most 1");
  }

  Rope read(uint32_t head_size) const {
    const auto rotating = static_cast<uint32_t>(share_ * head_size);
    // Proportional RoPE keeps the whole head's pairs and speeds, and stops the slow ones.
    Rope out = {.channels = type_ == "proportional" ? head_size : rotating};
    if (out.channels % 2 != 0) rope_.refuse(kPartial, "it must leave an even number of channels");
    for (uint32_t pair = 0; pair < rotating / 2; ++pair) {
      // Rounding to float follows transformers, and hides the last bit of each libm's pow.
      const float exponent = static_cast<float>(2 * pair) / static_cast<float>(out.channels);
      const double radians = 1.0F / static_cast<float>(std::pow(base_, double{exponent}));
      out.frequencies.push_back(
          static_cast<uint64_t>(radians * speed(pair, out.channels, radians) / kCircle * 0x1p64));
    }
    out.length = length();
    return out;
  }

  uint32_t context_tokens() const {
    // Qwen's recipe for YaRN leaves max_position_embeddings as it was.
    if (type_ == "yarn") {
      return static_cast<uint32_t>(std::clamp<double>(context_ * rope_.number("factor", 1),
                                                      stated_context_, kMaxContextTokens));
    }
    return type_ == "longrope" && !long_context_
               ? static_cast<uint32_t>(std::min<double>(context_, stated_context_))
               : stated_context_;
  }

  bool is_longrope() const { return type_ == "longrope"; }

 private:
  static constexpr const char* kPartial = "partial_rotary_factor";

  static JsonConfig flat_section(const JsonConfig& parent, const char* key) {
    if (parent.has(key) &&
        (!parent[key].is_object() || std::ranges::any_of(parent[key], &json::is_object)))
      parent.refuse(key, "Thimble does not support such RoPE settings");
    return parent.section(key);
  }

  static JsonConfig find_parameters(const JsonConfig& root, const Config& config, bool slides) {
    if (!config.two_ropes) return flat_section(root, "rope_parameters");
    const JsonConfig both = root.section("rope_parameters");
    if (both.has("rope_type") || both.has("rope_theta"))
      root.refuse("rope_parameters", "it must give the RoPE of each type of layer");
    return flat_section(both, slides ? "sliding_attention" : "full_attention");
  }

  json read_type() const {
    const char* key = rope_.has("rope_type") ? "rope_type" : "type";
    const json& type = rope_[key];
    // Dynamic scaling starts past the trained context, where the cache's position compaction never
    // lets a span go.
    if (type.is_null() || type == "default" || type == "dynamic") return "default";
    // The first Phi-3 checkpoints have these names for it.
    if (type == "su" || (type == "yarn" && rope_.has("short_factor"))) return "longrope";
    for (const char* known : {"linear", "llama3", "yarn", "longrope", "proportional"}) {
      if (type == known) return type;
    }
    rope_.refuse(key,
                 "Thimble supports linear, dynamic, llama3, yarn, longrope and proportional RoPE");
  }

  double read_base(bool two_ropes, bool slides, Progress& progress) const {
    if (rope_.has("rope_theta")) return rope_.number("rope_theta", 2);
    if (parameters_.has("rope_theta") && (two_ropes || !root_.has("rope_theta")))
      return parameters_.number("rope_theta", 2);
    if (slides) return root_.number("rope_local_base_freq", 2, kDefaultBase);
    if (!root_.has("rope_theta"))
      progress.note("the configuration gives no rope_theta; using 10000, as transformers does");
    return root_.number("rope_theta", 2, kDefaultBase);
  }

  // transformers changes LongRoPE's factors when a sequence outgrows the original context. A
  // token's logits would then depend on what follows it, so a model has one set for good.
  double longrope_factor(uint32_t pair, uint32_t pairs) const {
    const char* key = long_context_ ? "long_factor" : "short_factor";
    const json& factors = rope_[key];
    if (!factors.is_array() || factors.size() != pairs || !factors[pair].is_number() ||
        !(factors[pair].get<double>() >= kLeastRopeDivisor)) {
      rope_.refuse(key,
                   fmt::format("longrope needs {} numbers, from {} up", pairs, kLeastRopeDivisor));
    }
    return factors[pair].get<double>();
  }

  // As a share of the unscaled one.
  double speed(uint32_t pair, uint32_t channels, double radians) const {
    if (type_ == "default") return 1;
    if (type_ == "proportional") return 1 / rope_.number("factor", 1, 1);
    if (type_ == "longrope") return 1 / longrope_factor(pair, channels / 2);
    const double kept = type_ == "llama3" ? llama3_kept(rope_, context_ * radians / kCircle)
                        : type_ == "yarn" ? yarn_kept(rope_, pair, channels, base_, context_)
                                          : 0;
    return kept + (1 - kept) / rope_.number("factor", 1);
  }

  double length() const {
    if (type_ == "yarn") {
      for (const char* key : {"mscale", "mscale_all_dim"}) rope_.allow_only(key, 0);
      return read_length(rope_, 1 + 0.1 * std::log(rope_.number("factor", 1)));
    }
    if (type_ != "longrope") return 1;
    const double factor = rope_.number("factor", 0, stated_context_ / context_);
    return read_length(rope_,
                       factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(context_)));
  }

  const JsonConfig& root_;
  JsonConfig parameters_;
  JsonConfig rope_;
  json type_;
  bool long_context_;
  uint32_t stated_context_;
  double base_ = 0;
  double context_ = 0;  // The original one.
  double share_ = 1;    // Of a head's channels that rotate.
};

}  // namespace

void read_rope(const JsonConfig& root, Config& config, bool long_context, Progress& progress) {
  const RopeReader global(root, config, false, long_context, progress);
  const RopeReader sliding =
      config.two_ropes ? RopeReader(root, config, true, long_context, progress) : global;
  for (LayerConfig& layer : config.layers) {
    layer.rope = layer.has_rope ? (layer.slides ? sliding : global).read(layer.head_size)
                                : Rope{.channels = layer.head_size};
    layer.rope.frequencies.resize(layer.head_size / 2);
  }
  if (long_context && !global.is_longrope())
    fail(Exit::usage,
         "this model has no LongRoPE, and so only one context; leave out --long-context");
  if (global.context_tokens() < config.context_tokens) {
    progress.note(fmt::format(
        "using LongRoPE's short factors, for a context of {} tokens; --long-context gives {}",
        global.context_tokens(), config.context_tokens));
  }
  config.context_tokens = global.context_tokens();
}

}  // namespace thimble::convert
