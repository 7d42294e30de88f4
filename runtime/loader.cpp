#include "runtime/loader.h"

#include <atomic>
#include <cstring>

namespace thimble {
namespace {

// Threads fault in different huge pages, instead of waiting for the same one.
constexpr uint32_t kLeastBlocksPerRun = 4 * kMiB / kChecksumBlockBytes;

Status copy_bytes(const thimble_file& file, uint64_t offset, uint64_t bytes, uint8_t* copy) {
  const auto start = static_cast<size_t>(offset);
  const auto count = static_cast<size_t>(bytes);
  if (file.read == nullptr) {
    std::memcpy(copy + start, static_cast<const uint8_t*>(file.data) + start, count);
  } else if (!file.read(file.context, offset, copy + start, count)) {
    return {Code::io, "the model file could not be read to its end"};
  }
  return {};
}

}  // namespace

Result<ModelFile> open_model(const thimble_file* file) {
  if (file == nullptr || (file->data == nullptr && file->bytes > 0)) {
    return Status{Code::invalid_argument, "the model file is null"};
  }
  return ModelFile::open(static_cast<const uint8_t*>(file->data), file->bytes);
}

Result<ModelFile> copy_head(const thimble_file& file, const ModelFile& original, uint8_t* copy) {
  THIMBLE_TRY(copy_bytes(file, 0, original.head_bytes(), copy));
  const Result<ModelFile> model = ModelFile::open(copy, file.bytes);
  if (model.ok() && model->identity() != original.identity()) {
    return Status{Code::io, "the model file changed while it was being read"};
  }
  return model;
}

Status load_weights(const thimble_file& file, const ModelFile& model, uint8_t* copy,
                    platform::Workers& workers) {
  std::atomic<uint32_t> failures{0};
  Status first_failure;
  const uint32_t run_blocks =
      std::max(kLeastBlocksPerRun, divide_up(model.block_count(), platform::kMaxItems));
  const auto load_run = [&](uint32_t run, uint32_t /*lane*/) {
    const uint32_t end = std::min(model.block_count(), (run + 1) * run_blocks);
    for (uint32_t block = run * run_blocks; block < end && failures == 0; ++block) {
      Status status;
      if (copy != nullptr) {
        status = copy_bytes(file, model.block_offset(block), model.block_bytes(block), copy);
      }
      if (status.ok()) status = model.verify_block(block);
      if (!status.ok() && failures++ == 0) first_failure = status;
    }
  };
  workers.share_evenly(divide_up(model.block_count(), run_blocks), platform::kMaxThreads, load_run);
  return first_failure;
}

}  // namespace thimble
