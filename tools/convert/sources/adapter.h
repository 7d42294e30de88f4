// Merging LoRA adapters into a checkpoint's tensors, as PEFT does.
#pragma once

#include <filesystem>
#include <span>

#include "tools/convert/base/progress.h"
#include "tools/convert/sources/tensors.h"

namespace thimble::convert {

// Each folder has an adapter_config.json. The tensors have the names that their files give them,
// and may hold the first adapter unmerged. They change only as they are read. Where an adapter
// changes one of a tied embedding and head, both are there afterwards. A tensor that has no place
// is refused.
void merge_adapters(std::span<const std::filesystem::path> folders, Tensors& tensors,
                    Progress& progress);

}  // namespace thimble::convert
