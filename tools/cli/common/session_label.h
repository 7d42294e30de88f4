// What the commands record of a session in its label, which the library saves but does not read.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tools/host/json.h"
#include "tools/host/model/model.h"

namespace thimble::host::cli {

// Nothing unless the file is a session, of any model.
std::optional<uint32_t> read_label(const std::string& path);

// A cache only spares work, so anything may replace it. Every other file is a conversation, or a
// stream of frames or of lines.
bool is_cache(uint32_t label);
bool is_log(uint32_t label);
// Whether the file's slots were kept under these very pins.
bool has_pins(uint32_t label, std::span<const Pin> pins);

// Stands for a list of tools in a label. It is zero only for an empty one.
uint32_t hash_tools(const Json& list);
uint32_t listed_tools(uint32_t label);  // Those that its model was last shown.

// Each labels the saves that follow.
void label_as_cache(Model& model, uint32_t tools);
void label_as_lines(Model& model);
// It keeps what the saved label says of pins, and of tools unless these are others.
void label_as_conversation(Model& model, uint32_t saved_label, uint32_t tools = 0);

}  // namespace thimble::host::cli
