#pragma once

#include <cstdint>
#include <span>

#include "format/model_file.h"
#include "runtime/cache/shape.h"
#include "runtime/engine.h"

namespace thimble::vision {

// The keys and values of a tile's patches in one layer of the encoder, and attention over them.
// They lie in pages like the cache's, so that the same kernels serve. Slot i is patch i.
class PatchPages {
 public:
  // A view of bytes() of memory.
  explicit PatchPages(const ModelFile& model, uint8_t* memory = nullptr);

  uint64_t bytes() const;
  uint64_t workspace_bytes() const;

  // Lays the pages out, before any patch is stored.
  void format() const;

  void store(Engine& engine, std::span<const uint32_t> patches, Rows keys, Rows values) const;

  // Every query attends to every patch. Its row is replaced by the result.
  void attend(Engine& engine, Rows queries, uint32_t count) const;

 private:
  struct Buffers;

  uint64_t table_bytes() const;
  kernels::PageRun pages_of(uint32_t head) const;
  void attend_tile(const kernels::KernelSet& kernels, uint32_t head, Rows queries,
                   const Buffers& buffers) const;
  void to_stored_basis(const kernels::KernelSet& kernels, const float* vector, float* stored) const;

  uint8_t* memory_;  // Page ids; then each head's records; then their chunks.
  uint32_t patches_;
  uint32_t heads_;
  uint32_t head_size_;
  uint32_t channels_;
  uint32_t head_pages_;
  cache::PageFormat format_;
};

}  // namespace thimble::vision
