#include "tools/chat/jinja/text.h"

#include <algorithm>

namespace thimble::jinja {

Text Text::with_room(Heap& heap, size_t capacity) {
  Text text;
  char* bytes = heap.take<char>(2 * capacity);
  text.buffer_ = heap.make(Buffer{bytes, 0, static_cast<uint32_t>(capacity)});
  text.data_ = bytes;
  return text;
}

Text Text::copy(Heap& heap, std::string_view bytes, Origin origin) {
  if (bytes.empty()) return {};
  char* kept = heap.take<char>(bytes.size());
  std::ranges::copy(bytes, kept);
  return {{kept, bytes.size()}, origin};
}

Text Text::copy(Heap& heap, std::string_view bytes, const Origin* origins) {
  if (bytes.empty()) return {};
  Text text = with_room(heap, bytes.size());
  text.append_in_place({bytes, Origin::source});
  std::copy_n(origins, bytes.size(), text.origins());
  return text;
}

void Text::copy_origins(Origin* out) const {
  if (buffer_ != nullptr) {
    std::copy_n(origins(), size_, out);
  } else {
    std::fill_n(out, size_, origin_);
  }
}

Origin Text::highest_origin(Heap& heap) const {
  if (buffer_ == nullptr || empty()) return origin_;
  heap.scan(size_);
  return *std::max_element(origins(), origins() + size_);
}

Text Text::substr(size_t first, size_t bytes) const {
  Text part = *this;
  first = std::min<size_t>(first, size_);
  part.data_ += first;
  part.size_ = static_cast<uint32_t>(std::min(bytes, size_ - first));
  return part;
}

void Text::append_in_place(const Text& more) {
  std::ranges::copy(more.view(), buffer_->bytes + buffer_->used);
  more.copy_origins(origins() + size_);
  buffer_->used += more.size_;
  size_ += more.size_;
}

// Only the string that ends where a buffer does may grow into the rest, which no other can see.
void Text::append(Heap& heap, const Text& more) {
  heap.scan(more.size());
  if (more.empty()) return;
  if (empty()) {
    *this = more.as_safe(safe_);
    return;
  }
  const bool at_end = buffer_ != nullptr && data_ + size_ == buffer_->bytes + buffer_->used;
  if (at_end && more.size_ <= buffer_->capacity - buffer_->used) return append_in_place(more);

  heap.scan(size_);
  constexpr size_t kSpareBytes = 32;  // For the control token that usually follows a message.
  Text grown = with_room(heap, size() + more.size() + (at_end ? size() : 0) + kSpareBytes);
  grown.append_in_place(*this);
  grown.append_in_place(more);
  *this = grown.as_safe(safe_);
}

}  // namespace thimble::jinja
