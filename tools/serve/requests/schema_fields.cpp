#include "tools/serve/requests/schema_fields.h"

#include <optional>

#include "tools/serve/requests/fields.h"

namespace thimble::host::serve {
namespace {

// What one field asks for.
struct Format {
  const char* name;
  const Json* schema = nullptr;  // Null for free text.
  bool strict = true;
};

const Json& any_object() {
  static const Json schema = {{"type", "object"}};
  return schema;
}

// In a chat, a json_schema's own fields are an object of that name. /v1/responses has them flat.
std::optional<Format> read_typed(const char* name, const Json& given) {
  if (given.is_null()) return {};
  const Json& type = member(given, "type");
  if (type == "text") return Format{name};
  if (type != "json_object" && type != "json_schema")
    refuse(name, "must have a type of text, json_object or json_schema");
  const Json& holder = given.contains("json_schema") ? member(given, "json_schema") : given;
  Format format = {name, &member(holder, "schema")};
  read_flag(holder, "strict", format.strict);
  if (format.schema->is_null()) {
    if (type == "json_schema") refuse(name, "must have a json_schema that holds a schema");
    format.schema = &any_object();
  }
  return format;
}

std::optional<Format> read_bare(const char* name, const Json& given) {
  if (given.is_null() || (given.is_string() && string_bytes(given) == 0)) return {};
  return Format{name, &given};
}

// vLLM's.
std::optional<Format> read_structured_outputs(const Json& body) {
  constexpr const char* kName = "structured_outputs";
  const Json& given = read_object(body, kName);
  for (auto item = given.begin(); item != given.end(); ++item) {
    if (item.key() != "json" && item.key() != "json_object" && !item->is_null() && *item != false)
      refuse(kName, "may only have json or json_object");
  }
  const bool takes_any = member(given, "json_object") == true && member(given, "json").is_null();
  return read_bare(kName, takes_any ? any_object() : member(given, "json"));
}

std::optional<Format> find_format(const Json& body) {
  const Json& ollamas = member(body, "format");
  std::optional<Format> found;
  for (const std::optional<Format>& format : {
           read_typed("response_format", member(body, "response_format")),
           read_typed("text.format", member(read_object(body, "text"), "format")),
           read_bare("json_schema", member(body, "json_schema")),
           read_bare("guided_json", member(body, "guided_json")),
           read_bare("format", ollamas == "json" ? any_object() : ollamas),
           read_structured_outputs(body),
       }) {
    if (!format) continue;
    if (!found || found->schema == nullptr) {
      found = format;
    } else if (format->schema != nullptr) {
      refuse(format->name, fmt::format("cannot go with {}; give one schema", found->name));
    }
  }
  return found;
}

}  // namespace

const char* read_schema_fields(const Json& body, const ModelOptions& model, Request& request,
                               uint64_t held_bytes) {
  const std::optional<Format> format = find_format(body);
  if (!format) {
    request.schema = model.reply_schema().text;
    request.strict_schema = model.reply_schema().strict;
    return "response_format";
  }
  if (format->schema == nullptr) return format->name;
  const Json& schema = *format->schema;
  if (least_text_bytes(schema) > THIMBLE_MAX_SCHEMA_TEXT_BYTES)
    refuse(format->name, fmt::format("has a schema that is too large: over {} bytes",
                                     THIMBLE_MAX_SCHEMA_TEXT_BYTES));
  request.reservation.hold(held_bytes + kCopiesOfWrittenJson * most_text_bytes(schema));
  // vLLM's clients may send a schema's JSON as a string.
  request.schema = string_bytes(schema) > 0 ? schema.get<std::string>() : to_text(schema);
  request.strict_schema = format->strict;
  return format->name;
}

uint64_t compile_constraint(const chat::ToolUse& tools, const char* schema_name,
                            const Options& options, Request& request, uint64_t held_bytes) {
  if (tools.list.empty() && request.schema.empty()) return 0;
  const uint32_t most_bytes = options.model.settings.schema_bytes;
  request.reservation.hold(held_bytes + 2 * uint64_t{most_bytes} +
                           kCopiesOfWrittenJson * most_text_bytes(tools.list));
  auto& constraint = request.composed.reply.constraint;
  try {
    constraint =
        options.composer->compile(tools, {request.schema, request.strict_schema}, most_bytes);
  } catch (const Failure& failure) {
    const std::string_view reason = failure.what();
    const bool of_tools = request.schema.empty() || reason.starts_with("the tool ");
    throw ApiError(400, failure.what(), of_tools ? "tools" : schema_name);
  }
  return constraint->schema_bytes();
}

}  // namespace thimble::host::serve
