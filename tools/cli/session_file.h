// Saved sessions. A failure names the file, and leaves both it and the session as they were.
#pragma once

#include <string>

#include "tools/cli/model.h"

namespace thimble::cli {

void load_session(Model& model, const std::string& path);
void save_session(Model& model, const std::string& path);

enum class Stream { text, frames };

// For --session: loads the file if it exists, and refuses now one that could not be saved later,
// or that holds the other kind of stream.
void resume_session(Model& model, const std::string& path, Stream stream = Stream::text);

}  // namespace thimble::cli
