#include "runtime/compute/loader.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "format/geometry_tables.h"
#include "platform/port.h"

namespace thimble {
namespace {

constexpr uint64_t kWorkersBytes = 4160;  // What they are charged on every target.

// Threads fault in different huge pages, instead of waiting for the same one.
constexpr uint32_t kLeastBlocksPerRun = 4 * kMiB / kChecksumBlockBytes;

// A block is checked while it is still in the cache of the core that read it.
Status load_part(const thimble_file& file, const ModelFile& model, bool copies,
                 platform::Workers& workers) {
  std::atomic<uint32_t> failures{0};
  Status first_failure;
  const uint32_t blocks = model.end_block() - model.first_block();
  const uint32_t run_blocks = std::max(kLeastBlocksPerRun, divide_up(blocks, platform::kMaxItems));
  const auto load_run = [&](uint32_t run, uint32_t /*lane*/) {
    const uint32_t end = std::min(blocks, (run + 1) * run_blocks);
    for (uint32_t index = run * run_blocks; index < end && failures == 0; ++index) {
      const uint32_t block = model.first_block() + index;
      Status status;
      if (copies) {
        // A copy lies in the arena, which is ours to write.
        uint8_t* copy = const_cast<uint8_t*>(model.weights()) + size_t{index} * kChecksumBlockBytes;
        status = copy_bytes(file, model.block_offset(block), model.block_bytes(block), copy);
      }
      if (status.ok()) status = model.verify_block(block);
      if (!status.ok() && failures++ == 0) first_failure = status;
    }
  };
  workers.share_evenly(divide_up(blocks, run_blocks), platform::kMaxThreads, load_run);
  return first_failure;
}

}  // namespace

Status copy_bytes(const thimble_file& file, uint64_t offset, uint64_t bytes, uint8_t* copy) {
  const auto count = static_cast<size_t>(bytes);
  if (file.read == nullptr) {
    std::memcpy(copy, static_cast<const uint8_t*>(file.data) + offset, count);
  } else if (!file.read(file.context, offset, copy, count)) {
    return {Code::io, "the model file could not be read to its end"};
  }
  return {};
}

Result<ModelFile> open_model(const thimble_file* file) {
  if (file == nullptr || (file->data == nullptr && file->bytes > 0)) {
    return Status{Code::invalid_argument, "the model file is null"};
  }
  return ModelFile::open(static_cast<const uint8_t*>(file->data), file->bytes);
}

Result<ModelFile> open_any_model(const thimble_file* file) {
  const Result<ModelFile> model = open_model(file);
  THIMBLE_TRY(model.status());
  THIMBLE_TRY(verify_geometry_tables(*model, static_cast<const uint8_t*>(file->data)));
  return model;
}

ModelFile take_weights(Arena& arena, const ModelFile& model, uint32_t first_block,
                       uint32_t end_block, const LoadOptions& options) {
  const uint64_t bytes =
      options.in_place ? 0 : model.part(first_block, end_block, {}).weight_bytes();
  const uint8_t* copy = arena.take<uint8_t>(Purpose::weights, bytes);
  const bool copies = arena.placing() && !options.in_place;
  return model.part(first_block, end_block,
                    copies ? copy : model.weights() + size_t{first_block} * kChecksumBlockBytes);
}

platform::Workers* take_workers(Arena& arena) {
  auto* workers = arena.reserve<platform::Workers, kWorkersBytes>(Purpose::runtime);
  return arena.placing() ? new (workers) platform::Workers : nullptr;
}

Status check_arena(std::span<uint8_t> memory, const Ledger& planned) {
  if (!is_arena_aligned(memory.data())) {
    return {Code::misaligned, "the arena does not start at a multiple of 64 bytes"};
  }
  if (memory.size() >= planned.total_bytes()) return {};
  return {Code::budget, "the arena is too small", planned.total_bytes(), memory.size()};
}

Result<ModelFile> load_head(Arena& arena, const thimble_file& file, const ModelFile& model,
                            const LoadOptions& options) {
  if (options.in_place) return model;
  auto* copy = arena.take<uint8_t>(Purpose::metadata, model.head_bytes());
  THIMBLE_TRY(copy_bytes(file, 0, model.head_bytes(), copy));
  const Result<ModelFile> copied = ModelFile::open(copy, file.bytes);
  if (copied.ok() && copied->identity() != model.identity()) {
    return Status{Code::io, "the model file changed while it was being read"};
  }
  return copied;
}

Status load_weights(const thimble_file& file, std::span<const ModelFile> parts,
                    const LoadOptions& options, platform::Workers& workers) {
  if (options.workers == nullptr) {
    THIMBLE_TRY(workers.start(options.threads > 0
                                  ? options.threads
                                  : std::min(platform::default_threads(), platform::kMaxThreads)));
  }
  for (const ModelFile& part : parts)
    THIMBLE_TRY(load_part(file, part, !options.in_place, workers));
  return {};
}

}  // namespace thimble
