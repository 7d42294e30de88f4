#include <fmt/format.h>

#include "tools/cli/commands.h"
#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/json.h"
#include "tools/host/model/kernels.h"
#include "tools/host/model/model.h"
#include "tools/host/size.h"

namespace thimble::host::cli {
namespace {

using Tensors = std::vector<thimble_tensor_info>;

double bits_per_weight(const thimble_tensor_info& tensor) {
  return 8 * static_cast<double>(tensor.bytes) / tensor.rows / tensor.columns;
}

// Against FP32.
double compression(const thimble_tensor_info& tensor) { return 32 / bits_per_weight(tensor); }

Json kernels_json() {
  const std::vector<std::string> kernels = kernel_sets();
  return {{"kernels", kernels},
          {"chosen_kernels", kernels.front()},
          {"chosen_because", explain_kernels()}};
}

Json encoder_json(const thimble_model_info& model) {
  if (model.tile_pixels == 0) return nullptr;
  return {{"layers", model.encoder_layers},     {"width", model.encoder_width},
          {"patch_pixels", model.patch_pixels}, {"tile_pixels", model.tile_pixels},
          {"tile_patches", model.tile_patches}, {"tile_tokens", model.tile_tokens}};
}

std::vector<std::string> template_names(const ModelFile& model) {
  std::vector<std::string> names;
  const auto add = [](void* list, const thimble_named_text* source) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(source->name);
  };
  check(thimble_list_chat_templates(model.file.get(), add, &names), model.path);
  return names;
}

// Only what the model states, by the names of a request's fields.
Json sampling_json(const ModelFile& model) {
  constexpr float kUnsaid = -1;
  thimble_sampling own = {.struct_size = sizeof own,
                          .temperature = kUnsaid,
                          .top_k = UINT32_MAX,
                          .top_p = kUnsaid,
                          .min_p = kUnsaid,
                          .repetition_penalty = kUnsaid};
  check(thimble_model_sampling(model.file.get(), &own), model.path);
  Json stated = Json::object();
  const auto add = [&](const char* name, float value) {
    // By way of its shortest digits, so that 0.6 stays 0.6.
    if (value != kUnsaid) stated[name] = std::stod(fmt::format("{}", value));
  };
  add("temperature", own.temperature);
  if (own.top_k != UINT32_MAX) stated["top_k"] = own.top_k;
  add("top_p", own.top_p);
  add("min_p", own.min_p);
  add("repetition_penalty", own.repetition_penalty);
  if (own.repetition_tokens != 0) stated["repetition_tokens"] = own.repetition_tokens;
  return stated;
}

void print_model_json(const ModelFile& file, const Tensors& tensors) {
  const thimble_model_info& model = file.shape;
  std::vector<Json> tensor_list;
  for (const thimble_tensor_info& tensor : tensors) {
    tensor_list.push_back({{"name", tensor.name},
                           {"type", tensor.type},
                           {"rows", tensor.rows},
                           {"columns", tensor.columns},
                           {"group_columns", tensor.group_columns},
                           {"bytes", tensor.bytes},
                           {"bits_per_weight", bits_per_weight(tensor)},
                           {"compression", compression(tensor)}});
  }
  Json report{{"name", model.name},
              {"architecture", model.architecture},
              {"geometry", model.geometry},
              {"chat_format", or_null(model.chat_format)},
              {"chat_templates", template_names(file)},
              {"sampling", sampling_json(file)},
              {"identity", fmt::format("{:016x}", model.identity)},
              {"file_bytes", file.file.bytes()},
              {"parameters", model.parameters},
              {"layers", model.layers},
              {"width", model.width},
              {"hidden_width", model.hidden_width},
              {"query_heads", model.query_heads},
              {"kv_heads", model.kv_heads},
              {"head_size", model.head_size},
              {"vocabulary", model.vocabulary},
              {"context_tokens", model.context_tokens},
              {"encoder", encoder_json(model)},
              {"tensors", tensor_list}};
  report.update(kernels_json());
  print_json(report);
}

void print_tensors(const Tensors& tensors) {
  print("{:<40} {:>14} {:>5} {:>5} {:>10} {:>5} {:>11}\n", "tensor", "shape", "type", "group",
        "size", "bits", "compression");
  for (const thimble_tensor_info& tensor : tensors) {
    print("{:<40} {:>14} {:>5} {:>5} {:>10} {:>5.2f} {:>10.1f}x\n", printable(tensor.name),
          fmt::format("{} x {}", tensor.rows, tensor.columns), tensor.type,
          tensor.group_columns ? std::to_string(tensor.group_columns) : "-",
          format_size(tensor.bytes), bits_per_weight(tensor), compression(tensor));
  }
}

void row(const char* label, const std::string& value) {
  print("{:<14}{}\n", label, printable(value));
}

void print_kernels() {
  const std::vector<std::string> kernels = kernel_sets();
  row("kernels here", fmt::format("{}", fmt::join(kernels, ", ")));
  row("chosen", fmt::format("{}: {}", kernels.front(), explain_kernels()));
}

void print_generation(const ModelFile& model) {
  const auto list = [](const char* label, const std::vector<std::string>& items) {
    row(label, items.empty() ? "none stated" : fmt::format("{}", fmt::join(items, ", ")));
  };
  list("templates", template_names(model));
  const Json stated = sampling_json(model);
  std::vector<std::string> settings;
  for (const auto& [name, value] : stated.items()) settings.push_back(name + " " + value.dump());
  list("sampling", settings);
}

// It follows the long table, where a terminal still shows it.
void print_summary(const ModelFile& file) {
  const thimble_model_info& model = file.shape;
  row("name", model.name);
  row("file", fmt::format("{}, identity {:016x}", format_size(file.file.bytes()), model.identity));
  row("architecture", fmt::format("{}, {} parameters", model.architecture, model.parameters));
  row("layers", fmt::format("{} of width {}, hidden width {}", model.layers, model.width,
                            model.hidden_width));
  row("heads", fmt::format("{} query, {} KV, of size {}", model.query_heads, model.kv_heads,
                           model.head_size));
  if (model.geometry) {
    row("outputs", "pose, depth, points and features");
  } else {
    row("vocabulary", fmt::format("{} tokens", model.vocabulary));
    row("context", fmt::format("trained on {} tokens", model.context_tokens));
    row("chat format", model.chat_format ? model.chat_format : "none");
    print_generation(file);
  }
  if (model.tile_pixels > 0) {
    row("encoder", fmt::format("{} layers of width {}", model.encoder_layers, model.encoder_width));
    row("tile", fmt::format("{0} x {0} pixels, as {1} patches, give {2} tokens", model.tile_pixels,
                            model.tile_patches, model.tile_tokens));
  }
  print_kernels();
}

}  // namespace

void info(CommandLine& line) {
  std::string path;
  bool json = false;
  line.optional_model(path);
  line.json(json);
  line.parse("  thimble info smol.thm\n  thimble info");
  if (!line.given("MODEL")) return json ? print_json(kernels_json()) : print_kernels();

  const ModelFile model(path);
  model.check_file(model.file.verify());
  const Tensors tensors = model.tensors();
  if (json) return print_model_json(model, tensors);
  print_tensors(tensors);
  print("\n");
  print_summary(model);
}

}  // namespace thimble::host::cli
