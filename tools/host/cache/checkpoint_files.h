// Which files a conversion reads, as far as their names tell.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace thimble::host {

// A model may keep named chat templates here, a file for each.
inline constexpr const char* kTemplateFolder = "additional_chat_templates";

bool is_checkpoint_file(const std::filesystem::path& file);

// The names of all the parts, if this is the first of a split GGUF file. Otherwise only its own.
std::vector<std::string> gguf_parts(const std::string& first);

// Not a projector, nor a hidden file. The first part of a split model stands for the others.
bool is_gguf_model(const std::filesystem::path& path);

// Of checkpoints' folders and GGUF files, in a fixed order.
std::vector<std::filesystem::path> checkpoint_files(std::span<const std::filesystem::path> sources);

}  // namespace thimble::host
