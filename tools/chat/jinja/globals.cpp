// The functions that Jinja and transformers give every template.
#include <array>
#include <string>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/operators.h"
#include "tools/chat/jinja/printing.h"

namespace thimble::jinja {
namespace {

Dict* make_dict(const Call& call) {
  Heap& heap = call.heap;
  Dict* dict = Dict::make(heap, call.arguments.named.size());
  for (const Value& given : call.arguments.listed) {
    for (const Value pair : given.is(Kind::dict) ? pairs_of(heap, given.dict()) : given.list()) {
      if (pair.list().size() != 2) refuse("it makes a dict of something other than pairs");
      dict->set(heap, pair.list()[0], pair.list()[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.named) dict->set(heap, name, value);
  return dict;
}

Value make_range(const Call& call) {
  constexpr int64_t kMostItems = 100'000;  // As in Jinja's sandbox.
  constexpr int64_t kMostBound = 1'000'000'000;
  const bool has_start = call.arguments.listed.size() > 1;
  const int64_t start = has_start ? call.get(0, "start").integer() : 0;
  const int64_t stop = call.get(has_start ? 1 : 0, "stop").integer();
  const int64_t step = call.integer(2, "step", 1);
  if (step == 0) refuse("it has a range with a step of zero");
  for (const int64_t bound : {start, stop, step}) {
    if (bound < -kMostBound || bound > kMostBound) refuse("it has a range that is too large");
  }
  const int64_t distance = step > 0 ? stop - start : start - stop;
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  if (count > kMostItems) refuse("it has a range that is too large");
  return List::range(static_cast<int32_t>(start), static_cast<int32_t>(step),
                     static_cast<uint32_t>(count));
}

Value raise_exception(const Call& call) {
  constexpr size_t kMostMessageBytes = 1024;
  refuse("it says: {}",
         to_text(call.heap, call.get(0, "message")).view().substr(0, kMostMessageBytes));
}

// It is bound to the time.
Value strftime_now(const Call& call) {
  const auto now = static_cast<std::time_t>(call.subject.integer());
  const Text pattern = call.get(0, "format").text();
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 256> out{};
  call.heap.scan(pattern.size() + out.size());
  const size_t bytes =
      std::strftime(out.data(), out.size(), std::string(pattern.view()).c_str(), &local);
  return Text::copy(call.heap, {out.data(), bytes}, pattern.highest_origin(call.heap));
}

constexpr auto kGlobals = std::to_array<Builtin>({
    {"dict", [](const Call& call) { return Value(make_dict(call)); }},
    {"namespace", [](const Call& call) { return Value(make_dict(call), Kind::space); }},
    {"raise_exception", raise_exception},
    {"range", make_range},
});

}  // namespace

const Builtin* find_global(std::string_view name) { return find_builtin(kGlobals, name); }

Value make_strftime_now(Heap& heap, std::time_t now) {
  static constexpr Builtin kClock = {"strftime_now", strftime_now};
  return Value(heap.make(Function{&kClock, Value(static_cast<int64_t>(now))}));
}

}  // namespace thimble::jinja
