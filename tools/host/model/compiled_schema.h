// Compiling what holds a reply, with no session. Everything here throws a Failure.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "thimble/thimble.h"

namespace thimble::host {

struct ReplySchema {
  std::string_view text;  // Empty for none.
  bool strict = true;     // A keyword that cannot be enforced is refused, and not ignored.
};

// Its size is the schema_bytes that a config needs for it.
using Compiled = std::vector<char>;

// Lends the compiler a buffer of `most_bytes`, and keeps as many as it says that it has used.
Compiled compile_within(uint32_t most_bytes, const std::function<uint32_t(void* buffer)>& compile);

// Quotes the part at fault. If that lies in `located`, it gives the line too.
void check_compiled(const thimble_status& status, std::string_view fault,
                    std::string_view located = {});

Compiled compile_schema(const ReplySchema& schema, uint32_t most_bytes, bool locate);

}  // namespace thimble::host
