#pragma once

#include <string>
#include <string_view>

#include "tools/host/json.h"
#include "tools/serve/scheduling/job.h"

namespace thimble::host::serve {

// One reply in OpenAI's JSON: whole, or as server-sent events.
class Response {
 public:
  Response(const Request& request, const std::string& model_name);

  std::string whole(std::string_view text, const Outcome& outcome) const;

  std::string opening_events() const;
  std::string events(const Progress& progress);

 private:
  Json envelope(Json choices) const;
  std::string event(Json delta, const std::optional<Outcome>& outcome = {}) const;

  chat::ReplySplitter splitter_;
  bool chat_;
  bool streamed_;
  bool stream_usage_;
  std::string model_name_;
  std::string id_;
  int64_t created_unix_seconds_;
};

}  // namespace thimble::host::serve
