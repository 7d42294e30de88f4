// What MODEL may be: a .thm file, hf:OWNER/NAME[/FILE.gguf][@REVISION], a GGUF file or a
// checkpoint's folder. Everything here throws a Failure, and any thread may call it.
#pragma once

#include <optional>
#include <string>

#include "tools/host/cache/converter.h"
#include "tools/host/files/descriptor.h"

namespace thimble::host {

// The .thm file to open. A source is converted once, into the user's cache. After that this starts
// no program and asks no server. Any other name comes back as it is.
std::string resolve_model(const std::string& name, const ResolveOptions& options = {});

// The same, but it asks the hub whether the model has changed, and converts it in any case.
std::string update_model(const std::string& name, const ResolveOptions& options = {});

struct PlannedModel {
  std::string path;
  bool upper_bound = false;  // The file is an outline, for bound_plan().
  Descriptor outline;        // The path is good while this is open.
};

// As resolve_model, but it downloads no weights. A hub's model that is not converted yet gives its
// outline: a file whose weights are zero, and which needs as much memory as a conversion can.
PlannedModel resolve_for_plan(const std::string& name, const ResolveOptions& options = {});

// For messages: the name that gave this path, if it was a source's.
std::optional<std::string> source_of(const std::string& path);

}  // namespace thimble::host
