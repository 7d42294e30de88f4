#include "runtime/sampling/json_schema/automaton.h"

#include <algorithm>

namespace thimble::json_schema {
namespace {

using Place = Path::Place;

// White space is one space, or a newline and this much indentation for each level.
constexpr uint32_t kIndentBytes = 4;
constexpr uint32_t kNoMoreSpace = UINT32_MAX;

constexpr uint32_t kNoMember = UINT32_MAX;

void move_to(Path& path, Place place, NodeId node = kRootNode) {
  path.place = place;
  path.node = node;
  path.detail = {};
  path.numeral = {};
}

Prefix prefix_of(const Path& path) {
  return {path.detail.read, path.detail.first, path.detail.end};
}
void set_prefix(Path& path, const Prefix& prefix) {
  path.detail = {prefix.characters, prefix.state, prefix.hash};
}

// A frame is a node, a bit that says whether it is open as an object, and a count.
constexpr uint32_t kObjectBit = kMaxNodes;
constexpr uint32_t kCountShift = 16;

// What a path's innermost array or object allows.
class Container {
 public:
  Container(const Grammar& grammar, const Paths& paths, const Path& path)
      : grammar_(grammar), paths_(paths), path_(path) {}

  bool is_object() const { return (frame() & kObjectBit) != 0; }
  // Items begun. Members begun, or if they come in order, begun or left out.
  uint32_t passed() const { return frame() >> kCountShift; }
  const Arrays& arrays() const { return grammar_[node().arrays]; }
  const Objects& objects() const { return grammar_[node().objects]; }
  bool has_unique_items() const { return path_.depth > 0 && !is_object() && arrays().unique; }

  uint32_t words() const {
    return is_object() ? 1U + objects().member_words + objects().name_words : 1;
  }
  uint32_t name_word(uint32_t index) const { return path_.depth - words() + index; }
  uint32_t member_word(uint32_t index) const { return path_.depth - 2U - index / 32; }

  bool can_finish(NodeId value) const { return path_.depth + grammar_[value].depth <= kMaxDepth; }

  bool may_close() const {
    if (!is_object()) return passed() >= arrays().items.least;
    if (!objects().any_order) return passed() >= objects().required_members_end;
    return passed() >= objects().count.least && count_owed() == 0;
  }

  bool may_add_item() const {
    const NodeId item = grammar_.item_at(arrays(), passed());
    return passed() < arrays().items.most && can_finish(item) &&
           (!arrays().unique ||
            count_scalars(grammar_, grammar_[item], {paths_.item_hashes(passed())}, 1) > 0);
  }

  // Of the item that is being read.
  Taboo item_taboo() const {
    return has_unique_items() ? Taboo{paths_.item_hashes(passed() - 1)} : Taboo{};
  }

  uint32_t first_open_member() const { return objects().any_order ? 0 : passed(); }

  // The first from `first` on that may come next, and whose name goes on from `start` with `next`.
  uint32_t find_member(uint32_t first, std::string_view start, uint8_t next) const {
    const std::span members = grammar_[objects().members];
    const bool any_order = objects().any_order;
    for (uint32_t index = first; index < members.size(); ++index) {
      const Member& member = members[index];
      const std::string_view name = grammar_.text_of(member.name);
      if (name.size() > start.size() && static_cast<uint8_t>(name[start.size()]) == next &&
          std::equal(start.begin(), start.end(), name.begin()) && can_finish(member.value) &&
          (!any_order || (!has_member(index) && (member.required || has_room_to_spare()))))
        return index;
      if (member.required && !any_order) break;
    }
    return kNoMember;
  }

  bool may_add_extra(const Extra& extra) const {
    return (objects().any_order ? has_room_to_spare() : may_close()) && can_finish(extra.value) &&
           name_rule(extra).count_endings({}, 1) > 0;
  }

  bool may_add_member() const {
    return find_member(first_open_member(), {}, '"') != kNoMember ||
           std::ranges::any_of(grammar_[objects().extras],
                               [this](const Extra& extra) { return may_add_extra(extra); });
  }

  // It must not be a listed name, whose value has other rules.
  StringRule name_rule(const Extra& extra) const {
    const uint32_t known = std::min<uint32_t>(passed(), objects().name_words);
    return {
        grammar_, extra.name, {{&path_.stack[name_word(0)], known}, grammar_[objects().members]}};
  }

  // Of the string or the extra name that is being read.
  StringRule string_rule() const {
    if (path_.place == Place::in_extra_name)
      return name_rule(grammar_[objects().extras][path_.node]);
    return {grammar_, grammar_[grammar_[path_.node].strings], item_taboo()};
  }

  // A literal or a number has no closing byte, so it may end wherever it is whole.
  bool may_end_scalar() const {
    if (path_.place != Place::in_number && path_.place != Place::in_literal) return false;
    const Node& value = grammar_[path_.node];
    const Taboo taboo = item_taboo();
    if (path_.place == Place::in_number)
      return path_.numeral.is_whole(grammar_[value.numbers], &taboo);
    return grammar_[value.literals][path_.detail.first].count == path_.detail.read &&
           (taboo.size() == 0 || !taboo.has(scalar_hash()));
  }

  uint32_t scalar_hash() const {
    if (path_.place == Place::in_string) return prefix_of(path_).hash;
    if (path_.place == Place::in_number) return path_.numeral.hash();
    return hash_scalar(
        grammar_.text_of(grammar_[grammar_[path_.node].literals][path_.detail.first]));
  }

 private:
  uint32_t frame() const { return path_.stack[path_.depth - 1]; }
  const Node& node() const { return grammar_[frame() % kMaxNodes]; }

  bool has_member(uint32_t index) const {
    return (path_.stack[member_word(index)] >> index % 32 & 1) != 0;
  }
  uint32_t count_owed() const {
    const std::span members = grammar_[objects().members];
    uint32_t owed = 0;
    for (uint32_t index = 0; index < objects().required_members_end; ++index)
      owed += members[index].required && !has_member(index) ? 1 : 0;
    return owed;
  }
  bool has_room_to_spare() const {
    return objects().count.most == UINT32_MAX || passed() + count_owed() < objects().count.most;
  }

  const Grammar& grammar_;
  const Paths& paths_;
  const Path& path_;
};

// Adds what one byte makes of a path. Each function is free to spoil the path that it is given.
class ByteStep {
 public:
  ByteStep(const Grammar& grammar, uint8_t byte, Paths& out)
      : grammar_(grammar), byte_(byte), out_(out) {}

  void take(Path path) const {
    switch (path.place) {
      case Place::before_value: return is_space() ? take_space(path) : start_value(path);
      case Place::after_opening: return is_space() ? take_space(path) : start_contents(path);
      case Place::before_name: return is_space() ? take_space(path) : start_name(path);
      case Place::after_value: return follow_value(path);
      case Place::before_colon: return take_colon(path);
      case Place::in_name: return extend_name(path);
      case Place::in_extra_name:
      case Place::in_string: return extend_string(path);
      case Place::in_literal:
      case Place::in_number: return extend_or_end(path);
    }
  }

 private:
  Container around(const Path& path) const { return {grammar_, out_, path}; }
  bool is_space() const { return byte_ == ' ' || byte_ == '\n'; }

  static void set_passed(Path& path, uint32_t passed) {
    uint32_t& frame = path.stack[path.depth - 1];
    frame = std::min(passed, kMaxCount) << kCountShift | (frame & kMaxCount);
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
    const uint32_t depth = byte_ == '['   ? node.array_depth
                           : byte_ == '{' ? node.object_depth
                                          : kNever;
    const bool opens = before.depth + depth <= kMaxDepth && !around(before).has_unique_items();
    const bool quotes = byte_ == '"' && (node.types & kString) != 0;
    const bool counts = (byte_ == '-' || is_digit(byte_)) && (node.types & kNumber) != 0;
    if (!opens && !quotes && !counts) return;

    Path path = before;
    move_to(path, opens ? Place::after_opening : quotes ? Place::in_string : Place::in_number, id);
    if (counts) return extend_number(path);
    if (quotes) {
      set_prefix(path, {});
      if (around(path).has_unique_items() && around(path).string_rule().count_endings({}, 1) == 0)
        return;
    } else {
      if (byte_ == '{') {
        const Objects& objects = grammar_[node.objects];
        path.depth = static_cast<uint8_t>(path.depth + objects.member_words + objects.name_words);
      }
      path.stack[path.depth++] = id | (byte_ == '{' ? kObjectBit : 0);
    }
    out_.add(path);
  }

  void end_scalar(Path& path) const {
    const Container container = around(path);
    if (container.has_unique_items())
      out_.set_last_item(container.passed() - 1, container.scalar_hash());
    move_to(path, Place::after_value);
  }

  void extend_string(Path& path) const {
    const StringRule rule = around(path).string_rule();
    Prefix prefix = prefix_of(path);
    if (path.character.is_open() || byte_ != '"') {
      if (!path.character.add(rule, prefix, byte_)) return;
      set_prefix(path, prefix);
    } else if (!rule.may_end(prefix)) {
      return;
    } else if (path.place == Place::in_string) {
      end_scalar(path);
    } else {
      end_extra_name(path);
    }
    out_.add(path);
  }

  void extend_or_end(Path& path) const {
    const bool may_follow = is_space() || byte_ == ',' || byte_ == ']' || byte_ == '}';
    if (may_follow && around(path).may_end_scalar()) {
      Path ended = path;
      end_scalar(ended);
      follow_value(ended);
    }
    path.place == Place::in_number ? extend_number(path) : extend_literal(path);
  }

  void extend_number(Path& path) const {
    const Taboo taboo = around(path).item_taboo();
    if (path.numeral.add(grammar_[grammar_[path.node].numbers],
                         around(path).has_unique_items() ? &taboo : nullptr, byte_))
      out_.add(path);
  }

  void extend_literal(Path& path) const {
    Path::Detail& detail = path.detail;
    const std::span literals = grammar_[grammar_[path.node].literals];
    const auto matching = std::ranges::equal_range(
        literals.subspan(detail.first, detail.end - detail.first), int{byte_}, {}, [&](Text text) {
          return detail.read < text.count ? static_cast<uint8_t>(grammar_[text][detail.read]) : -1;
        });
    if (matching.empty()) return;
    if (const Taboo taboo = around(path).item_taboo(); taboo.size() > 0) {
      const auto is_taken = [&](Text text) {
        return taboo.has(hash_scalar(grammar_.text_of(text)));
      };
      if (std::ranges::all_of(matching, is_taken)) return;
    }
    detail.first = static_cast<uint32_t>(matching.begin() - literals.begin());
    detail.end = detail.first + static_cast<uint32_t>(matching.size());
    ++detail.read;
    out_.add(path);
  }

  // ---- Arrays and objects ----

  void close(Path& path) const {
    const Container container = around(path);
    if (static_cast<char>(byte_) != (container.is_object() ? '}' : ']') || !container.may_close())
      return;
    for (uint32_t words = container.words(); words > 0; --words) path.stack[--path.depth] = 0;
    out_.forget_items();
    move_to(path, Place::after_value);
    out_.add(path);
  }

  bool begin_item(Path& path) const {
    const Container container = around(path);
    if (!container.may_add_item()) return false;
    move_to(path, Place::before_value, grammar_.item_at(container.arrays(), container.passed()));
    set_passed(path, container.passed() + 1);
    return true;
  }

  void start_contents(Path& path) const {
    if (byte_ == ']' || byte_ == '}') return close(path);
    if (around(path).is_object()) return start_name(path);
    if (begin_item(path)) start_value(path);
  }

  // No white space comes before a comma, so here it has to lead to the end.
  void follow_value(Path& path) const {
    if (path.depth == 0) return;
    const Container container = around(path);
    if (is_space() && container.may_close()) return take_space(path);
    if (byte_ != ',' || path.detail.read > 0) return close(path);
    if (!container.is_object()) {
      if (begin_item(path)) out_.add(path);
    } else if (container.may_add_member()) {
      move_to(path, Place::before_name);
      out_.add(path);
    }
  }

  // ---- Names ----

  void start_name(Path& path) const {
    if (byte_ != '"') return;
    const Container container = around(path);
    if (container.first_open_member() < container.objects().members.count) {
      Path named = path;
      move_to(named, Place::in_name);
      named.detail.first = container.first_open_member();
      extend_name(named);
    }
    NodeId index = 0;
    for (const Extra& extra : grammar_[container.objects().extras]) {
      move_to(path, Place::in_extra_name, index++);
      set_prefix(path, {});
      if (container.may_add_extra(extra)) out_.add(path);
    }
  }

  void extend_name(Path& path) const {
    Path::Detail& detail = path.detail;
    const Container container = around(path);
    const std::span members = grammar_[container.objects().members];
    const std::string_view start(grammar_[members[detail.first].name].data(), detail.read);
    const uint32_t index = container.find_member(detail.first, start, byte_);
    if (index == kNoMember) return;
    detail.first = index;
    if (++detail.read == members[index].name.count) {
      const bool any_order = container.objects().any_order;
      if (any_order) path.stack[container.member_word(index)] |= 1U << index % 32;
      set_passed(path, (any_order ? container.passed() : index) + 1);
      move_to(path, Place::before_colon, members[index].value);
    }
    out_.add(path);
  }

  void end_extra_name(Path& path) const {
    const Container container = around(path);
    const Objects& objects = container.objects();
    if (container.passed() < objects.name_words)
      path.stack[container.name_word(container.passed())] = prefix_of(path).hash;
    set_passed(path, objects.any_order ? container.passed() + 1 : objects.members.count);
    move_to(path, Place::before_colon, grammar_[objects.extras][path.node].value);
  }

  void take_colon(Path& path) const {
    path.place = Place::before_value;
    if (byte_ == ':') out_.add(path);
  }

  const Grammar& grammar_;
  uint8_t byte_;
  Paths& out_;
};

// False if there is no room for it.
bool add_string_to_room(const Grammar& grammar, const Container& container, const Path& path,
                        PlainRoom& room) {
  const bool is_name = path.place == Place::in_extra_name;
  const Strings& strings = is_name ? grammar[container.objects().extras][path.node].name
                                   : grammar[grammar[path.node].strings];
  const bool has_taboo = is_name || container.has_unique_items();
  if (!strings.pattern && (!has_taboo || strings.characters.most == UINT32_MAX)) {
    room.characters = std::max(room.characters, strings.characters.most - path.detail.read);
    return true;
  }
  if (room.rule_count == PlainRoom::kMaxRules) return false;
  room.rules[room.rule_count] = container.string_rule();
  room.prefixes[room.rule_count++] = prefix_of(path);
  return true;
}

// False if they are not known. It may add too many.
bool add_next_bytes(const Grammar& grammar, const Container& container, const Path& path,
                    ByteSet& bytes) {
  const Path::Detail& detail = path.detail;
  const auto add = [&](Text text) {
    if (detail.read < text.count) bytes.add(static_cast<uint8_t>(grammar[text][detail.read]));
    return detail.read < text.count;
  };
  if (path.place == Place::in_name) {
    for (const Member& member : grammar[container.objects().members]) add(member.name);
    return true;
  }
  return path.place == Place::in_literal &&
         std::ranges::all_of(
             grammar[grammar[path.node].literals].subspan(detail.first, detail.end - detail.first),
             add);
}

}  // namespace

bool Paths::follow(const Grammar& grammar, const Paths& before, uint8_t byte) {
  count_ = 0;
  copy_items(before);
  for (const Path& path : before.live()) ByteStep(grammar, byte, *this).take(path);
  return count_ > 0;
}

void Paths::assign(const Paths& other) {
  if (&other == this) return;
  count_ = other.count_;
  std::ranges::copy(other.live(), paths_.begin());
  copy_items(other);
}

void Paths::copy_items(const Paths& other) {
  item_count_ = other.item_count_;
  std::ranges::copy(other.item_hashes(item_count_), item_hashes_.begin());
}

void Paths::add(const Path& path) {
  if (count_ < kMaxPaths && std::ranges::find(live(), path) == live().end())
    paths_[count_++] = path;
}

bool Paths::is_whole(const Grammar& grammar) const {
  return std::ranges::any_of(live(), [&](const Path& path) {
    return path.depth == 0 &&
           (path.place == Place::after_value || Container(grammar, *this, path).may_end_scalar());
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
  PlainRoom room{.knows_other_bytes = true, .quote_opens = true};
  for (const Path& path : live()) {
    const Container container(grammar, *this, path);
    room.quote_opens = room.quote_opens && path.place <= Place::before_name;
    const bool in_string = path.place == Place::in_string || path.place == Place::in_extra_name;
    if (in_string && !path.character.is_open() &&
        add_string_to_room(grammar, container, path, room))
      continue;
    room.only_strings = false;
    if (!add_next_bytes(grammar, container, path, room.other_bytes)) room.knows_other_bytes = false;
  }
  return room;
}

uint32_t count_scalars(const Grammar& grammar, const Node& node, const Taboo& taboo,
                       uint32_t enough) {
  // Literals such as 1 and 1.0 are one value.
  const std::span literals = grammar[node.literals];
  uint32_t count = 0;
  for (size_t index = 0; index < literals.size() && count < enough; ++index) {
    const auto hash_of = [&](Text text) { return hash_scalar(grammar.text_of(text)); };
    const uint32_t hash = hash_of(literals[index]);
    if (!taboo.has(hash) &&
        (count == 0 || std::ranges::count(literals.first(index), hash, hash_of) == 0))
      ++count;
  }
  // Alternatives may overlap, so their counts do not add up.
  const auto count_those_of = [&](const Node& typed) {
    if (count < enough && (typed.types & kNumber) != 0)
      count = std::max(count, count_numbers(grammar[typed.numbers], taboo, enough));
    if (count < enough && (typed.types & kString) != 0)
      count = std::max(
          count, StringRule(grammar, grammar[typed.strings], taboo).count_endings({}, enough));
  };
  count_those_of(node);
  for (const NodeId id : grammar[node.alternatives]) count_those_of(grammar[id]);
  return count;
}

}  // namespace thimble::json_schema
