// A chat as the values that a template reads.
#pragma once

#include <deque>
#include <span>

#include "tools/chat/jinja/value.h"
#include "tools/chat/turn.h"

namespace thimble::host::chat {

// Templates differ in what they can take.
struct MessageShape {
  bool content_parts = false;               // A list of texts and pictures, even for a text alone.
  uint32_t least_given_parts = UINT32_MAX;  // A user's list of so many texts is not joined.
  bool developer_role = false;
  bool empty_content = false;      // For a message with none. Otherwise the key is absent.
  bool arguments_as_text = false;  // Of a call that has them so. Otherwise they are parsed.
};

// The values borrow from the turns, and from this.
class MessageValues {
 public:
  MessageValues(jinja::Heap& heap, const MessageShape& shape) : heap_(heap), shape_(shape) {}

  jinja::List list_of(std::span<const Turn> turns);

 private:
  jinja::Value dict_of(const Turn& turn);
  jinja::Value content_of(const Turn& turn);
  void add_other_keys(const Turn& turn, jinja::Dict& dict);
  void parse_arguments(const jinja::Value& call, Origin origin);

  jinja::Heap& heap_;
  MessageShape shape_;
  std::deque<Json> parsed_;
};

}  // namespace thimble::host::chat
