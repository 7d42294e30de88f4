// The part of the C API that holds replies to a schema. A program that calls none of it links none.
#include <cstring>

#include "runtime/api/calls.h"
#include "runtime/api/filters.h"
#include "runtime/sampling/json_schema/compiler.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

using json_schema::Builder;
using json_schema::Grammar;

// A grammar that is packed can be copied, and is reported without the room that compiling took.
enum class Packing : uint8_t { none, packed };

Status compile_and_report(std::string_view schema, const json_schema::Options& options,
                          const Grammar& grammar, Packing packing, thimble_schema_report* report) {
  if (report != nullptr) THIMBLE_TRY(require_sized(report));
  Builder builder(grammar);
  std::string_view fault;
  const Status status = json_schema::add_schema(builder, schema, options, fault).status();
  if (status.ok() && packing == Packing::packed) builder.pack();
  if (report != nullptr) {
    THIMBLE_TRY(
        write_struct(thimble_schema_report{.schema_bytes = status.ok() ? builder.needed_bytes() : 0,
                                           .fault = fault.data(),
                                           .fault_bytes = fault.size()},
                     report));
  }
  return status;
}

Status compile_apart(std::string_view schema, const json_schema::Options& options, void* buffer,
                     size_t buffer_bytes, Packing packing, thimble_schema_report* report) {
  const Result<std::span<uint8_t>> memory = compile_memory(buffer, buffer_bytes);
  THIMBLE_TRY(memory.status());
  return compile_and_report(schema, options, Grammar(*memory), packing, report);
}

void set_constraint(Session& session, const Grammar& grammar) {
  const session::Context& context = session.context();
  session.generation().set_filter(new (session.schema_memory().constraint) json_schema::Constraint(
      grammar, context.model.model(), context.token_classes,
      reinterpret_cast<json_schema::Constraint::Scratch*>(context.engine.workspace)));
}

}  // namespace

thimble_status thimble_schema_check(const char* schema, size_t bytes, void* scratch,
                                    size_t scratch_bytes, thimble_schema_report* report) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(schema, scratch));
    return compile_apart({schema, bytes}, {}, scratch, scratch_bytes, Packing::none, report);
  });
}

thimble_status thimble_schema_compile(const char* schema, size_t bytes,
                                      const thimble_schema_options* options, void* buffer,
                                      size_t buffer_bytes, thimble_schema_report* report) {
  return call([&]() -> Status {
    THIMBLE_TRY(require(schema, buffer, report));
    const Result<thimble_schema_options> given = read_struct(options);
    THIMBLE_TRY(given.status());
    return compile_apart({schema, bytes},
                         {.lenient = given->lenient, .any_order = given->any_order}, buffer,
                         buffer_bytes, Packing::packed, report);
  });
}

thimble_status thimble_constrain(thimble_session* session, const char* schema, size_t bytes,
                                 thimble_schema_report* report) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(require_array(schema, bytes));
    THIMBLE_TRY(lift_filter(own));
    if (schema == nullptr) return {};
    const Result<std::span<uint8_t>> memory = filter_memory(own);
    THIMBLE_TRY(memory.status());
    const Grammar grammar(*memory);
    THIMBLE_TRY(compile_and_report({schema, bytes}, {}, grammar, Packing::none, report));
    set_constraint(own, grammar);
    return {};
  });
}

thimble_status thimble_constrain_compiled(thimble_session* session, const void* compiled,
                                          size_t bytes) {
  return call_on(session, [&](Session& own) -> Status {
    THIMBLE_TRY(lift_filter(own));
    THIMBLE_TRY(require(compiled));
    const Result<std::span<uint8_t>> memory = filter_memory(own);
    THIMBLE_TRY(memory.status());
    if (bytes < sizeof(json_schema::Node) || bytes % Grammar::kAlignment != 0)
      return {Code::invalid_argument, "no compiled schema has that many bytes"};
    if (bytes > memory->size())
      return {Code::limit, "the schema is too large for its buffer", bytes, memory->size()};
    std::memcpy(memory->data(), compiled, bytes);
    set_constraint(own, Grammar(memory->first(bytes)));
    return {};
  });
}
