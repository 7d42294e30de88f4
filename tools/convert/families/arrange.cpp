#include "tools/convert/families/arrange.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tools/convert/families/decoder.h"

namespace thimble::convert {
namespace {

using Order = std::vector<uint32_t>;

// The same order within each of `runs` runs, whose starts are `stride` apart in the source.
Order for_each_run(const Order& within, uint32_t runs, uint32_t stride, uint32_t first = 0) {
  Order order;
  for (uint32_t run = 0; run < runs; ++run) {
    for (const uint32_t at : within) order.push_back(first + run * stride + at);
  }
  return order;
}

Order counting(uint32_t count, uint32_t first = 0) {
  Order order(count);
  std::iota(order.begin(), order.end(), first);
  return order;
}

Order operator+(Order front, const Order& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// For each channel of a head, the checkpoint's. The runtime pairs channels that are half a head
// apart, however few of them rotate.
Order head_order(uint32_t head_size, uint32_t rotating, bool interleaved) {
  const uint32_t half = head_size / 2;
  const uint32_t pairs = rotating / 2;
  Order order(head_size);
  for (uint32_t channel = 0; channel < head_size; ++channel) {
    const uint32_t side = channel / half;
    const uint32_t pair = channel % half;
    order[channel] = pair >= pairs ? pairs + pair + side * (half - pairs)
                     : interleaved ? 2 * pair + side
                                   : pair + side * pairs;
  }
  return order;
}

class LayerArranger {
 public:
  LayerArranger(const Config& config, uint32_t index, Tensors& tensors)
      : config_(config),
        layer_(config.layers[index]),
        root_(layer_root(config, index)),
        tensors_(tensors) {}

  void arrange() {
    switch (layer_.mixer) {
      case Mixer::attention: attention(); break;
      case Mixer::short_convolution: short_convolution(); break;
      case Mixer::delta_rule: delta_rule(); break;
    }
    split("mlp.gate_up_proj",
          {{"mlp.gate_proj", layer_.intermediate_size}, {"mlp.up_proj", layer_.intermediate_size}});
  }

 private:
  using Change = std::function<StoredTensor(const StoredTensor&)>;

  bool has(const std::string& name) const { return tensors_.contains(root_ + name); }
  StoredTensor take(const std::string& name, const Shape& shape) {
    return take_tensor(tensors_, root_ + name, shape);
  }
  void put(const std::string& name, StoredTensor tensor) {
    put_tensor(tensors_, root_ + name, std::move(tensor));
  }
  void reorder(const std::string& name, const Shape& shape, const Order& order) {
    put(name, picked_rows(take(name, shape), order));
  }

  // Calls visit(suffix, shape) for the weights and the bias, if present, of a layer that reads the
  // residual stream.
  template <class Visit>
  void for_each_part(const std::string& name, uint32_t rows, const Visit& visit) {
    if (has(name + ".weight")) visit(".weight", Shape{rows, config_.hidden_size});
    if (has(name + ".bias")) visit(".bias", Shape{rows});
  }

  void change(const std::string& name, uint32_t rows, const Change& view) {
    for_each_part(name, rows, [&](const char* suffix, const Shape& shape) {
      put(name + suffix, view(take(name + suffix, shape)));
    });
  }

  void reorder_outputs(const std::string& name, const Order& order) {
    if (std::ranges::is_sorted(order)) return;
    change(name, static_cast<uint32_t>(order.size()),
           [&](const StoredTensor& tensor) { return picked_rows(tensor, order); });
  }

  void split(const std::string& name,
             std::initializer_list<std::pair<const char*, uint32_t>> parts) {
    uint32_t all_rows = 0;
    for (const auto& [part, rows] : parts) all_rows += rows;
    for_each_part(name, all_rows, [&](const char* suffix, const Shape& shape) {
      const StoredTensor whole = take(name + suffix, shape);
      uint32_t first = 0;
      for (const auto& [part, rows] : parts) {
        put(part + std::string(suffix), sliced_rows(whole, first, rows));
        first += rows;
      }
    });
  }

  void attention() {
    const uint32_t size = layer_.head_size;
    const uint32_t heads = config_.query_heads;
    const uint32_t keys = layer_.kv_heads * size;
    split("self_attn.qkv_proj", {{"self_attn.q_proj", heads * size},
                                 {"self_attn.k_proj", keys},
                                 {"self_attn.v_proj", keys}});
    if (layer_.kv_layer) {
      // Some checkpoints keep these, and transformers ignores them.
      for (const char* part : {"k_proj.weight", "v_proj.weight", "k_norm.weight"})
        tensors_.erase(root_ + "self_attn." + part);
    } else if (layer_.keys_are_values) {
      for_each_part("self_attn.k_proj", keys, [&](const std::string& suffix, const Shape& shape) {
        const StoredTensor both = take("self_attn.k_proj" + suffix, shape);
        put("self_attn.k_proj" + suffix, both);
        put("self_attn.v_proj" + suffix, both);
      });
    }

    const Order head = head_order(size, layer_.rope.channels,
                                  config_.from_gguf && config_.family->gguf.interleaves);
    // Qwen3.5 follows each head's queries with its gates.
    reorder_outputs("self_attn.q_proj",
                    config_.attention_gate == AttentionGate::by_channel
                        ? for_each_run(head, heads, 2 * size) +
                              for_each_run(counting(size), heads, 2 * size, size)
                        : for_each_run(head, heads, size));
    reorder_outputs("self_attn.k_proj", for_each_run(head, layer_.kv_heads, size));
    for (const char* norm : {"self_attn.q_norm.weight", "self_attn.k_norm.weight"}) {
      if (has(norm)) reorder(norm, {size}, head);
    }
    scale_queries();
    if (config_.attention_gate == AttentionGate::by_head) append_head_gates();
  }

  // The model has one scale for all scores. What a layer's or a channel's differs by goes here.
  void scale_queries() {
    const uint32_t size = layer_.head_size;
    const auto relative = [&](double scale) {
      return static_cast<float>(layer_.score_scale * scale) / config_.attention_scale;
    };
    const float rotating = relative(layer_.rope.length * layer_.rope.length);
    const float fixed = layer_.rope.channels < size ? relative(1) : rotating;
    if (rotating == 1 && fixed == 1) return;
    const auto view = [=, pairs = layer_.rope.channels / 2](const StoredTensor& tensor) {
      return mapped(tensor, [=](uint32_t row, float value) {
        return value * (row % (size / 2) < pairs ? rotating : fixed);
      });
    };
    if (config_.head_norms) {
      put("self_attn.q_norm.weight", view(take("self_attn.q_norm.weight", {size})));
    } else {
      change("self_attn.q_proj", config_.query_heads * size, view);
    }
  }

  void append_head_gates() {
    const uint32_t heads = config_.query_heads;
    const StoredTensor gates = take("self_attn.g_proj.weight", {heads, config_.hidden_size});
    change("self_attn.q_proj", heads * layer_.head_size, [&](const StoredTensor& queries) {
      if (queries.shape.size() > 1) return stacked(queries, gates);
      // The gates have no bias.
      return stacked(queries, mapped(sliced_rows(queries, 0, heads),
                                     [](uint32_t /*row*/, float /*value*/) { return 0.0F; }));
    });
  }

  void short_convolution() {
    const uint32_t size = config_.hidden_size;
    split("conv.in_proj",
          {{"conv.in_proj_b", size}, {"conv.in_proj_c", size}, {"conv.in_proj_x", size}});
  }

  void delta_rule() {
    const DeltaRuleConfig& rule = config_.delta_rule;
    const uint32_t heads = rule.value_heads;
    split("linear_attn.in_proj_qkvz", {{"linear_attn.in_proj_qkv", rule.qkv_columns()},
                                       {"linear_attn.in_proj_z", rule.value_columns()}});
    if (!has("linear_attn.in_proj_ba.weight")) {
      const Shape shape = {heads, config_.hidden_size};
      const StoredTensor betas = take("linear_attn.in_proj_b.weight", shape);
      put("linear_attn.in_proj_ba.weight",
          stacked(betas, take("linear_attn.in_proj_a.weight", shape)));
    }
    if (config_.from_gguf) return group_value_heads();
    put("linear_attn.decay_rates",
        mapped(take("linear_attn.A_log", {heads}), [](uint32_t /*row*/, float value) {
          return static_cast<float>(-std::exp(std::min(double{value}, kLargestLogRate)));
        }));
  }

  // GGUF has the first value head of every key head, then the second, and so on.
  void group_value_heads() {
    const DeltaRuleConfig& rule = config_.delta_rule;
    const uint32_t group = rule.value_heads / rule.key_heads;
    const auto order = [&](uint32_t size, uint32_t first) {
      return for_each_run(for_each_run(counting(size), group, rule.key_heads * size),
                          rule.key_heads, size, first);
    };
    const uint32_t first_value = rule.qkv_columns() - rule.value_columns();
    const Order channels = counting(first_value) + order(rule.value_size, first_value);
    reorder_outputs("linear_attn.in_proj_qkv", channels);
    reorder_outputs("linear_attn.in_proj_z", order(rule.value_size, 0));
    reorder_outputs("linear_attn.in_proj_ba", order(1, 0) + order(1, rule.value_heads));
    reorder("linear_attn.conv1d.weight", {rule.qkv_columns(), config_.convolution_taps}, channels);
    for (const char* name : {"linear_attn.decay_rates", "linear_attn.dt_proj.bias"})
      reorder(name, {rule.value_heads}, order(1, 0));
    const char* output = "linear_attn.o_proj.weight";
    put(output, picked_columns(take(output, {config_.hidden_size, rule.value_columns()}),
                               order(rule.value_size, 0)));
  }

  static constexpr double kLargestLogRate = 80;  // Its exponential is still a float.

  const Config& config_;
  const LayerConfig& layer_;
  std::string root_;
  Tensors& tensors_;
};

// The delta rule's norm is the exception.
void add_one_to_norms(Tensors& tensors) {
  for (const auto& [name, tensor] : Tensors(tensors)) {
    if (!name.ends_with("norm.weight") || name.ends_with("linear_attn.norm.weight")) continue;
    const Shape shape = {tensor_extent(tensors, name, 0, UINT32_MAX)};
    put_tensor(tensors, name,
               mapped(take_tensor(tensors, name, shape),
                      [](uint32_t /*row*/, float weight) { return 1 + weight; }));
  }
}

// Each layer gets its own part of the projection, and its own row of the table for each token.
void arrange_per_layer_inputs(const Config& config, Tensors& tensors) {
  const uint32_t layers = config.layer_count();
  const uint32_t size = config.per_layer_size;
  const StoredTensor projection = take_tensor(tensors, "model.per_layer_model_projection.weight",
                                              {layers * size, config.hidden_size});
  for (uint32_t index = 0; index < layers; ++index) {
    put_tensor(tensors, layer_root(config, index) + "per_layer_model_projection.weight",
               sliced_rows(projection, index * size, size));
  }
  put_tensor(
      tensors, kPerLayerEmbeddingName,
      cut_rows(take_tensor(tensors, kPerLayerEmbeddingName, {config.vocabulary, layers * size}),
               layers));
}

// A checkpoint may be of the bare model, or of one that wraps it.
std::string_view find_text_root(const Tensors& tensors) {
  for (const std::string_view root :
       {"model.language_model.", "language_model.model.", "language_model.", "model.", ""}) {
    const std::string layers = std::string(root) + "layers.";
    const auto found = tensors.lower_bound(layers);
    if (found != tensors.end() && found->first.starts_with(layers)) return root;
  }
  return "model.";
}

}  // namespace

void name_text_tensors(const Config& config, Tensors& tensors) {
  if (config.encoder) return;
  const std::string_view root = find_text_root(tensors);
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    // Those under "mtp." draft tokens, and transformers ignores them too.
    if (name.starts_with("mtp.")) continue;
    if (name == kHeadName || name == std::string("language_model.") + kHeadName) {
      put_tensor(tensors, kHeadName, std::move(tensor));
    } else if (name.starts_with(root)) {
      put_tensor(tensors, "model." + name.substr(root.size()), std::move(tensor));
    } else if (!config.wrapped) {
      put_tensor(tensors, name, std::move(tensor));
    }
  }
  rename_parts(tensors, config.family->tensor_names);
}

void arrange_tensors(const Config& config, Tensors& tensors) {
  if (config.norms_from_one && !config.from_gguf) add_one_to_norms(tensors);
  for (uint32_t index = 0; index < config.layer_count(); ++index)
    LayerArranger(config, index, tensors).arrange();
  if (config.per_layer_size != 0) arrange_per_layer_inputs(config, tensors);
}

}  // namespace thimble::convert
