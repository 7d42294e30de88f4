// A string that knows where each of its bytes came from.
#pragma once

#include <cstdint>
#include <string_view>

#include "tools/chat/jinja/heap.h"

namespace thimble::jinja {

// Values above these two are the caller's, to tell its inputs apart. The engine only carries them.
enum class Origin : uint8_t { source = 0, outside = 1 };

// Immutable, and cheap to copy or to cut. Its bytes are borrowed, or else a heap's.
class Text {
 public:
  static constexpr size_t kNowhere = std::string_view::npos;

  Text() = default;
  Text(std::string_view borrowed, Origin origin)
      : data_(borrowed.data()), size_(static_cast<uint32_t>(borrowed.size())), origin_(origin) {}

  static Text copy(Heap& heap, std::string_view bytes, Origin origin);
  static Text copy(Heap& heap, std::string_view bytes, const Origin* origins);

  std::string_view view() const { return {data_, size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Origin origin_at(size_t at) const { return buffer_ != nullptr ? origins()[at] : origin_; }
  void copy_origins(Origin* out) const;
  Origin highest_origin(Heap& heap) const;  // For a value that is computed from all of it.

  Text substr(size_t first, size_t bytes = kNowhere) const;

  // Appending to a string again and again takes linear time, even though each result stays valid.
  void append(Heap& heap, const Text& more);
  void append(Heap& heap, std::string_view bytes, Origin origin) {
    append(heap, empty() ? copy(heap, bytes, origin) : Text(bytes, origin));
  }

  // Jinja's Markup: adding another string to it escapes that one for HTML.
  bool is_safe() const { return safe_; }
  Text as_safe(bool safe = true) const {
    Text marked = *this;
    marked.safe_ = safe;
    return marked;
  }

 private:
  // Its bytes are followed by as many origins.
  struct Buffer {
    char* bytes;
    uint32_t used;
    uint32_t capacity;
  };

  static Text with_room(Heap& heap, size_t capacity);
  Origin* origins() const {
    return reinterpret_cast<Origin*>(buffer_->bytes + (data_ - buffer_->bytes) + buffer_->capacity);
  }
  void append_in_place(const Text& more);

  const char* data_ = "";
  Buffer* buffer_ = nullptr;  // Without one, every byte has `origin_`.
  uint32_t size_ = 0;
  Origin origin_ = Origin::source;
  bool safe_ = false;
};

}  // namespace thimble::jinja
