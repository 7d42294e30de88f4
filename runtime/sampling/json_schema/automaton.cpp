#include "runtime/sampling/json_schema/automaton.h"

#include <algorithm>

namespace thimble::json_schema {
namespace {

using Place = Path::Place;

// White space is one space, or a newline and this much indentation for each level.
constexpr uint32_t kIndentBytes = 4;
constexpr uint32_t kNoMoreSpace = UINT32_MAX;

void move_to(Path& path, Place place, NodeId node = kRootNode) {
  path.place = place;
  path.node = node;
  path.detail = {};
}

// An escape stands for one whole character, so it cannot be half of a surrogate pair.
utf8::Form form_of(std::string_view character) {
  using utf8::Form;
  const char last = character.back();
  if (character.front() != '\\')
    return static_cast<uint8_t>(last) < ' ' ? Form::invalid : utf8::decode(character).form;
  if (character.size() == 1 || (character.size() == 2 && last == 'u')) return Form::cut;
  if (character.size() == 2)
    return kEscapeLetters.find(last) != std::string_view::npos ? Form::valid : Form::invalid;
  const bool surrogate =
      character.size() == 4 && hex_value(character[2]) == 0xD && hex_value(last) >= 8;
  if (hex_value(last) < 0 || surrogate) return Form::invalid;
  return character.size() == 6 ? Form::valid : Form::cut;
}

bool add_to_character(Path::Detail& detail, uint8_t byte) {
  detail.open[detail.open_bytes++] = static_cast<char>(byte);
  const utf8::Form form = form_of({detail.open.data(), detail.open_bytes});
  if (form == utf8::Form::valid) {
    detail.open = {};
    detail.open_bytes = 0;
  }
  return form != utf8::Form::invalid;
}

// A literal or a number has no closing byte, so it may end wherever it is whole.
bool may_end(const Grammar& grammar, const Path& path) {
  const Node& node = grammar[path.node];
  if (path.place == Place::in_number) return path.detail.numeral.is_whole(grammar[node.numbers][0]);
  return path.place == Place::in_literal &&
         grammar[node.literals][path.detail.first].count == path.detail.read;
}

// Adds what one byte makes of a path. Each function is free to spoil the path that it is given.
class Step {
 public:
  Step(const Grammar& grammar, uint8_t byte, Paths& out)
      : grammar_(grammar), byte_(byte), out_(out) {}

  void take(Path path) const {
    switch (path.place) {
      case Place::before_value: return is_space() ? take_space(path) : start_value(path);
      case Place::after_opening: return is_space() ? take_space(path) : start_contents(path);
      case Place::before_name: return is_space() ? take_space(path) : start_name(path);
      case Place::after_value: return follow_value(path);
      case Place::before_colon: return take_colon(path);
      case Place::in_name: return extend_name(path);
      case Place::in_extra_name: return extend_extra_name(path);
      case Place::in_string: return extend_string(path);
      case Place::in_literal:
      case Place::in_number: return extend_or_end(path);
    }
  }

 private:
  static Path::Frame& top(Path& path) { return path.frames[path.depth - 1]; }
  const Node& container(Path& path) const { return grammar_[uint32_t{top(path).node}]; }
  bool is_space() const { return byte_ == ' ' || byte_ == '\n'; }

  static bool fits(const Path& path, uint8_t depth) { return path.depth + depth <= kMaxDepth; }
  bool can_finish(const Path& path, NodeId value) const {
    return fits(path, grammar_[value].depth);
  }

  void take_space(Path& path) const {
    uint32_t& read = path.detail.read;
    if (byte_ == '\n' ? read > 0 || path.depth == 0 : read > kIndentBytes * path.depth) return;
    read = byte_ == ' ' && read == 0 ? kNoMoreSpace : read + 1;
    out_.add(path);
  }

  // ---- Values ----

  void start_value(Path& path) const {
    const NodeId id = path.node;
    start_typed(path, id);
    for (const NodeId alternative : grammar_[grammar_[id].alternatives])
      start_typed(path, alternative);
    move_to(path, Place::in_literal, id);
    path.detail.end = grammar_[id].literals.count;
    extend_literal(path);
  }

  void start_typed(const Path& before, NodeId id) const {
    const Node& node = grammar_[id];
    const bool opens = (byte_ == '[' && fits(before, node.array_depth)) ||
                       (byte_ == '{' && fits(before, node.object_depth));
    const bool quotes = byte_ == '"' && (node.types & kString) != 0;
    const bool counts = (byte_ == '-' || is_digit(byte_)) && (node.types & kNumber) != 0;
    if (!opens && !quotes && !counts) return;

    Path path = before;
    move_to(path, opens ? Place::after_opening : quotes ? Place::in_string : Place::in_number, id);
    if (opens) path.frames[path.depth++] = {id & (kMaxNodes - 1), byte_ == '{'};
    counts ? extend_number(path) : out_.add(path);
  }

  void extend_string(Path& path) const {
    const Bounds bounds = grammar_[path.node].characters;
    Path::Detail& detail = path.detail;
    if (detail.open_bytes == 0 && byte_ == '"') {
      if (detail.read < bounds.least) return;
      move_to(path, Place::after_value);
      return out_.add(path);
    }
    if (detail.open_bytes == 0 && detail.read++ == bounds.most) return;
    if (add_to_character(detail, byte_)) out_.add(path);
  }

  void extend_or_end(Path& path) const {
    if (may_end(grammar_, path)) {
      Path ended = path;
      move_to(ended, Place::after_value);
      follow_value(ended);
    }
    path.place == Place::in_number ? extend_number(path) : extend_literal(path);
  }

  void extend_number(Path& path) const {
    if (path.detail.numeral.add(grammar_[grammar_[path.node].numbers][0], byte_)) out_.add(path);
  }

  void extend_literal(Path& path) const {
    Path::Detail& detail = path.detail;
    const std::span literals = grammar_[grammar_[path.node].literals];
    const auto matching = std::ranges::equal_range(
        literals.subspan(detail.first, detail.end - detail.first), int{byte_}, {}, [&](Text text) {
          return detail.read < text.count ? static_cast<uint8_t>(grammar_[text][detail.read]) : -1;
        });
    if (matching.empty()) return;
    detail.first = static_cast<uint32_t>(matching.begin() - literals.begin());
    detail.end = detail.first + static_cast<uint32_t>(matching.size());
    ++detail.read;
    out_.add(path);
  }

  // ---- Arrays and objects ----

  bool may_close(Path& path) const {
    const Node& node = container(path);
    return top(path).passed >= (top(path).object ? node.required_members_end : node.items.least);
  }

  void close(Path& path) const {
    if (static_cast<char>(byte_) != (top(path).object ? '}' : ']') || !may_close(path)) return;
    path.frames[--path.depth] = {};
    move_to(path, Place::after_value);
    out_.add(path);
  }

  bool begin_item(Path& path) const {
    const Node& node = container(path);
    if (top(path).passed >= node.items.most || !can_finish(path, node.item)) return false;
    if (top(path).passed < kMaxCount) ++top(path).passed;
    move_to(path, Place::before_value, node.item);
    return true;
  }

  void start_contents(Path& path) const {
    if (byte_ == ']' || byte_ == '}') return close(path);
    if (top(path).object) return start_name(path);
    if (begin_item(path)) start_value(path);
  }

  // No white space comes before a comma, so here it has to lead to the end.
  void follow_value(Path& path) const {
    if (path.depth == 0) return;
    if (is_space() && may_close(path)) return take_space(path);
    if (byte_ != ',' || path.detail.read > 0) return close(path);
    if (!top(path).object) {
      if (begin_item(path)) out_.add(path);
    } else if (may_add_extra(path) || find_member(path, top(path).passed, {}, '"') != kNoMember) {
      move_to(path, Place::before_name);
      out_.add(path);
    }
  }

  // ---- Names ----

  static constexpr uint32_t kNoMember = UINT32_MAX;

  // The first from `first` on that may come next, and whose name goes on from `start` with `next`.
  uint32_t find_member(Path& path, uint32_t first, std::string_view start, uint8_t next) const {
    const std::span members = grammar_[container(path).members];
    for (uint32_t index = first; index < members.size(); ++index) {
      const std::string_view name = grammar_.text_of(members[index].name);
      if (name.size() > start.size() && static_cast<uint8_t>(name[start.size()]) == next &&
          std::equal(start.begin(), start.end(), name.begin()) &&
          can_finish(path, members[index].value))
        return index;
      if (members[index].required) break;
    }
    return kNoMember;
  }

  bool may_add_extra(Path& path) const {
    const Node& node = container(path);
    return node.has_extra_members && may_close(path) && can_finish(path, node.extra_member);
  }

  void start_name(Path& path) const {
    if (byte_ != '"') return;
    if (top(path).passed < container(path).members.count) {
      Path named = path;
      move_to(named, Place::in_name);
      named.detail.first = top(path).passed;
      extend_name(named);
    }
    if (!may_add_extra(path)) return;
    move_to(path, Place::in_extra_name);
    path.detail.first = hash_name_byte(0, byte_);
    out_.add(path);
  }

  void extend_name(Path& path) const {
    Path::Detail& detail = path.detail;
    const std::span members = grammar_[container(path).members];
    const std::string_view start(grammar_[members[detail.first].name].data(), detail.read);
    detail.first = find_member(path, detail.first, start, byte_);
    if (detail.first == kNoMember) return;
    const Member& member = members[detail.first];
    if (++detail.read == member.name.count) {
      top(path).passed = (detail.first + 1) & kMaxCount;
      move_to(path, Place::before_colon, member.value);
    }
    out_.add(path);
  }

  // It must not be a listed name, whose value has other rules. Without escapes, its bytes tell.
  void extend_extra_name(Path& path) const {
    Path::Detail& detail = path.detail;
    detail.first = hash_name_byte(detail.first, byte_);
    if (detail.open_bytes > 0 || byte_ != '"') {
      if (byte_ != '\\' && add_to_character(detail, byte_)) out_.add(path);
      return;
    }
    const Node& node = container(path);
    if (std::ranges::count(grammar_[node.members], detail.first, &Member::name_hash) > 0) return;
    top(path).passed = node.members.count & kMaxCount;
    move_to(path, Place::before_colon, node.extra_member);
    out_.add(path);
  }

  void take_colon(Path& path) const {
    path.place = Place::before_value;
    if (byte_ == ':') out_.add(path);
  }

  const Grammar& grammar_;
  uint8_t byte_;
  Paths& out_;
};

}  // namespace

bool Paths::follow(const Grammar& grammar, const Paths& before, uint8_t byte) {
  count_ = 0;
  for (const Path& path : before.live()) Step(grammar, byte, *this).take(path);
  return count_ > 0;
}

void Paths::assign(const Paths& other) {
  count_ = other.count_;
  std::ranges::copy(other.live(), paths_.begin());
}

void Paths::add(const Path& path) {
  if (count_ < kMaxPaths && std::ranges::find(live(), path) == live().end())
    paths_[count_++] = path;
}

bool Paths::is_whole(const Grammar& grammar) const {
  return std::ranges::any_of(live(), [&](const Path& path) {
    return path.depth == 0 && (path.place == Place::after_value || may_end(grammar, path));
  });
}

uint8_t Paths::next_types(const Grammar& grammar) const {
  uint8_t types = 0;
  for (const Path& path : live()) {
    if (path.place != Place::before_value) continue;
    const Node& node = grammar[path.node];
    types |= node.types;
    for (const NodeId id : grammar[node.alternatives]) types |= grammar[id].types;
    for (const Text literal : grammar[node.literals]) types |= type_of(grammar.text_of(literal));
  }
  return types;
}

PlainRoom Paths::plain_room(const Grammar& grammar) const {
  PlainRoom room;
  for (const Path& path : live()) {
    if (path.detail.open_bytes == 0 && path.place == Place::in_string) {
      room.characters =
          std::max(room.characters, grammar[path.node].characters.most - path.detail.read);
    } else if (path.detail.open_bytes == 0 && path.place == Place::in_extra_name) {
      room.characters = UINT32_MAX;
    } else {
      room.only_strings = false;
    }
  }
  return room;
}

}  // namespace thimble::json_schema
