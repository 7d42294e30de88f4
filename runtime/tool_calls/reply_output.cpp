#include "runtime/tool_calls/reply_output.h"

namespace thimble::tool_calls {

void ReplyOutput::begin_token() {
  text_.keep_last(text_.size() - released_bytes_);
  released_bytes_ = 0;
  arguments_.keep_first(0);
  delta_count_ = 0;
}

size_t ReplyOutput::before_space(size_t end) const {
  size_t start = end;
  while (start > 0 && end - start < kMaxHeldSpaceBytes && is_space(text_.view()[start - 1]))
    --start;
  return start;
}

std::string_view ReplyOutput::release(size_t end) {
  released_bytes_ = end;
  return head(text_.view(), end);
}

thimble_call_delta& ReplyOutput::open_delta() {
  if (delta_count_ == 0 || deltas_[delta_count_ - 1].ends) {
    deltas_[delta_count_++] = {.index = calls_ - 1,
                               .tool = open_tool_,
                               .name = open_name_,
                               .arguments = arguments_.view().data() + arguments_.size()};
  }
  return deltas_[delta_count_ - 1];
}

void ReplyOutput::start_call(uint32_t tool, const char* name) {
  ++calls_;
  open_tool_ = tool;
  open_name_ = name;
  open_delta().starts = true;
}

void ReplyOutput::add_arguments(std::string_view json) {
  for (const char byte : json) {
    sanitizer_.add(byte, [this](std::string_view character) {
      open_delta().arguments_bytes += character.size();
      arguments_.add(character);
    });
  }
}

void ReplyOutput::end_call() {
  open_delta().ends = true;
  open_name_ = nullptr;
}

void ReplyOutput::cut_call() {
  if (open_name_ != nullptr) open_delta().cut = true;
  open_name_ = nullptr;
}

}  // namespace thimble::tool_calls
