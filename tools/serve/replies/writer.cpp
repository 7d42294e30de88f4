#include "tools/serve/replies/writer.h"

#include <fmt/format.h>

#include <random>

#include "tools/serve/replies/completion_writer.h"
#include "tools/serve/replies/response_writer.h"

namespace thimble::host::serve {

std::unique_ptr<Writer> Writer::of(const Request& request, const Model& model) {
  if (request.endpoint == Endpoint::responses)
    return std::make_unique<ResponseWriter>(request, model);
  return std::make_unique<CompletionWriter>(request, model);
}

std::string Writer::draw_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

void Writer::write_event(std::string_view data, std::string_view type) {
  if (!type.empty()) write(fmt::format("event: {}\n", type));
  write("data: ");
  write(data);
  write("\n\n");
}

}  // namespace thimble::host::serve
