// What a template can call by name. Nothing here changes a value, or reaches outside the process.
#pragma once

#include <ctime>
#include <string_view>

#include "tools/chat/jinja/arguments.h"

namespace thimble::jinja {

// These two refuse a name that they lack.
Value apply_filter(std::string_view name, const Call& call);
bool apply_test(std::string_view name, const Call& call);

// These give null instead.
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_method(Kind kind, std::string_view name);
const Builtin* find_global(std::string_view name);

Value make_strftime_now(Heap& heap, std::time_t now);

}  // namespace thimble::jinja
