// The steps of a tokenizer.json that come before BPE.
#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>

#include "format/text_generated.h"
#include "runtime/tokenizer/utf8.h"
#include "tools/convert/text/unicode_tables.h"

namespace thimble::convert {

using utf8::kSpaceMark;

// Its message continues a sentence that begins with the file's name.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void unsupported(std::string_view what, const nlohmann::json& value);

// A stage of the pipeline is absent, one step, or a Sequence of steps.
nlohmann::json steps_of(const nlohmann::json& stage, std::string_view list_key);

// The steps that each of our rules and normalizers has in tokenizer.json.
nlohmann::json splitting_steps(Splitting splitting);
nlohmann::json space_marking_steps(bool with_prefix);

// Sets the splitting rule with its character ranges, the prefix space and any composition.
void import_pipeline(const nlohmann::json& file, schema::TokenizerT& tables);

}  // namespace thimble::convert
