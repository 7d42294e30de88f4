#pragma once

#include <cstdint>
#include <new>
#include <span>

#include "platform/status.h"
#include "runtime/prompt/prompt_reader.h"

namespace thimble::prompt {

// Makes a PreparedPrompt in memory that the caller hands out. It shares nothing with a session.
class Preparer {
 public:
  using Allocate = void* (*)(void* context, size_t bytes);

  Preparer(const schema::Model& model, Allocate allocate, void* context)
      : model_(model), allocate_(allocate), context_(context) {}

  // The prompt is of messages, parts or text.
  Result<const PreparedPrompt*> prepare(const thimble_prompt& prompt, const ImageCalls* images);
  uint64_t tokens() const { return tokens_; }

 private:
  Status read_runs(PromptReader& reader, PreparedPrompt& prepared);
  const thimble_image* shrink(const thimble_image& image);

  // These give null, or nothing, once the caller has no more.
  std::span<uint8_t> take(uint64_t bytes, size_t alignment);
  template <class T>
  T* make() {
    void* const place = take(sizeof(T), alignof(T)).data();
    return place != nullptr ? new (place) T : nullptr;
  }

  const schema::Model& model_;
  Allocate allocate_;
  void* context_;
  uint64_t tokens_ = 0;
};

}  // namespace thimble::prompt
