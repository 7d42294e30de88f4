#pragma once

#include <cstdint>
#include <string>

#include "format/model_generated.h"
#include "tools/convert/base/progress.h"
#include "tools/convert/text/import_tokenizer.h"
#include "tools/convert/text/text_source.h"

namespace thimble::convert {

constexpr const char* kNoChatFormat = "none";

// Fills in a model's tokenizer, templates, chat format, sampling and stop tokens, and returns the
// control tokens. `vocabulary` is the embedding's rows. Unless `chat_format` is empty, it overrides
// a template of another format. A template of no known format is kept, without a chat format.
TokenIds import_text(const TextSource& source, uint32_t vocabulary, const std::string& chat_format,
                     schema::ModelT& model, Progress& progress);

}  // namespace thimble::convert
