#include "tools/chat/message_values.h"

#include "tools/chat/jinja/json_values.h"
#include "tools/chat/jinja/operators.h"

namespace thimble::host::chat {

using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Text;
using jinja::Value;

List MessageValues::list_of(std::span<const Turn> turns) {
  List list;
  list.reserve(heap_, turns.size());
  for (const Turn& turn : turns) list.push(heap_, dict_of(turn));
  return list;
}

// The role is one of a few known words, and some templates build a control token around it.
Value MessageValues::dict_of(const Turn& turn) {
  const Json* object = turn.object();
  Dict& dict = *Dict::make(heap_, object != nullptr ? object->size() : 2);
  const bool renamed = turn.role == "developer" && !shape_.developer_role;
  dict.set(heap_, "role", Text(renamed ? "system" : turn.role, Origin::source));
  if (object == nullptr || !member(*object, "content").is_null() || turn.marked ||
      turn.needs_content || shape_.empty_content)
    dict.set(heap_, "content", content_of(turn));
  if (object != nullptr) add_other_keys(turn, dict);
  if (!turn.tools.empty()) dict.set(heap_, "tools", Text(turn.tools, turn.origin));
  return Value(&dict);
}

Value MessageValues::content_of(const Turn& turn) {
  Text text = turn.origins != nullptr ? Text::copy(heap_, turn.text, turn.origins)
                                      : Text(turn.text, turn.origin);
  if (turn.marked) text.append(heap_, Text(kMark, kMarkOrigin));
  std::span<const thimble_image> pictures;
  if (turn.message != nullptr) pictures = turn.message->images.all();
  if (turn.role == "user" && turn.object() != nullptr && pictures.empty() && !turn.marked) {
    const Json& given = member(*turn.object(), "content");
    if (given.is_array() && given.size() >= shape_.least_given_parts)
      return jinja::from_json(heap_, given, turn.origin);
  }
  if (pictures.empty() && !shape_.content_parts) return text;

  List parts;
  const auto add = [&](std::string_view type) -> Dict& {
    Dict* part = Dict::make(heap_, 2);
    part->set(heap_, "type", Text(type, Origin::source));
    parts.push(heap_, Value(part));
    return *part;
  };
  size_t done = 0;
  for (const thimble_image& picture : pictures) {
    if (picture.text_offset > done)
      add("text").set(heap_, "text", text.substr(done, picture.text_offset - done));
    add("image");
    done = picture.text_offset;
  }
  if (done < text.size() || parts.empty()) add("text").set(heap_, "text", text.substr(done));
  return parts;
}

// As in transformers, null is the same as absent, and reasoning goes by each of its names.
void MessageValues::add_other_keys(const Turn& turn, Dict& dict) {
  const Json& object = *turn.object();
  for (auto item = object.begin(); item != object.end(); ++item) {
    if (item->is_null() || item.key() == "role" || item.key() == "content") continue;
    dict.add(heap_, Text(item.key(), turn.origin), jinja::from_json(heap_, *item, turn.origin));
  }
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = dict.find(heap_, name);
    if (found == nullptr) continue;
    const Value reasoning = *found;
    dict.set(heap_, "reasoning_content", reasoning);
    if (dict.find(heap_, "thinking") == nullptr) dict.set(heap_, "thinking", reasoning);
    break;
  }
  const Value* calls = dict.find(heap_, "tool_calls");
  if (calls == nullptr || !calls->is(Kind::list) || shape_.arguments_as_text) return;
  for (const Value call : calls->list()) parse_arguments(call, turn.origin);
}

// Templates are written for an object.
void MessageValues::parse_arguments(const Value& call, Origin origin) {
  const Value function = jinja::attribute_of(heap_, call, "function");
  if (!function.is(Kind::dict)) return;
  const Value arguments = jinja::attribute_of(heap_, function, "arguments");
  if (!arguments.is(Kind::text)) return;
  heap_.charge(kParsedBytesPerByte * arguments.text().size());
  const Json& object = parsed_.emplace_back(parse_call_arguments(arguments.text().view()));
  if (object.is_object())
    function.dict().set(heap_, "arguments", jinja::from_json(heap_, object, origin));
}

}  // namespace thimble::host::chat
