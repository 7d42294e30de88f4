// OpenAI's list of tools, read where it lies.
#pragma once

#include <cstdint>
#include <string_view>

#include "platform/status.h"
#include "runtime/sampling/json_schema/value.h"

namespace thimble::tool_calls {

// Parts of the caller's text, for an error's report.
struct Fault {
  std::string_view part;
  std::string_view tool;
};

// The members of one entry. Those that it lacks, or that are null, are empty.
struct ListedTool {
  explicit ListedTool(json_schema::Value entry);

  // As it is written. One that has passed check_list has no escape.
  std::string_view bare_name() const { return {name.data() + 1, name.size() - 2}; }

  json_schema::Value type;
  json_schema::Value name;
  json_schema::Value description;
  json_schema::Value parameters;
  json_schema::Value strict;
};

// Checks all but the tools' schemas, and returns the array.
Result<json_schema::Value> check_list(std::string_view text, Fault& fault);

}  // namespace thimble::tool_calls
